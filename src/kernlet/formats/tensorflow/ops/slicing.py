"""Ops that cut, join, gather and scatter."""

from typing import Any, Literal

from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.extents import is_run_time, is_same, is_same_shape
from kernlet.ops import creation, indexing, math, rearranging, shapes
from kernlet.support.errors import InputError

Checked = Literal["", "DEFAULT", "ERROR"]  # the policies under which a bad index is an error


@op("ConcatV2")
def concat_v2(*inputs: Tensor) -> Tensor:
    *tensors, axis = inputs
    # An empty part need not fit the others, as in TF.js.
    parts = [x for x in tensors if not is_same(x.size, 0)]
    return shapes.concat(math.promote(*parts or tensors), integer(axis))


@op("Concat")
def concat(axis: Tensor, *tensors: Tensor) -> Tensor:
    """Takes the axis first, as TensorFlow writes it."""
    return concat_v2(*tensors, axis)


@op("Pack")
def pack(*tensors: Tensor, axis: int = 0) -> Tensor:
    # TF.js lets the shapes differ by axes of extent 1.
    first = tensors[0]
    if any(is_run_time(x.size) for x in tensors) or all(is_same_shape(x.shape, first.shape) for x in tensors):
        return shapes.stack(math.promote(*tensors), axis)
    alike = shapes.squeeze(first, None).shape
    fitted = (
        shapes.reshape(x, first.shape) if shapes.squeeze(x, None).shape == alike else x for x in tensors
    )
    return shapes.stack(math.promote(*fitted), axis)


@op("Unpack")
def unpack(x: Tensor, *, axis: int = 0, num: int | None = None) -> list[Tensor]:
    if num not in (None, x.shape[normalize_axis(axis, x.ndim)]):
        raise InputError(f"axis {axis} of shape {x.shape} must have extent {num}.")
    return list(shapes.unstack(x, axis))


@op("Split")
def split(axis: Tensor, x: Tensor, *, num_split: int = 1) -> list[Tensor]:
    return rearranging.split_into(x, num_split, integer(axis))


@op("SplitV", ignores=["num_split"])
def split_v(x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    return rearranging.split_into(x, integers(sizes), integer(axis))


@op("Tile")
def tile(x: Tensor, multiples: Tensor) -> Tensor:
    return shapes.tile(x, repetitions=integers(multiples))


@op("Reverse")
def reverse(x: Tensor, chosen: Tensor) -> Tensor:
    return shapes.flip(x, [axis for axis, is_chosen in enumerate(integers(chosen)) if is_chosen])


@op("ReverseV2")
def reverse_v2(x: Tensor, axes: Tensor) -> Tensor:
    return shapes.flip(x, integers(axes))


@op("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    steps = creation.positions(x.shape, seq_dim)
    lengths = shapes.reshape(lengths, creation.positions(x.shape, batch_dim).shape)
    return indexing.take_along_axis(x, math.where(steps < lengths, lengths - 1 - steps, steps), axis=seq_dim)


@op("Roll")
def roll(x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    return rearranging.roll(x, integers(shifts), axis=integers(axes))


@op("Slice", ignores=["Index"])
def slice_(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return indexing.slice_at(x, shapes.unstack(begin), integers(size))


@op("StridedSlice", ignores=["Index"])
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    keys: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(*map(integers, (begin, end, strides)), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            keys.append(...)
        elif new_axis_mask & bit:
            keys.append(None)
        elif shrink_axis_mask & bit:
            keys.append(start)
        else:
            keys.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return x[tuple(keys)]


@op("Gather", ignores=["validate_indices"])
def gather(x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather(x, indices)


@op("GatherV2")
def gather_v2(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int = 0) -> Tensor:
    """An index out of range is an error, as on the CPU in TensorFlow and TF.js. Their GPU kernels give 0."""
    batch_axes = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    return indexing.gather(x, indices, axis=integer(axis), batch_axes=batch_axes)


@op("GatherNd")
def gather_nd(x: Tensor, indices: Tensor, *, bad_indices_policy: Checked = "") -> Tensor:
    return indexing.gather_nd(x, indices)
