"""Calls the functions that a user supplies for Lambda layers, custom layers and unknown ops."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernlet.errors import InputError, KernletError
from kernlet.graph.core import FLOAT32
from kernlet.tensor.core import Tensor, asarray
from kernlet.tensor.tracing import copying_constants
from kernlet.tensor.trees import map_arrays


class CustomFunctionError(InputError):
    """The fault is in a user's function, not in the model or its inputs."""


@dataclass(frozen=True)
class CustomLayer:
    """What a function gets if it declares a keyword-only `layer`."""

    name: str
    config: Mapping[str, Any]  # a layer's settings, or a node's attributes
    weights: Sequence[Tensor] = ()  # in Keras's order
    masks: Sequence[Tensor | None] = ()  # one for each input
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the keyword arguments of the call


def call_custom(function: Callable[..., Any], inputs: Sequence[Any], layer: CustomLayer) -> list[Tensor]:
    inputs = map_arrays(lambda x: asarray(x, copy=True), list(inputs))  # `x += 1` must not reach other layers
    try:
        parameter = inspect.signature(function).parameters.get("layer")
        wants_layer = parameter is not None and parameter.kind is parameter.KEYWORD_ONLY
        with copying_constants():
            result = function(*inputs, layer=layer) if wants_layer else function(*inputs)
    except KernletError as problem:
        kind = CustomFunctionError if isinstance(problem, InputError) else type(problem)
        raise kind(f"in your function for {layer.name!r}: {problem}") from problem
    except Exception as problem:
        raise CustomFunctionError(
            f"your function for {layer.name!r} raised {type(problem).__name__}: {problem}"
        ) from problem
    results = list(result) if isinstance(result, list | tuple) else [result]
    if not results or not all(isinstance(item, Tensor) for item in results):
        raise CustomFunctionError(
            f"your function for {layer.name!r} must return a tensor or a list of them, got {result!r}."
        )
    # A NumPy constant is float64 unless told otherwise, and so would the rest of the model be.
    return [asarray(x, FLOAT32) if x.dtype.kind == "f" else x for x in results]
