"""Resizes, pads, turns and crops a picture for a model, in compiled code and with TF.js's arithmetic.

A picture's size is data here, not a shape, so pictures of many sizes share one compiled function.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kernlet.engine.compiled import Compiled, compile_function
from kernlet.engine.tensor import Tensor, asarray, written
from kernlet.graph.core import FLOAT32, INT32, Array
from kernlet.model.core import Model, executables_of
from kernlet.ops import math
from kernlet.ops.shapes import lookup, moveaxis, reshape, stack
from kernlet.runtime.recent import Cache
from kernlet.tasks.geometry import Region

SMALLEST_CAPACITY = 2**16  # pixels
KEPT_FUNCTIONS = 16


class Levels(NamedTuple):
    """A model's input is a pixel's value, from 0 to 255, times `gain`, plus `offset`."""

    gain: float
    offset: tuple[float, ...] = (0, 0, 0)


RAW, UNIT, SYMMETRIC = Levels(1), Levels(1 / 255), Levels(2 / 255, (-1, -1, -1))


class Frame:
    """A picture on a model's backend: a word for each pixel, and then black up to a power of two."""

    def __init__(self, pixels: Array, model: Model) -> None:
        self.height, self.width, _ = pixels.shape
        count, content = self.height * self.width, np.ascontiguousarray(pixels).reshape(-1)
        words = np.empty(max(SMALLEST_CAPACITY, 1 << count.bit_length()), INT32)
        # Each word's fourth byte is the next pixel's first, and is ignored.
        words[: count - 1] = np.ndarray(count - 1, "<i4", content, strides=3)
        words[count - 1 : count + 1] = int.from_bytes(content[-3:], "little"), 0
        self.words = written(words, executables_of(model).backend)


class Sampler:
    """Each method gives a batch of one, of `size` (height, width)."""

    def __init__(self, levels: Levels, model: Model) -> None:
        executables = executables_of(model)
        self._backend, self._threads = executables.backend, executables.threads
        self._levels, self._model, self._cache = levels, model, Cache[Compiled](KEPT_FUNCTIONS)

    def __reduce__(self) -> tuple[type["Sampler"], tuple[Levels, Model]]:
        return Sampler, (self._levels, self._model)

    def stretch(self, frame: Frame, size: tuple[int, int], margins: tuple[int, int] = (0, 0)) -> Tensor:
        """As `resizeBilinear`, after black `margins` are put above and below, and left and right."""
        (top, left), (height, width) = margins, (frame.height + 2 * margins[0], frame.width + 2 * margins[1])
        axes = [(0, width / size[1], width - 1, width), (0, height / size[0], height - 1, height)]
        return self._run(frame, size, axes, np.array([[1, 0, -left], [0, 1, -top]]))

    def crop(self, frame: Frame, side: int, region: Region) -> Tensor:
        """As `rotateWithOffset` and then `cropAndResize`, which takes a box's far side one pixel short."""
        left, top, right, bottom = region.box
        axes = [
            (
                start * (extent - 1) / extent,
                (stop - start) * (extent - 1) / extent / (side - 1),
                extent - 1,
                extent - 1,
            )
            for start, stop, extent in ((left, right, frame.width), (top, bottom, frame.height))
        ]
        return self._run(frame, (side, side), axes, region.to_picture)

    def _run(
        self, frame: Frame, size: tuple[int, int], axes: Sequence[Sequence[float]], affine: Array
    ) -> Tensor:
        grid = np.array([[*axis, *row] for axis, row in zip(axes, affine, strict=True)], FLOAT32)
        extents = np.array([frame.width, frame.height], INT32)
        inputs = [frame.words, written(grid, self._backend), written(extents, self._backend)]
        function, specs = partial(_sample, size, self._levels), [(x.shape, x.dtype) for x in inputs]
        key = frame.words.shape, size
        compiled = self._cache.find(key) or self._cache.add(
            key, lambda: compile_function(function, specs, self._backend, threads=self._threads)
        )
        result: Tensor = compiled(inputs)
        return result


def _taps(count: int, axis: Tensor) -> tuple[Tensor, Tensor]:
    """The two positions of the view that each output lies between, and their weights.

    `axis` has the first output's position, the step, the view's last position, and where black begins.
    """
    first, step, last, limit = (axis[place] for place in range(4))
    positions = first + step * asarray(np.arange(count, dtype=FLOAT32))
    below, is_inside = math.floor(positions), (positions >= 0) & (positions <= limit)
    weights = stack([below + 1 - positions, positions - below])
    return stack([below, math.minimum(below + 1, last)]), math.where(is_inside, weights, 0)


def _sample(size: tuple[int, int], levels: Levels, words: Tensor, grid: Tensor, extents: Tensor) -> Tensor:
    """Bilinear in the view. Each of the view's pixels is the picture's nearest, or black."""
    (xs, x_weights), (ys, y_weights) = _taps(size[1], grid[0]), _taps(size[0], grid[1])
    xs, ys = xs[None, :, None, :], ys[:, None, :, None]
    x, y = (math.astype(math.floor(xs * row[4] + (ys * row[5] + (row[6] + 0.5))), INT32) for row in grid)
    width, height = extents
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    taps = lookup(words, math.where(is_inside, y * width + x, width * height))

    def colours(row: int, column: int) -> Tensor:
        shifts = asarray(np.array([0, 8, 16], INT32)[:, None, None])
        return math.astype(taps[row, column] >> shifts & 255, FLOAT32) * x_weights[column]

    upper, lower = ((colours(row, 0) + colours(row, 1)) * y_weights[row, :, None] for row in (0, 1))
    planes = (upper + lower) * levels.gain + asarray(np.array(levels.offset, FLOAT32)[:, None, None])
    return reshape(moveaxis(planes, 0, -1), (1, *size, 3))
