"""Rearrangements that are composed from slices, joins and transposes."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.graph.extents import is_run_time
from kernlet.ops.creation import arange
from kernlet.ops.shapes import concat, flip, lookup, pad, pad_last, permute_dims, reshape, slice_along
from kernlet.support.errors import InputError

MOST_OVERLAPS = 16  # of frames that are joined from slices, each a kernel's copy


@operation
def split_into(x: Tensor, sizes: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """So many equal parts, or parts of these sizes, of which one may be -1: whatever is left."""
    extent = x.shape[normalize_axis(axis, x.ndim)]
    if isinstance(sizes, int):
        parts = [extent // sizes] * sizes if 0 < sizes <= max(extent, 2**16) else []
    else:
        parts = [extent - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(parts) != extent or min(parts, default=-1) < 0:
        raise InputError(f"cannot split axis {axis} of shape {x.shape} into {sizes}.")
    return [slice_along(x, axis, start, stop) for start, stop in pairwise([0, *accumulate(parts)])]


@operation
def roll(x: Tensor, /, shift: int | Sequence[int], *, axis: int | Sequence[int] | None = None) -> Tensor:
    if axis is None:
        return reshape(roll(reshape(x, (x.size,)), shift, axis=0), x.shape)
    shifts, axes = ([item] if isinstance(item, int) else list(item) for item in (shift, axis))
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        raise InputError(f"roll needs one shift, or one for each axis, got {shift} for axes {axis}.")
    for step, item in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        extent = x.shape[normalize_axis(item, x.ndim)]
        cut = -step if abs(step) <= extent else -step % max(extent, 1)
        x = concat([slice_along(x, item, cut, None), slice_along(x, item, 0, cut)], item)
    return x


@operation
def mirror_pad(x: Tensor, widths: Sequence[Sequence[int]], *, repeat_edge: bool = False) -> Tensor:
    """NumPy's "symmetric" padding repeats the edge, and its "reflect" does not."""
    skip = int(not repeat_edge)
    for axis, (extent, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if before == after == 0:
            continue
        if min(before, after) < 0 or max(before, after) > extent - skip:
            raise InputError(f"cannot mirror axis {axis} of shape {x.shape} by {before} and {after}.")
        head = slice_along(x, axis, skip, skip + before)
        tail = slice_along(x, axis, extent - skip - after, extent - skip)
        x = concat([flip(head, axis), x, flip(tail, axis)], axis)
    return x


def frames(x: Tensor, length: int, step: int) -> Tensor:
    """The runs of that length in the last axis, which start `step` apart, as (..., runs, length)."""
    if min(length, step) < 1:
        raise InputError(f"frames need a length and a step from 1 up, got {length} and {step}.")
    overlaps = -(-length // step)
    if overlaps > MOST_OVERLAPS or step > length or is_run_time(x.shape[-1]) or x.shape[-1] < length:
        return lookup(x, arange(0, x.shape[-1] - length + 1, step)[:, None] + arange(length), -1)
    # Slices need no table of indices, which would be as large as the result.
    count = (x.shape[-1] - length) // step + 1
    steps = count + overlaps - 1
    blocks = reshape(pad_last(x, 0, step)[..., : steps * step], (*x.shape[:-1], steps, step))
    return concat([blocks[..., at : at + count, : length - at * step] for at in range(overlaps)], -1)


@operation
def space_to_depth(x: Tensor, size: int) -> Tensor:
    """Each square of pixels becomes one pixel's channels, row by row. Channels are last."""
    batch, height, width, channels = x.shape
    rows, columns = height // size, width // size
    squares = permute_dims(reshape(x, (batch, rows, size, columns, size, channels)), (0, 1, 3, 2, 4, 5))
    return reshape(squares, (batch, rows, columns, size * size * channels))


@operation
def depth_to_space(x: Tensor, size: int) -> Tensor:
    batch, rows, columns, depth = x.shape
    channels = depth // (size * size)
    squares = permute_dims(reshape(x, (batch, rows, columns, size, size, channels)), (0, 1, 3, 2, 4, 5))
    return reshape(squares, (batch, rows * size, columns * size, channels))


@operation
def space_to_batch(x: Tensor, block: Sequence[int], widths: Sequence[Sequence[int]]) -> Tensor:
    """Pads the axes after the batch, and makes a sample of the elements at each offset within a block."""
    rank, rest = len(block), x.shape[1 + len(block) :]
    x = pad(x, [(0, 0), *widths, *[(0, 0)] * len(rest)])
    counts = [extent // size for extent, size in zip(x.shape[1:], block, strict=False)]
    cut = reshape(
        x, (x.shape[0], *(item for pair in zip(counts, block, strict=True) for item in pair), *rest)
    )
    order = (*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), *range(2 * rank + 1, cut.ndim))
    return reshape(permute_dims(cut, order), (x.shape[0] * math.prod(block), *counts, *rest))


@operation
def batch_to_space(x: Tensor, block: Sequence[int], crops: Sequence[Sequence[int]]) -> Tensor:
    rank, batch = len(block), x.shape[0] // math.prod(block)
    cut = reshape(x, (*block, batch, *x.shape[1:]))
    pairs = (item for axis in range(rank) for item in (rank + 1 + axis, axis))
    extents = [count * size for count, size in zip(x.shape[1:], block, strict=False)]
    woven = permute_dims(cut, (rank, *pairs, *range(2 * rank + 1, cut.ndim)))
    x = reshape(woven, (batch, *extents, *x.shape[1 + rank :]))
    for axis, (extent, (before, after)) in enumerate(zip(extents, crops, strict=True), start=1):
        if min(before, after) < 0 or before + after > extent:
            raise InputError(f"cannot crop axis {axis} of shape {x.shape} by {before} and {after}.")
        x = slice_along(x, axis, before, extent - after)
    return x
