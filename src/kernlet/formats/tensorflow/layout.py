"""TensorFlow's `data_format`. Kernlet computes with the channels last."""

from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.ops.shapes import moveaxis

# TF.js reads it in any case, and models that were written for it use lower case.
Layout: TypeAlias = Literal["NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW", "nwc", "nhwc", "ndhwc"]


def channels_last(x: Tensor, layout: Layout) -> Tensor:
    return moveaxis(x, 1, -1) if layout.startswith("NC") else x


def restore_layout(x: Tensor, layout: Layout) -> Tensor:
    return moveaxis(x, -1, 1) if layout.startswith("NC") else x
