"""Contrast-limited adaptive histogram equalisation (CLAHE)."""

from collections.abc import Sequence

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.graph.core import FLOAT32, INT32, Array
from kernlet.ops import math, reductions
from kernlet.ops.creation import positions, zeros
from kernlet.ops.indexing import segment_sum
from kernlet.ops.rearranging import mirror_pad
from kernlet.ops.shapes import lookup, reshape

LEVELS = 256


def _curves(histograms: Tensor, area: int, clip_limit: float) -> Tensor:
    """The new value of each level. What a histogram has above the limit is shared among all levels."""
    if clip_limit > 0:
        clipped = math.minimum(histograms, clip_limit * area / LEVELS)
        histograms = clipped + reductions.sum(histograms - clipped, -1, keepdims=True) / LEVELS
    totals = reductions.cumulative_sum(histograms, -1)
    span = area - totals[:, :1]
    return math.clip((totals - totals[:, :1]) * (LEVELS - 1) / math.where(span == 0, 1, span), 0, LEVELS - 1)


def _neighbours(extent: int, tile: int, count: int) -> list[tuple[Array, Array]]:
    """For each pixel along an axis, the tiles whose centres lie before and after it, with their shares."""
    before, fraction = np.divmod(np.arange(int(extent)) / int(tile) - 0.5, 1)
    pairs = [(before, 1 - fraction), (before + 1, fraction)]
    return [(index.clip(0, count - 1).astype(INT32), share.astype(FLOAT32)) for index, share in pairs]


def equalize_tiles(images: Tensor, *, grid: Sequence[int], clip_limit: float) -> Tensor:
    """Images (batch, height, width, channels) from 0 to 255. Each pixel blends the curves of four tiles."""
    (batch, height, width, channels), (rows, columns) = images.shape, grid
    tile_height, tile_width = -(-height // rows), -(-width // columns)
    widths = [(0, 0), (0, tile_height * rows - height), (0, tile_width * columns - width), (0, 0)]
    levels = math.astype(math.clip(mirror_pad(images, widths, repeat_edge=True), 0, LEVELS - 1), INT32)
    image, y, x, channel = (positions(levels.shape, axis) for axis in range(4))
    # Each pixel's entry in a table of (batch, channels, rows, columns, LEVELS), were it in the first tile.
    entries = (image * channels + channel) * (rows * columns * LEVELS) + levels

    own = reshape(entries + (y // tile_height * columns + x // tile_width) * LEVELS, (-1,))
    counts = segment_sum(zeros(own.shape) + 1, own, batch * channels * rows * columns * LEVELS)
    curves = reshape(_curves(reshape(counts, (-1, LEVELS)), tile_height * tile_width, clip_limit), (-1,))

    first, *others = (
        lookup(curves, entries[:, :height, :width] + ((row[:, None] * columns + column) * LEVELS)[..., None])
        * np.outer(row_share, column_share)[..., None]
        for row, row_share in _neighbours(height, tile_height, rows)
        for column, column_share in _neighbours(width, tile_width, columns)
    )
    return sum(others, first)
