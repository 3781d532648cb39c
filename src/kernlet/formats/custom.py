"""Calls the functions that a user supplies for Lambda layers, custom layers and unknown ops."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import copying_constants, watch
from kernlet.engine.trees import map_arrays
from kernlet.formats.masked import Masked, as_mask, with_mask
from kernlet.graph.core import FLOAT32, DType
from kernlet.ops.random import drawn_key
from kernlet.support.errors import InputError, KernletError


class CustomFunctionError(InputError):
    """The fault is in a user's function, not in the model or its inputs."""


class LayerWeights:
    """A layer's weights by name, and by position where the file shows Keras's order.

    The name of an inner layer, "query" for "query/kernel", gives that layer's weights in the same way.
    """

    def __init__(self, tensors: Mapping[str, Tensor], unordered: Collection[str] = ()) -> None:
        """`unordered` has the prefixes, such as "" and "query/", under which the order is not known."""
        self._tensors, self._unordered = dict(tensors), unordered

    def keys(self) -> list[str]:
        return list(self._tensors)

    def items(self) -> list[tuple[str, Tensor]]:
        return list(self._tensors.items())

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, name: object) -> bool:
        return any(key == name or key.startswith(f"{name}/") for key in self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._in_order())

    def __getitem__(self, key: str | int | slice) -> Any:
        if not isinstance(key, str):
            return self._in_order()[key]
        if key in self._tensors:
            return self._tensors[key]
        if key not in self:
            raise InputError(f"the layer has no weight {key!r}. It has {self._listing()}.")
        prefix = f"{key}/"
        inside = {
            name.removeprefix(prefix): x for name, x in self._tensors.items() if name.startswith(prefix)
        }
        return LayerWeights(
            inside, [name.removeprefix(prefix) for name in self._unordered if name.startswith(prefix)]
        )

    def __repr__(self) -> str:
        return f"<weights {self._listing()}>"

    def _in_order(self) -> list[Tensor]:
        if "" in self._unordered and len(self) > 1:
            raise InputError(
                "the file does not show the order of the layer's weights. Take them by name, as in "
                f"layer.weights[{self.keys()[0]!r}]. They are {self._listing()}."
            )
        return list(self._tensors.values())

    def _listing(self) -> str:
        return ", ".join(f"{name!r} {x.shape}" for name, x in self._tensors.items()) or "none"


@dataclass(frozen=True)
class CustomLayer:
    """What a function gets if it declares a keyword-only `layer`."""

    name: str
    config: Mapping[str, Any]  # a layer's settings, or a node's attributes
    weights: LayerWeights = field(default_factory=lambda: LayerWeights({}))
    masks: Sequence[Tensor | None] = ()  # one for each input
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the keyword arguments of the call
    training: bool = False
    add_loss: Callable[[Tensor], None] = lambda loss: None  # which `fit` and `evaluate` add to theirs
    key: Callable[[], Tensor] = drawn_key  # gives a new seed for `kl.random`, which differs from run to run

    def with_mask(self, result: Tensor, mask: Any) -> Tensor:
        """The result to return, with the mask that the layer gives it in Keras, or None if it gives none."""
        return with_mask(result, as_mask(mask))


def wants_layer(function: Callable[..., Any]) -> bool:
    parameter = inspect.signature(function).parameters.get("layer")
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def call_custom(
    function: Callable[..., Any], inputs: Sequence[Any], layer: CustomLayer, floatx: DType = FLOAT32
) -> list[Tensor]:
    inputs = map_arrays(lambda x: asarray(x, copy=True), list(inputs))  # `x += 1` must not reach other layers
    with blaming_function(layer.name):
        watch(function)
        with copying_constants():
            result = function(*inputs, layer=layer) if wants_layer(function) else function(*inputs)
    results = list(result) if isinstance(result, list | tuple) else [result]
    if not results or not all(isinstance(item, Tensor) for item in results):
        raise CustomFunctionError(
            f"your function for {layer.name!r} must return a tensor or a list of them, got {result!r}."
        )
    return [_in_floatx(x, floatx) for x in results]


@contextmanager
def blaming_function(name: str) -> Iterator[None]:
    try:
        yield
    except KernletError as problem:
        kind = CustomFunctionError if isinstance(problem, InputError) else type(problem)
        raise kind(f"in your function for {name!r}: {problem}") from problem
    except Exception as problem:
        raise CustomFunctionError(
            f"your function for {name!r} raised {type(problem).__name__}: {problem}"
        ) from problem


def _in_floatx(x: Tensor, floatx: DType) -> Tensor:
    """A NumPy constant is float64 unless told otherwise, and so would the rest of the model be."""
    result = asarray(x, floatx) if x.dtype.kind == "f" else x
    return with_mask(result, x.mask) if isinstance(x, Masked) else result
