"""What is exported, a model or a function, as a Network with the shapes that were asked for."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import copying_constants, trace
from kernlet.formats.network import LayerInfo, Network
from kernlet.graph.core import BOOL, FLOAT32, INT32
from kernlet.model.shapes import is_one_shape, pattern_of, with_input_shapes
from kernlet.runtime.model.interface import TensorSpec, sized
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError, UnsupportedError

LIKELY_EXTENT = 384  # for a free one, which windows and strides must fit


def function_network(function: Callable[..., Any], shapes: Any) -> Network:
    """Inputs are named as its parameters. Outputs are named by a dict or a named tuple, or numbered."""
    name = getattr(function, "__name__", "function")
    if not isinstance(shapes, Mapping | list | tuple) or not shapes:
        raise InputError(
            f"say what {name} takes: shapes=[(2, 3), ...], with a shape or an array for each argument."
        )
    signature, shapes = inspect.signature(function), [shapes] if is_one_shape(shapes) else shapes
    try:
        bound = signature.bind(**shapes) if isinstance(shapes, Mapping) else signature.bind(*shapes)
    except TypeError as problem:
        raise InputError(f"the shapes do not fit the arguments of {name}: {problem}.") from None
    inputs = tuple(
        TensorSpec(key, pattern_of(key, value), getattr(value, "dtype", FLOAT32))
        for key, value in bound.arguments.items()
    )

    for spec in inputs:
        if spec.dtype not in (FLOAT32, INT32, BOOL):
            raise InputError(
                f"an export takes float32, int32 and bool, and {spec.name!r} is {spec.dtype}. Cast it."
            )

    def named_results(*tensors: Tensor) -> dict[str, Tensor]:
        bound.arguments.update(zip(bound.arguments, tensors, strict=True))
        with copying_constants():
            result = function(*bound.args, **bound.kwargs)
        if isinstance(result, list | tuple):
            numbered = [f"output_{index}" for index in range(len(result))]
            names = getattr(result, "_fields", None) or getattr(result, "names", None) or numbered
            result = dict(zip(names, result, strict=True))
        results = result if isinstance(result, Mapping) else {"output": result}
        if not results or not all(isinstance(x, Tensor | np.ndarray) for x in results.values()):
            raise InputError(f"to be exported, {name} must return a tensor, or a flat list or dict of them.")
        return {str(key): asarray(x) for key, x in results.items()}

    output_names: list[str] = []

    def listed_results(*tensors: Tensor) -> list[Tensor]:
        named = named_results(*tensors)
        output_names[:] = named
        return list(named.values())

    trace(listed_results, [(sized(spec.shape or (), 1, LIKELY_EXTENT), spec.dtype) for spec in inputs])
    root = LayerInfo(name, "function", 0)
    return Network(name, root, inputs, tuple(output_names), listed_results, independent_samples=False)


def with_shapes(network: Network, shapes: Any) -> Network:
    if texts := [spec.name for spec in network.inputs if is_text(spec)]:
        raise UnsupportedError(
            f"an export holds only compiled code, and input {texts[0]!r} takes strings, which are read in "
            "Python. Export the part of the model after its text layers, and give that their results."
        )
    return with_input_shapes(network, shapes)
