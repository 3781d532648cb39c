"""Operations that change the dtype."""

from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.ops.arguments import cast, operation
from kernlet.formats.keras.structure import DTYPES
from kernlet.ops import math


@operation("ops.Cast", "ops.Array", "ops.ConvertToTensor", only={"ragged": None})
def cast_operation(x: Tensor, *, dtype: str | None = None, sparse: Literal[None, False] = None) -> Tensor:
    return cast_call(x, dtype)


@operation("tf.cast", "tf.convert_to_tensor", "tf.compat.v1.convert_to_tensor", unused=["dtype_hint"])
def cast_call(x: Tensor, dtype: str | None = None) -> Tensor:
    return unchanged(x) if dtype in (None, x.dtype.name) else cast(x, dtype)


@operation("ops.SaturateCast")
def saturate_cast(x: Tensor, *, dtype: str) -> Tensor:
    if dtype not in DTYPES or DTYPES[dtype].kind not in "iu":
        return cast(x, dtype)
    if x.dtype.kind in "iu":  # `astype` saturates only floats
        old, new = np.iinfo(x.dtype), np.iinfo(dtype)
        x = math.clip(x, max(old.min, new.min), min(old.max, new.max))
    return math.astype(x, dtype)


@operation("tf.dtypes.saturate_cast")
def saturate_cast_call(value: Tensor, dtype: str) -> Tensor:
    return saturate_cast(value, dtype=dtype)
