"""Ops that report or change a tensor's shape, layout or dtype."""

from collections.abc import Sequence
from typing import Literal

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.arguments import integer, integers, pairs
from kernlet.formats.tensorflow.layout import channels_last, restore_layout
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, STRING, UNKNOWN, Array, DType
from kernlet.graph.elementwise import broadcast_shapes
from kernlet.ops import math, rearranging, shapes
from kernlet.ops.creation import ones
from kernlet.support.errors import InputError, UnsupportedError

Layout = Literal["NHWC", "NCHW"]


@op("Shape", "ShapeN")
def shape_(*tensors: Tensor, out_type: DType = INT32) -> list[Tensor]:
    return [math.cast(asarray(x.shape, INT32), out_type) for x in tensors]


@op("Size")
def size(x: Tensor, *, out_type: DType = INT32) -> Tensor:
    return math.cast(asarray(x.size), out_type)


@op("Rank")
def rank(x: Tensor) -> Tensor:
    return asarray(x.ndim)


@op("Cast")
def cast(x: Tensor, *, DstT: DType) -> Tensor:
    if DstT in (STRING, UNKNOWN) or x.dtype == STRING:
        raise UnsupportedError(
            "only casts between floats, integers, bools and complex numbers are implemented."
        )
    return math.astype(x if DstT.kind == "c" else math.real(x), DstT)


@op("Bitcast")
def bitcast(x: Tensor, *, T: DType, type: DType) -> Tensor:
    """A wider element is made of the last axis, and a narrower one adds an axis."""
    parts, whole = T.itemsize // type.itemsize, type.itemsize // T.itemsize
    if whole > 1 and x.shape[-1:] != (whole,):
        raise InputError(f"each {type} needs a last axis of {whole} {T}s, got shape {x.shape}.")
    shape = x.shape[:-1] if whole > 1 else (*x.shape, parts) if parts > 1 else x.shape

    def view(array: Array) -> list[Array]:
        leading = array.shape[:-1] if whole > 1 else array.shape
        return [array.ravel().view(type).reshape((*leading, parts) if parts > 1 else leading)]

    return on_host("bitcast", view, [x], [(shape, type)])[0]


@op("Reshape")
def reshape(x: Tensor, shape: Tensor) -> Tensor:
    return shapes.reshape(x, integers(shape))


@op("EnsureShape")
def ensure_shape(x: Tensor, *, shape: Sequence[int | None] | None = None) -> Tensor:
    if shape is not None and (
        len(shape) != x.ndim or any(want not in (None, got) for want, got in zip(shape, x.shape, strict=True))
    ):
        raise InputError(f"the model needs shape {shape} here, got {x.shape}.")
    return x


@op("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Tensor:
    return shapes.expand_dims(x, integer(axis))


@op("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: Sequence[int] = (), axis: Sequence[int] = ()) -> Tensor:
    return shapes.squeeze(x, squeeze_dims or axis or None)


@op("Transpose")
def transpose(x: Tensor, axes: Tensor) -> Tensor:
    return shapes.permute_dims(x, integers(axes))


@op("ConjugateTranspose")
def conjugate_transpose(x: Tensor, axes: Tensor) -> Tensor:
    return transpose(math.conj(x), axes)


@op("BroadcastTo")
def broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    return shapes.broadcast_to(x, integers(shape))


@op("BroadcastArgs")
def broadcast_args(first: Tensor, second: Tensor) -> Tensor:
    shape = broadcast_shapes("BroadcastArgs", tuple(integers(first)), tuple(integers(second)))
    return math.cast(asarray(shape, INT32), first.dtype)


@op("Pad")
def pad(x: Tensor, widths: Tensor, *, constant_value: float = 0) -> Tensor:
    return shapes.pad(x, pairs(widths), constant_value) if x.ndim else x


@op("PadV2")
def pad_v2(x: Tensor, widths: Tensor, value: Tensor) -> Tensor:
    if value.node.static:
        return pad(x, widths, constant_value=known(value).item())
    return math.where(pad(ones(x.shape, bool), widths), pad(x, widths), value)


@op("MirrorPad")
def mirror_pad(x: Tensor, widths: Tensor, *, mode: Literal["REFLECT", "SYMMETRIC"]) -> Tensor:
    return rearranging.mirror_pad(x, pairs(widths), repeat_edge=mode == "SYMMETRIC")


@op("SpaceToBatchND")
def space_to_batch(x: Tensor, block: Tensor, widths: Tensor) -> Tensor:
    return rearranging.space_to_batch(x, integers(block), pairs(widths))


@op("BatchToSpaceND")
def batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    return rearranging.batch_to_space(x, integers(block), pairs(crops))


@op("SpaceToBatch")
def squares_to_batch(x: Tensor, widths: Tensor, *, block_size: int) -> Tensor:
    return rearranging.space_to_batch(x, [block_size] * 2, pairs(widths))


@op("BatchToSpace")
def batch_to_squares(x: Tensor, crops: Tensor, *, block_size: int) -> Tensor:
    return rearranging.batch_to_space(x, [block_size] * 2, pairs(crops))


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: Layout = "NHWC") -> Tensor:
    return restore_layout(rearranging.depth_to_space(channels_last(x, data_format), block_size), data_format)


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: Layout = "NHWC") -> Tensor:
    return restore_layout(rearranging.space_to_depth(channels_last(x, data_format), block_size), data_format)
