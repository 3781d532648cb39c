"""Finds the first op to make a NaN, when that check is on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.engine.trees import arrays_in, with_arrays
from kernlet.graph.core import Array
from kernlet.support.errors import KernletError


class NanError(KernletError, FloatingPointError):
    """An op made a NaN from inputs that had none."""


def _has_nan(arrays: Sequence[Any]) -> bool:
    return any(x.dtype.kind in "fc" and np.isnan(np.asarray(x)).any() for x in arrays)


def check(name: str, layer: str, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    if _has_nan(results) and not _has_nan(inputs):
        where = f", in layer {layer!r}," if layer else ""
        shapes = " and ".join(str(x.shape) for x in inputs)
        raise NanError(f"{name}{where} made a NaN from inputs that had none, of shape {shapes}.")


def trace_check(name: str, inputs: Sequence[Tensor], result: Any) -> Any:
    """The same result, passed through a host step. The op itself still runs on the backend."""
    results = arrays_in(result)
    if not any(x.dtype.kind in "fc" and not x.node.static for x in results):
        return result
    count, layer = len(inputs), results[0].node.origin

    def passed_on(*arrays: Array) -> Sequence[Array]:
        check(name, layer, arrays[:count], arrays[count:])
        return arrays[count:]

    specs = [(x.shape, x.dtype) for x in results]
    return with_arrays(result, on_host("NaN check", passed_on, [*inputs, *results], specs))
