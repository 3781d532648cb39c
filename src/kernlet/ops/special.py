"""Special functions that few models use. All are host steps, in float64."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.graph.core import FLOAT64, Array

SERIES_START = 16  # from here the first term that digamma's series leaves out is below 1e-14


def _on_each(label: str, function: Callable[[Array], Array], x: Tensor) -> Tensor:
    def run(array: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            return [np.asarray(function(array.astype(FLOAT64)), array.dtype)]

    return on_host(label, run, [x], [(x.shape, x.dtype)], last_axes=0)[0]


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or too large
        return math.inf


def _digamma(x: Array) -> Array:
    """Reflected to positive numbers, and then stepped up to where its asymptotic series holds."""
    positive = np.where(x >= 0, x, 1 - x)
    far = positive + SERIES_START
    series = np.log(far) - 0.5 / far - np.polyval([-1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    value = series - sum(1 / (positive + step) for step in range(SERIES_START))
    return np.where(x >= 0, value, np.where(x % 1, value - np.pi / np.tan(np.pi * x), np.nan))


def _quantile(probability: float) -> float:
    if 0 < probability < 1:
        return NormalDist().inv_cdf(probability)
    return {0.0: -math.inf, 1.0: math.inf}.get(probability, math.nan)


_quantiles = np.vectorize(_quantile, [FLOAT64])


def ndtri(x: Tensor) -> Tensor:
    """The normal distribution's quantile."""
    return _on_each("ndtri", _quantiles, x)


def erfinv(x: Tensor) -> Tensor:
    return _on_each("erfinv", lambda array: _quantiles((array + 1) / 2) * 0.5**0.5, x)


def lgamma(x: Tensor) -> Tensor:
    return _on_each("lgamma", np.vectorize(_log_gamma, [FLOAT64]), x)


def digamma(x: Tensor) -> Tensor:
    return _on_each("digamma", _digamma, x)
