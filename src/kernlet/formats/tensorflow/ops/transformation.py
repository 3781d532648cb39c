"""Ops that report or change a tensor's shape, layout or dtype."""

from collections.abc import Sequence
from typing import Literal

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.arguments import integer, integers, pairs
from kernlet.formats.tensorflow.layout import channels_last, restore_layout
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, STRING, UNKNOWN, DType
from kernlet.graph.elementwise import broadcast_shapes
from kernlet.ops import math, rearranging, shapes
from kernlet.ops.creation import ones
from kernlet.support.errors import InputError, UnsupportedError

Layout = Literal["NHWC", "NCHW"]


@op("Shape", "ShapeN", ignores=["out_type"])
def shape_(*tensors: Tensor) -> list[Tensor]:
    return [asarray(x.shape, INT32) for x in tensors]


@op("Size", ignores=["out_type"])
def size(x: Tensor) -> Tensor:
    return asarray(x.size)


@op("Rank")
def rank(x: Tensor) -> Tensor:
    return asarray(x.ndim)


@op("Cast")
def cast(x: Tensor, *, DstT: DType) -> Tensor:
    if DstT in (STRING, UNKNOWN):
        raise UnsupportedError("only casts to floats, integers, bools and complex numbers are implemented.")
    return math.astype(x if DstT.kind == "c" else math.real(x), DstT)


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


@op("BroadcastTo")
def broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    return shapes.broadcast_to(x, integers(shape))


@op("BroadcastArgs")
def broadcast_args(first: Tensor, second: Tensor) -> Tensor:
    return asarray(broadcast_shapes("BroadcastArgs", tuple(integers(first)), tuple(integers(second))), INT32)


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


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: Layout = "NHWC") -> Tensor:
    return restore_layout(rearranging.depth_to_space(channels_last(x, data_format), block_size), data_format)


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: Layout = "NHWC") -> Tensor:
    return restore_layout(rearranging.space_to_depth(channels_last(x, data_format), block_size), data_format)
