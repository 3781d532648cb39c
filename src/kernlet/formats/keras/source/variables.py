"""Weights that a layer makes without `add_weight`: `tf.Variable`, `K.variable` and `keras.Variable`.

Keras saves one only if it tracks it. Any other keeps its initial value.
"""

from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace.operations import tf
from kernlet.formats.keras.source.initializers import Initial
from kernlet.formats.keras.source.records import Weight, is_drawn
from kernlet.formats.keras.source.runs import RUN, SKETCH
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.support.errors import UnsupportedError


def initial(initializer: Any, shape: Any, *arguments: Any, **keywords: Any) -> Initial:
    return Initial(shape, initializer)


def initial_variable(initializer: Any, shape: Any, name: str | None = None, **others: Any) -> Any:
    """Keras 1's initializers made the variable too."""
    return backend_variable(Initial(shape, initializer), name=name)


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
        initial_value() if callable(initial_value) else initial_value,
        dtype,
        name,
        trainable,
        is_tracked,
        others.get("constraint"),
    )


def backend_variable(value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None) -> Any:
    return tensorflow_variable(value, name=name, dtype=dtype or "float32", constraint=constraint)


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
    return _variable(
        Initial(shape, initializer) if is_made else initializer,
        dtype,
        name,
        trainable,
        True,
        others.get("constraint"),
    )


def _variable(
    start: Any, dtype: Any, name: str | None, trainable: bool | None, is_tracked: bool, constraint: Any
) -> Any:
    run = RUN.get()
    assert run
    if not isinstance(start, Initial):
        start = (
            tf("convert_to_tensor", from_user(start))
            if dtype is None
            else tf("cast", from_user(start), dtype)
        )
    first = start.initializer if isinstance(start, Initial) else start
    shape, number = tuple(map(int, start.shape)), next(run.clock)
    weight = Weight(name, shape, trainable is not False, number, first, constraint=constraint)
    if run.weights is None or weight.number in run.weights:
        return weight.value(run, is_tracked)
    if not isinstance(start, Tensor) or is_drawn(start):
        raise UnsupportedError(f"Keras {run.version.release} did not save a variable that starts at random.")
    return for_user(start)
