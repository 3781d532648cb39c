"""The gradients of moving elements: each goes back to where its element came from."""

from collections.abc import Sequence
from itertools import accumulate

from kernlet.engine.tensor import Tensor, apply
from kernlet.gradients.elementwise import sum_to
from kernlet.gradients.pullback import Gradients, Step, rule
from kernlet.graph.building import part
from kernlet.graph.core import Shape
from kernlet.graph.extents import is_same, length, stepping, whole
from kernlet.graph.movement import (
    BatchGather,
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reshape,
    Scatter,
    Slice,
    Transpose,
)
from kernlet.ops import math
from kernlet.ops.creation import positions, zeros
from kernlet.ops.shapes import expand_dims, flip, pad, permute_dims, reshape


def _along(x: Tensor, axis: int, kept: range) -> Tensor:
    return Tensor(part(x.node, axis, kept))


def _spread(x: Tensor, axis: int, step: int) -> Tensor:
    """With zeros between its elements, which are then that far apart."""
    if step == 1:
        return x
    widths = [(0, step - 1 if place == axis + 1 else 0) for place in range(x.ndim + 1)]
    extent = x.shape[axis] * step
    spaced = reshape(pad(expand_dims(x, axis + 1), widths), (*x.shape[:axis], extent, *x.shape[axis + 1 :]))
    return _along(spaced, axis, whole(extent - (step - 1)))


def _placed(x: Tensor, ranges: Sequence[range], shape: Shape) -> Tensor:
    """Zeros of that shape, with `x` at those positions."""
    if not x.size:
        return zeros(shape, x.dtype)
    widths = []
    for axis, (kept, extent) in enumerate(zip(ranges, shape, strict=True)):
        x = _spread(flip(x, axis) if kept.step < 0 else x, axis, abs(kept.step))
        first = kept.start + (length(kept) - 1) * min(kept.step, 0)
        widths.append((first, extent - first - x.shape[axis]))
    return with_margins(x, widths)


def with_margins(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    return x if all(is_same(width, 0) for pair in widths for width in pair) else pad(x, widths)


@rule(Reshape)
def reshaped(op: Reshape, gradient: Tensor, step: Step) -> Gradients:
    return [reshape(gradient, step.inputs[0].shape)]


@rule(Transpose)
def transposed(op: Transpose, gradient: Tensor, step: Step) -> Gradients:
    return [permute_dims(gradient, list(map(op.axes.index, range(len(op.axes)))))]


@rule(Slice)
def sliced(op: Slice, gradient: Tensor, step: Step) -> Gradients:
    return [_placed(gradient, op.ranges, step.inputs[0].shape)]


@rule(Broadcast)
def broadcast(op: Broadcast, gradient: Tensor, step: Step) -> Gradients:
    return [sum_to(gradient, step.inputs[0].shape)]


@rule(Pad)
def padded(op: Pad, gradient: Tensor, step: Step) -> Gradients:
    pairs = zip(op.widths, step.inputs[0].shape, strict=True)
    return [apply(Slice(tuple(stepping(before, extent) for (before, _), extent in pairs)), gradient)]


@rule(Concat)
def joined(op: Concat, gradient: Tensor, step: Step) -> Gradients:
    extents = [x.shape[op.axis] for x in step.inputs]
    return [
        _along(gradient, op.axis, stepping(*x))
        for x in zip(accumulate(extents, initial=0), extents, strict=False)
    ]


@rule(Gather)
def gathered(op: Gather, gradient: Tensor, step: Step) -> Gradients:
    table, indices = step.inputs
    return [apply(Scatter(adds=True), zeros(table.shape, table.dtype), indices, gradient)]


@rule(BatchGather)
def batch_gathered(op: BatchGather, gradient: Tensor, step: Step) -> Gradients:
    (tables, indices), (batch, rows, columns) = step.inputs, step.inputs[0].shape
    # A bad index stays bad, as the gather itself may not be needed, and so may not run.
    flat = math.where((indices >= 0) & (indices < rows), indices + positions(indices.shape, 0) * rows, -1)
    updates = reshape(flat, (flat.size,)), reshape(gradient, (flat.size, columns))
    return [
        reshape(
            apply(Scatter(adds=True), zeros((batch * rows, columns), tables.dtype), *updates), tables.shape
        )
    ]


@rule(Scatter)
def scattered(op: Scatter, gradient: Tensor, step: Step) -> Gradients:
    table, indices, _ = step.inputs
    by_update = apply(Gather(), gradient, indices)
    if op.adds:
        return [gradient, None, by_update]
    numbers = positions((indices.size, 1), 0)
    last = apply(
        Scatter(), zeros((table.shape[0], 1), numbers.dtype) - 1, indices, numbers
    )  # the one that stays
    return [
        math.where(last < 0, gradient, 0),
        None,
        math.where(apply(Gather(), last, indices) == numbers, by_update, 0),
    ]
