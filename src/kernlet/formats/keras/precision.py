"""The float type in which each layer computes. It is float64 or float32, which also stands for the halves."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.structure import Layer, dtype_name, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import FLOAT32, FLOAT64, DType
from kernlet.ops.math import astype

_FLOATX: ContextVar[DType] = ContextVar("floatx", default=FLOAT32)
# They read numbers as ids, so Keras hands them their input as it is.
_UNCAST = ("Embedding", "CategoryEncoding", "IntegerLookup")


def floatx() -> DType:
    """That of the layer being called."""
    return _FLOATX.get()


def as_floatx(x: Tensor) -> Tensor:
    return astype(x, floatx())


def as_float(x: Tensor) -> Tensor:
    """Floats stay as they are. Integers of 64 bits need doubles."""
    if x.dtype.kind in "fc":
        return x
    return astype(x, FLOAT64) if x.dtype.itemsize == 8 else as_floatx(x)


def autocast_dtype(layer: Layer, version: KerasVersion) -> DType | None:
    """To which Keras casts the floats that enter the layer, if it does."""
    name = dtype_name(layer.settings.get("dtype"))
    if "float" not in name or version.is_multi_backend or layer.settings.get("autocast") is False:
        return None
    if layer.kind in _UNCAST or layer.kind.startswith(("ops.", "tf.", "TensorFlowOpLayer")):
        return None
    return FLOAT64 if name == "float64" else FLOAT32


def compute_dtype(layer: Layer, version: KerasVersion, arguments: Any) -> DType:
    """A layer that casts nothing follows its weights and its inputs."""
    if dtype := autocast_dtype(layer, version):
        return dtype
    weights = [array for inner in layer.walk() for array in inner.weights.values()]
    values = weights if layer.kind == "Embedding" else [*weights, *flatten(arguments)]
    return FLOAT64 if any(getattr(x, "dtype", FLOAT32) == FLOAT64 for x in values) else FLOAT32


def with_floatx(dtype: DType, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _FLOATX.set(dtype)
    try:
        return function(*arguments, **keywords)
    finally:
        _FLOATX.reset(token)
