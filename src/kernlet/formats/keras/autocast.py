"""Chooses the float type in which a layer computes, and casts its inputs as Keras does."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.precision import with_floatx
from kernlet.formats.keras.registry import is_operation, traits_of
from kernlet.formats.keras.structure import Layer, dtype_name, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import mask_of, with_mask
from kernlet.graph.core import FLOAT32, FLOAT64, DType
from kernlet.ops.math import astype


def call_with_autocast(
    layer: Layer, version: KerasVersion, call: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Any:
    if dtype := autocast_dtype(layer, version):
        arguments, keywords = map_leaves(partial(_autocast, dtype), (arguments, keywords))
    return with_floatx(dtype or _inferred_dtype(layer, [arguments, keywords]), call, *arguments, **keywords)


def autocast_dtype(layer: Layer, version: KerasVersion) -> DType | None:
    """To which Keras casts the floats that enter the layer, if it does."""
    name = dtype_name(layer.settings.get("dtype"))
    if "float" not in name or version.is_multi_backend or layer.settings.get("autocast") is False:
        return None
    if is_operation(layer.kind) or not traits_of(layer.kind).autocast:
        return None
    return FLOAT64 if name == "float64" else FLOAT32


def _inferred_dtype(layer: Layer, arguments: Any) -> DType:
    """A layer that casts nothing follows its weights and its inputs."""
    weights = [array for inner in layer.walk() for array in inner.weights.values()]
    values = weights if traits_of(layer.kind).dtype_from_weights else [*weights, *flatten(arguments)]
    return FLOAT64 if any(getattr(x, "dtype", FLOAT32) == FLOAT64 for x in values) else FLOAT32


def _autocast(dtype: DType, x: Any) -> Any:
    is_other_float = isinstance(x, Tensor) and x.dtype.kind == "f" and x.dtype != dtype
    return with_mask(astype(x, dtype), mask_of(x)) if is_other_float else x
