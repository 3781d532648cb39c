"""Regularizers and constraints: those that Keras saves by name, and the user's functions."""

from collections.abc import Callable, Mapping
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.structure import EPSILON, Layer
from kernlet.formats.keras.training import Pass, Role, has_activity_penalty
from kernlet.graph.parameters import Variable
from kernlet.ops import math, nn, reductions
from kernlet.support.errors import UnsupportedError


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


def _applied(setting: Any, x: Tensor, what: str, layer: Any) -> Tensor:
    match setting:
        case {"class_name": str(kind), "config": dict(settings)} if kind in FUNCTIONS:
            return FUNCTIONS[kind](x, **settings)
        case _ if callable(setting):
            return asarray(setting(x))
    raise UnsupportedError(f"the {what} of layer {layer.name!r} is not implemented: {setting!r}.")


def _activity_penalty(layer: Layer, output: Tensor) -> Tensor:
    """For each sample. The outputs of a layer inside a wrapper are not gathered."""
    for inner in layer.wrapped.values():
        if has_activity_penalty(inner):
            raise UnsupportedError(
                f"the activity regularizer of {inner.name!r}, inside {layer.name!r}, is not implemented."
            )
    if "key_dim" in layer.settings or "head_dim" in layer.settings:  # Keras gives it to each projection too
        raise UnsupportedError(
            f"the activity regularizer of the attention {layer.name!r} is not implemented."
        )
    if not layer.settings.get("activity_regularizer"):
        return _l1_l2(output, layer.settings.get("l1"), layer.settings.get("l2")) / output.shape[0]
    return (
        _applied(layer.settings["activity_regularizer"], output, "activity regularizer", layer)
        / output.shape[0]
    )


def penalties_of(done: Pass, weights: Mapping[Variable, Tensor]) -> list[Tensor]:
    """All that is added to the loss. `weights` are those that are being trained."""
    roles = ((done.roles[variable], x) for variable, x in weights.items() if variable in done.roles)
    return [
        *(
            _applied(role.regularizer, x, "regularizer", role.owners[-1])
            for role, x in roles
            if role.regularizer
        ),
        *(_activity_penalty(*activity) for activity in done.activities),
        *map(reductions.sum, done.losses),
    ]


def constrained(role: Role, x: Tensor) -> Tensor:
    return _applied(role.constraint, x, "constraint", role.owners[-1]) if role.constraint else x
