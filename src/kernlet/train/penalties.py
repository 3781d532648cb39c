"""The regularizers and constraints that a file gives its layers."""

from collections.abc import Callable, Iterator
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.structure import EPSILON, Layer
from kernlet.graph.parameters import Variable
from kernlet.ops import math, nn, reductions
from kernlet.support.errors import UnsupportedError

# The first word of each setting that is for a weight.
STEMS = "kernel", "recurrent", "depthwise", "pointwise", "embeddings", "bias", "gamma", "beta", "alpha"


def _l1_l2(x: Tensor, l1: float | None = 0, l2: float | None = 0) -> Tensor:
    return reductions.sum(abs(x)) * (l1 or 0) + reductions.sum(x * x) * (l2 or 0)


def _lengths(x: Tensor, axis: Any) -> Tensor:
    return reductions.vector_norm(x, axis, keepdims=True)


def _min_max_norm(x: Tensor, min_value: float, max_value: float, rate: float, axis: Any) -> Tensor:
    lengths = _lengths(x, axis)
    return x * (
        (rate * math.clip(lengths, min_value, max_value) + (1 - rate) * lengths) / (EPSILON + lengths)
    )


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("L1", "L2", "L1L2"), _l1_l2),
    "MaxNorm": lambda x, max_value, axis: _min_max_norm(x, 0, max_value, 1, axis),
    "MinMaxNorm": _min_max_norm,
    "NonNeg": nn.relu,
    "UnitNorm": lambda x, axis: x / (EPSILON + _lengths(x, axis)),
}


def _applied(layer: Layer, key: str, x: Tensor) -> Tensor:
    match layer.settings[key]:
        case {"class_name": str(kind), "config": dict(settings)} if kind in FUNCTIONS:
            return FUNCTIONS[kind](x, **settings)
    raise UnsupportedError(f"the {key} of layer {layer.name!r} is not implemented: {layer.settings[key]!r}.")


def _settings_for(model: Layer, suffix: str) -> Iterator[tuple[Layer, str, Variable]]:
    """Each such setting, with each weight that it is for."""
    for layer in model.walk():
        for key in (key for key, value in layer.settings.items() if value and key.endswith(suffix)):
            if (stem := key.removesuffix(suffix)) == "activity":
                continue
            if stem not in STEMS:
                raise UnsupportedError(f"the {key} of layer {layer.name!r} is not implemented.")
            for name, variable in layer.variables.items():
                own = name.rpartition("/")[2].removesuffix("_kernel")
                if own == stem or (own, stem) == ("kernel", "depthwise"):
                    yield layer, key, variable


def weight_penalty(model: Layer, weights: dict[Variable, Tensor]) -> Tensor:
    """For the weights that are being trained."""
    found = {variable: (layer, key) for layer, key, variable in _settings_for(model, "_regularizer")}
    return sum((_applied(*found[x], weights[x]) for x in found if x in weights), asarray(0.0))


def activity_penalty(layer: Layer, output: Tensor) -> Tensor:
    """For each sample. The outputs of a layer inside a wrapper are not gathered."""
    for inner in layer.wrapped.values():
        if inner.settings.get("activity_regularizer") or inner.kind == "ActivityRegularization":
            raise UnsupportedError(
                f"the activity regularizer of {inner.name!r}, inside {layer.name!r}, is not implemented."
            )
    if layer.kind == "ActivityRegularization":
        return _l1_l2(output, layer.settings.get("l1"), layer.settings.get("l2")) / output.shape[0]
    if not layer.settings.get("activity_regularizer"):
        return asarray(0.0)
    return _applied(layer, "activity_regularizer", output) / output.shape[0]


def constrained(model: Layer, weights: dict[Variable, Tensor]) -> dict[Variable, Tensor]:
    found = _settings_for(model, "_constraint")
    return weights | {x: _applied(layer, key, weights[x]) for layer, key, x in found if x in weights}
