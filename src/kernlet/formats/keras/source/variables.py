"""Weights that a layer makes without `add_weight`: `tf.Variable`, `K.variable` and `keras.Variable`.

Keras saves one only if it tracks it. Any other keeps its initial value.
"""

from dataclasses import dataclass
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace.operations import tf
from kernlet.formats.keras.source.records import Weight, is_drawn
from kernlet.formats.keras.source.runs import RUN, SKETCH
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.support.errors import UnsupportedError


@dataclass(frozen=True)
class Initial:
    """What an initializer gives."""

    shape: Any


def initial(shape: Any, *arguments: Any, **keywords: Any) -> Initial:
    return Initial(shape)


def initial_variable(shape: Any, name: str | None = None, **others: Any) -> Any:
    """Keras 1's initializers made the variable too."""
    return backend_variable(Initial(shape), name=name)


def tensorflow_variable(
    initial_value: Any,
    trainable: bool | None = None,
    *,
    name: str | None = None,
    dtype: Any = None,
    **others: Any,
) -> Any:
    """Keras 3 tracks only its own. Before Keras 2.3, a layer lists them in its `trainable_weights`."""
    run = RUN.get()
    is_tracked = bool(run is SKETCH or (run and not run.version.saves_keras_ops))
    return _variable(
        initial_value() if callable(initial_value) else initial_value, dtype, name, trainable, is_tracked
    )


def backend_variable(value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None) -> Any:
    return tensorflow_variable(value, name=name, dtype=dtype or "float32")


def keras_variable(
    initializer: Any,
    shape: Any = None,
    dtype: Any = None,
    trainable: bool = True,
    *,
    name: str | None = None,
    **others: Any,
) -> Any:
    is_made = callable(initializer) or isinstance(initializer, str)
    return _variable(Initial(shape) if is_made else initializer, dtype, name, trainable, True)


def _variable(start: Any, dtype: Any, name: str | None, trainable: bool | None, is_tracked: bool) -> Any:
    run = RUN.get()
    assert run
    if not isinstance(start, Initial):
        start = (
            tf("convert_to_tensor", from_user(start))
            if dtype is None
            else tf("cast", from_user(start), dtype)
        )
    weight = Weight(name, tuple(map(int, start.shape)), trainable is not False, next(run.clock))
    if run.weights is None or weight.number in run.weights:
        return weight.value(run, is_tracked)
    if not isinstance(start, Tensor) or is_drawn(start):
        raise UnsupportedError(f"Keras {run.version.release} did not save a variable that starts at random.")
    return for_user(start)
