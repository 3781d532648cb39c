"""What is exported, a model or a function, as a Network with the shapes that were asked for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import copying_constants, trace
from kernlet.formats.network import LayerInfo, Network
from kernlet.graph.core import BOOL, FLOAT32, INT32
from kernlet.runtime.model.inputs import check_shape
from kernlet.runtime.model.interface import TensorSpec, sized
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError, UnsupportedError

Pattern = tuple[int | None, ...]

LIKELY_EXTENT = 384  # for a free one, which windows and strides must fit


def function_network(function: Callable[..., Any], shapes: Any) -> Network:
    """Inputs are named as its parameters. Outputs are named by a dict or a named tuple, or numbered."""
    name = getattr(function, "__name__", "function")
    if not isinstance(shapes, Mapping | list | tuple) or not shapes:
        raise InputError(
            f"say what {name} takes: shapes=[(2, 3), ...], with a shape or an array for each argument."
        )
    signature, shapes = inspect.signature(function), [shapes] if _is_one_shape(shapes) else shapes
    try:
        bound = signature.bind(**shapes) if isinstance(shapes, Mapping) else signature.bind(*shapes)
    except TypeError as problem:
        raise InputError(f"the shapes do not fit the arguments of {name}: {problem}.") from None
    inputs = tuple(
        TensorSpec(key, _pattern(key, value), getattr(value, "dtype", FLOAT32))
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

    def narrowed(spec: TensorSpec, given: Any) -> TensorSpec:
        if given is None:
            return spec
        pattern = _pattern(spec.name, given)
        if spec.shape and len(spec.shape) == len(pattern):  # None leaves a later axis as the model has it
            pattern = (pattern[0], *(x or own for x, own in zip(pattern[1:], spec.shape[1:], strict=True)))
        check_shape(sized(pattern, 1, 1), spec)
        return spec._replace(shape=pattern)

    return replace(network, inputs=tuple(map(narrowed, network.inputs, _given_shapes(network, shapes))))


def _given_shapes(network: Network, shapes: Any) -> Sequence[Any]:
    """One for each input, or None."""
    names = [spec.name for spec in network.inputs]
    if shapes is None or isinstance(shapes, Mapping):
        given = {
            key if key in names else network.aliases.get(key, key): shape
            for key, shape in (shapes or {}).items()
        }
        if given.keys() <= set(names):
            return list(map(given.get, names))
    listed = [shapes] if _is_one_shape(shapes) else shapes
    if isinstance(listed, list | tuple) and len(listed) == len(names):
        return listed
    raise InputError(f"the shapes must be a list or a dict for the inputs {names}, got {shapes!r}.")


def _is_one_shape(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(x, int | np.integer | None) for x in given)


def _pattern(name: str, given: Any) -> Pattern:
    shape = () if isinstance(given, float) else getattr(given, "shape", given)
    if isinstance(shape, list | tuple) and all(
        extent is None or (isinstance(extent, int | np.integer) and extent > 0) for extent in shape
    ):
        return tuple(extent and int(extent) for extent in shape)
    raise InputError(
        f"{name!r} must be one tensor, whose shape has whole numbers from 1 up or None, got {shape!r}."
    )
