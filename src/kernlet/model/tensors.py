"""A model called on Tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import placed
from kernlet.engine.context import changed
from kernlet.engine.memory import keep
from kernlet.engine.tensor import Tensor, asarray, is_known
from kernlet.graph.core import INT32, INT64, STRING, Array
from kernlet.ops.math import astype
from kernlet.runtime.model.inputs import check_shape, held, numeric, one_for_each
from kernlet.runtime.model.interface import Interface
from kernlet.runtime.model.state import State
from kernlet.support.errors import InputError


def checked_tensors(x: Any, model: Interface) -> list[Tensor]:
    """A traced tensor's values cannot be checked, so it is cast only where all would be kept."""
    tensors = []
    for value, spec in zip(one_for_each(x, model), model.inputs, strict=True):
        if isinstance(value, Tensor) and value.dtype == INT32 and spec.dtype == INT64:
            tensor = value
        elif isinstance(value, Tensor) and (
            np.can_cast(value.dtype, spec.dtype) or value.dtype.kind == spec.dtype.kind == "f"
        ):
            tensor = astype(value, spec.dtype, copy=False)
        elif isinstance(value, Tensor) and not is_known(value):
            raise InputError(
                f"input {spec.name!r} needs {spec.dtype}, got a Tensor of {value.dtype}. Use astype."
            )
        else:
            tensor = asarray(held(numeric(value, spec), spec))
        check_shape(tensor.shape, spec)
        tensors.append(tensor)
    return tensors


def as_tensors(results: Sequence[Array]) -> list[Any]:
    """Strings stay arrays."""
    return [x if x.dtype == STRING else asarray(x) for x in results]


def state_on(backend: Backend, model: Interface) -> State:
    """It goes from call to call without leaving the device."""

    def copy(x: Tensor) -> Array:
        with changed(trace=None):
            return np.array(x)

    return State(model, lambda x: keep(placed(x, backend)), copy)
