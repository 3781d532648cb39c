"""Operations that reshape, join, cut, repeat or pad."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known, normalize_axis
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.ops.arguments import Integers, along, as_tensor, cast, operation, promote
from kernlet.formats.keras.structure import flatten
from kernlet.formats.limits import past_limit
from kernlet.formats.tensorflow.ops import slicing as graph_slicing
from kernlet.formats.tensorflow.ops import transformation as graph_ops
from kernlet.graph.core import INT32
from kernlet.graph.evaluator import LARGEST_KNOWN
from kernlet.ops import math, rearranging, shapes
from kernlet.ops.linalg import matrix_transpose

operation("tf.rank")(lambda x: asarray(x.ndim))


@operation("tf.shape", "tf.compat.v1.shape")
def shape_of(x: Tensor, out_type: str | None = None) -> Tensor:
    return cast(asarray(x.shape, INT32), out_type)


@operation("tf.size", "tf.compat.v1.size")
def size_of(x: Tensor, out_type: str | None = None) -> Tensor:
    return cast(asarray(x.size), out_type)


operation("ops.Ravel")(lambda x: shapes.reshape(x, (x.size,)))
operation("ops.Fliplr")(lambda x: shapes.flip(x, 1))
operation("ops.Flipud")(lambda x: shapes.flip(x, 0))


@operation("tf.ensure_shape")
def ensure_shape(x: Tensor, shape: Sequence[int | None] | None = None) -> Tensor:
    return graph_ops.ensure_shape(x, shape=shape)


@operation("ops.Reshape")
def reshape(x: Tensor, *, newshape: Integers) -> Tensor:
    return shapes.reshape(x, flatten(newshape))


@operation("tf.reshape")
def reshape_call(x: Tensor, shape: Integers) -> Tensor:
    return reshape(x, newshape=shape)


@operation("ops.ExpandDims")
def expand_dims(x: Tensor, *, axis: Integers) -> Tensor:
    return shapes.expand_dims(x, axis)


@operation("tf.expand_dims", "tf.compat.v1.expand_dims")
def expand_dims_call(x: Tensor, axis: Integers) -> Tensor:
    return shapes.expand_dims(x, axis)


@operation("ops.Squeeze")
def squeeze(x: Tensor, *, axis: Integers | None = None) -> Tensor:
    return shapes.squeeze(x, axis)


@operation("tf.squeeze", "tf.compat.v1.squeeze")
def squeeze_call(x: Tensor, axis: Integers | None = None) -> Tensor:
    return shapes.squeeze(x, None if axis == [] else axis)


@operation("ops.Transpose")
def transpose(x: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    return shapes.permute_dims(x, axes or range(x.ndim)[::-1])


@operation("tf.transpose", "tf.compat.v1.transpose")
def transpose_call(a: Tensor, perm: Sequence[int] | None = None, conjugate: bool = False) -> Tensor:
    return transpose(math.conj(a) if conjugate else a, axes=perm)


@operation("tf.linalg.matrix_transpose")
def matrix_transpose_call(a: Tensor, conjugate: bool = False) -> Tensor:
    return matrix_transpose(math.conj(a) if conjugate else a)


@operation("ops.Swapaxes")
def swapaxes(x: Tensor, *, axis1: int, axis2: int) -> Tensor:
    axes = list(range(x.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return unchanged(x) if axes == sorted(axes) else shapes.permute_dims(x, axes)


@operation("ops.Moveaxis")
def moveaxis(x: Tensor, *, source: Integers, destination: Integers) -> Tensor:
    stays = shapes.axes_of(source, x.ndim) == shapes.axes_of(destination, x.ndim)
    return unchanged(x) if stays else shapes.moveaxis(x, source, destination)


@operation("ops.BroadcastTo")
def broadcast_to(x: Tensor, *, shape: Sequence[int | None]) -> Tensor:
    """Keras saves the shape of a mask with None for the extents that it did not know."""
    own = (*[1] * len(shape), *x.shape)[x.ndim :]
    return shapes.broadcast_to(
        x, [had if want is None else want for had, want in zip(own, shape, strict=True)]
    )


@operation("tf.broadcast_to")
def broadcast_to_call(x: Tensor, shape: Sequence[int]) -> Tensor:
    return shapes.broadcast_to(x, shape)


@operation("ops.Concatenate")
def concatenate(xs: Sequence[Tensor], *, axis: int = 0) -> Tensor:
    return shapes.concat(promote(*xs), axis)


@operation("tf.concat")
def concat_call(values: Sequence[Tensor], axis: int) -> Tensor:
    return concatenate(values, axis=axis)


@operation("ops.Append")
def append(x1: Tensor, x2: Tensor, *, axis: int | None = None) -> Tensor:
    return concatenate([along(x, axis)[0] for x in (x1, x2)], axis=axis or 0)


@operation("ops.Hstack")
def hstack(xs: Sequence[Tensor]) -> Tensor:
    return concatenate(xs, axis=int(xs[0].ndim > 1))


@operation("ops.Vstack")
def vstack(xs: Sequence[Tensor]) -> Tensor:
    return concatenate([x if x.ndim > 1 else shapes.reshape(x, (1, x.size)) for x in xs])


@operation("ops.Dstack")
def dstack(xs: Sequence[Tensor]) -> Tensor:
    return concatenate([x if x.ndim > 2 else shapes.reshape(x, (1, 1, *x.shape, 1)[-3:]) for x in xs], axis=2)


@operation("ops.Stack")
def stack(x: Sequence[Tensor], *, axis: int = 0) -> Tensor:
    return shapes.stack(promote(*x), axis)


@operation("tf.stack")
def stack_call(values: Sequence[Tensor], axis: int = 0) -> Tensor:
    return stack(values, axis=axis)


@operation("ops.Unstack")
def unstack(x: Tensor, *, num: int | None = None, axis: int = 0) -> list[Tensor]:
    return graph_slicing.unpack(x, axis=axis, num=num)


@operation("tf.unstack")
def unstack_call(value: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    return unstack(value, num=num, axis=axis)


@operation("ops.Split")
def split(x: Tensor, *, indices_or_sections: Integers, axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int):
        return rearranging.split_into(x, indices_or_sections, axis)
    return [
        shapes.slice_along(x, axis, start, stop) for start, stop in pairwise([0, *indices_or_sections, None])
    ]


@operation("ops.ArraySplit")
def array_split(x: Tensor, *, indices_or_sections: int, axis: int = 0) -> list[Tensor]:
    extent = x.shape[normalize_axis(axis, x.ndim)]
    size, longer = divmod(extent, indices_or_sections)
    return rearranging.split_into(
        x, [size + (part < longer) for part in range(min(indices_or_sections, extent))], axis
    )


@operation("tf.split", unused=["num"])
def split_call(value: Tensor, num_or_size_splits: Integers, axis: int = 0) -> list[Tensor]:
    return rearranging.split_into(value, num_or_size_splits, axis)


@operation("ops.Tile")
def tile(x: Tensor, *, repeats: Integers) -> Tensor:
    return shapes.tile(x, repetitions=flatten(repeats))


@operation("tf.tile")
def tile_call(x: Tensor, multiples: Sequence[int]) -> Tensor:
    return shapes.tile(x, repetitions=multiples)


@operation("ops.Repeat")
def repeat(x: Tensor, *, repeats: Integers, axis: int | None = None) -> Tensor:
    counts = flatten(repeats)
    if len(counts) > 1 and sum(counts) > LARGEST_KNOWN:  # each position is listed while loading
        raise past_limit("it repeats to", LARGEST_KNOWN, "positions")
    return shapes.repeat(x, repeats=asarray(counts), axis=axis)


@operation("tf.repeat")
def repeat_call(x: Tensor, repeats: Integers, axis: int | None = None) -> Tensor:
    return repeat(x, repeats=repeats, axis=axis)


@operation("ops.Flip")
def flip(x: Tensor, *, axis: Integers | None = None) -> Tensor:
    return shapes.flip(x, axis)


@operation("tf.reverse")
def reverse(x: Tensor, axis: Integers) -> Tensor:
    return shapes.flip(x, axis)


@operation("tf.reverse_sequence")
def reverse_sequence(x: Tensor, seq_lengths: Tensor, seq_axis: int, batch_axis: int | None = None) -> Tensor:
    return graph_slicing.reverse_sequence(x, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0)


@operation("ops.Rot90")
def rot90(array: Tensor, *, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    first, second = axes
    for _ in range(k % 4):
        array = swapaxes(shapes.flip(array, second), axis1=first, axis2=second)
    return array if k % 4 else unchanged(array)


@operation("ops.Roll")
def roll(x: Tensor, *, shift: Integers, axis: Integers | None = None) -> Tensor:
    return rearranging.roll(x, shift, axis=axis)


@operation("tf.roll")
def roll_call(x: Tensor, shift: Integers, axis: Integers) -> Tensor:
    return rearranging.roll(x, shift, axis=axis)


@operation("ops.Pad")
def pad(
    x: Tensor,
    constant_values: Tensor | None = None,
    *,
    pad_width: Integers | Sequence[Integers],
    mode: Literal["constant", "reflect", "symmetric"] = "constant",
) -> Tensor:
    if isinstance(pad_width, int) or isinstance(pad_width[0], int):
        pad_width = [flatten(pad_width)]
    pairs = np.broadcast_to([(flatten(pair) * 2)[:2] for pair in pad_width], (x.ndim, 2))
    return pad_call(x, as_tensor(pairs), mode, constant_values)


@operation("tf.pad", "tf.compat.v1.pad")
def pad_call(
    x: Tensor, paddings: Tensor, mode: str = "constant", constant_values: Tensor | None = None
) -> Tensor:
    if mode.lower() == "constant":
        value = asarray(0) if constant_values is None else constant_values
        return graph_ops.pad_v2(x, paddings, math.astype(value, x.dtype))
    repeat_edge = {"reflect": False, "symmetric": True}[mode.lower()]
    return rearranging.mirror_pad(x, known(paddings).tolist(), repeat_edge=repeat_edge)
