"""Keras's initializers. The distributions are its own, and the numbers are NumPy's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras import structure
from kernlet.formats.keras.source.runs import sketching
from kernlet.formats.keras.source.spelling import Spelled, spelled
from kernlet.formats.keras.training import setting_for
from kernlet.graph.core import FLOAT32, Array, Graph, Shape
from kernlet.graph.evaluator import evaluate
from kernlet.ops.random import new_generator
from kernlet.support.errors import InputError, UnsupportedError

TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal, cut at 2
# For the weights that have no setting, by their layer and their name.
FIXED = {
    ("AdditiveAttention", "scale"): "glorot_uniform",
    **dict.fromkeys([("Attention", "scale"), ("Attention", "concat_score_weight")], "ones"),
    **dict.fromkeys([("RMSNormalization", "scale"), ("Normalization", "variance")], "ones"),
    **dict.fromkeys([("Normalization", "mean"), ("Normalization", "count")], "zeros"),
}
STEMS = {"reverse": "embeddings", "rms_gamma": "gamma"}


class Target(NamedTuple):
    shape: Shape
    fans: tuple[int, int]  # the inputs of one unit, and the units that one input reaches


def _fans(shape: Shape) -> tuple[int, int]:
    if len(shape) < 2:
        return (math.prod(shape),) * 2
    return math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]


def _constant(target: Target, value: Any = 0.0) -> Any:
    return np.reshape(value, target.shape) if np.size(value) == math.prod(target.shape) else value


def _normal(target: Target, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> Any:
    return new_generator(seed).normal(mean, stddev, target.shape)


def _uniform(target: Target, minval: float = -0.05, maxval: float = 0.05, seed: int | None = None) -> Any:
    return new_generator(seed).uniform(minval, maxval, target.shape)


def _truncated(target: Target, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> Any:
    values = (generator := new_generator(seed)).normal(size=target.shape)
    while (is_out := abs(values) > 2).any():
        values[is_out] = generator.normal(size=is_out.sum())
    return mean + stddev * values


def _variance_scaling(
    target: Target,
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "truncated_normal",
    seed: int | None = None,
) -> Any:
    fans = {"fan_in": target.fans[0], "fan_out": target.fans[1], "fan_avg": sum(target.fans) / 2}
    if mode not in fans or distribution not in (
        "uniform",
        "normal",
        "truncated_normal",
        "untruncated_normal",
    ):
        raise InputError(f"VarianceScaling has no mode {mode!r} with the distribution {distribution!r}.")
    deviation = math.sqrt(scale / max(fans[mode], 1))
    if distribution == "uniform":
        return _uniform(target, -deviation * 3**0.5, deviation * 3**0.5, seed)
    if distribution == "untruncated_normal":
        return _normal(target, 0, deviation, seed)
    return _truncated(target, 0, deviation / TRUNCATED_DEVIATION, seed)


def _scaled(scale: float, mode: str, distribution: str, target: Target, seed: int | None = None) -> Any:
    return _variance_scaling(target, scale, mode, distribution, seed)


def _orthogonal(target: Target, gain: float = 1.0, seed: int | None = None) -> Any:
    rows, columns = math.prod(target.shape[:-1]), target.shape[-1]
    q, r = np.linalg.qr(new_generator(seed).normal(size=(max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # or the signs would not be uniform
    return gain * (q.T if rows < columns else q).reshape(target.shape)


FAMILIES = {"glorot": (1, "fan_avg"), "he": (2, "fan_in"), "lecun": (1, "fan_in")}
INITIALIZERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("zeros", "zero"), lambda target: 0),
    **dict.fromkeys(("ones", "one"), lambda target: 1),
    "constant": _constant,
    **dict.fromkeys(("randomnormal", "normal"), _normal),
    **dict.fromkeys(("randomuniform", "uniform"), _uniform),
    "truncatednormal": _truncated,
    "variancescaling": _variance_scaling,
    "orthogonal": _orthogonal,
    "identity": lambda target, gain=1.0: gain * np.eye(*target.shape),
    **{
        name + distribution: partial(_scaled, *family, distribution)
        for name, family in FAMILIES.items()
        for distribution in ("normal", "uniform")
    },
}


def initial_values(initializer: Any, shape: Shape, fans: tuple[int, int] | None = None) -> Array:
    """From one of Keras's, from a function of the shape, or from the values themselves."""
    if isinstance(found := spelled(initializer), Spelled):
        if found.key not in INITIALIZERS:
            raise UnsupportedError(f"the initializer {found.name!r} is not implemented.")
        target, keywords = Target(shape, fans or _fans(shape)), found.keywords
        found = INITIALIZERS[found.key](target, *found.arguments, **keywords)
    elif callable(found):
        with sketching():
            found = (found() if isinstance(found, type) else found)(shape, dtype="float32")
        if isinstance(found, Initial):
            return initial_values(found.initializer, shape, fans)
    if isinstance(found, Tensor):
        (found,) = evaluate(Graph((), (found.node,)), [])
    if np.shape(found) not in (shape, ()):
        raise InputError(f"its first values have shape {np.shape(found)}, but it needs {shape}.")
    return np.array(np.broadcast_to(found, shape), FLOAT32, order="C")


@dataclass(frozen=True)
class Initial:
    """What an initializer gives, inside a layer."""

    shape: Any
    initializer: Any


def initial_weight(layer: structure.Layer, name: str) -> Array:
    """For one of Keras's layers, after a blank run."""
    shape, settings = np.shape(layer.weights.get(name, 0)), layer.settings
    initializer = setting_for(settings, STEMS.get(name, name), "initializer")
    if initializer is None and (initializer := FIXED.get((layer.kind, name))) is None:
        raise UnsupportedError(f"the first values of the {name} of {layer.kind} are not implemented.")
    values = initial_values(initializer, shape, _einsum_fans(layer, name, shape))
    if name.endswith("bias") and settings.get("unit_forget_bias"):
        values[len(values) // 4 : len(values) // 2] = 1
    return values


def _einsum_fans(layer: structure.Layer, name: str, shape: Shape) -> tuple[int, int] | None:
    """The axes of these kernels are no window."""
    if name.endswith("_dense/kernel"):
        summed = 2 if name.startswith("output") else 1
        return math.prod(shape[:summed]), math.prod(shape[summed:])
    if (layer.kind, name) != ("EinsumDense", "kernel"):
        return None
    source, kernel, result = layer.settings["equation"].replace("->", ",").split(",")
    extents = dict(zip(kernel, shape, strict=True))
    fan_in = math.prod(extents[x] for x in kernel if x in source and x not in result)
    return fan_in, math.prod(extents[x] for x in kernel if x not in source)
