"""A quick way round the dispatcher, for an op on tensors, arrays and numbers whose like it has run before.

Some programs are millions of ops on a few values each, where every Python call on the way costs more than
the arithmetic.
"""

import contextvars
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from kernlet.backends.host import HostExecutable
from kernlet.engine.compiled import Compiled, placed
from kernlet.engine.context import CONTEXT, IDLE
from kernlet.engine.dtypes import host_array
from kernlet.engine.operators import DIRECT
from kernlet.engine.storage import Storage, tally_of
from kernlet.engine.tensor import LIVE_TENSORS, Tensor, place_on, stored
from kernlet.engine.trees import ARRAYS
from kernlet.graph.core import FLOAT32, DType
from kernlet.graph.elementwise import FUNCTIONS, Apply
from kernlet.runtime.recent import Cache
from kernlet.support.settings import SETTINGS

Key: TypeAlias = tuple[Hashable, ...]
Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]

EAGER_OPS = Cache[Compiled](capacity=256, on_change=DIRECT.clear)

# Where NumPy does not warn of NaN or overflow. Running in a copy of it is far quicker than `errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")


def shortcut_key(operation: Hashable, arguments: Sequence[Any]) -> Key | None:
    key: list[Any] = [operation]
    for x in arguments:
        kind = type(x)
        if kind is Tensor and x._storage is not None:
            key += x.shape, x.dtype, x._storage.backend
        elif kind is float or kind is int:
            key.append(kind)
        elif kind is np.ndarray:
            key += x.shape, x.dtype, SETTINGS.backend, CONTEXT.get().device
        elif x is None or kind is bool:
            key.append(x)
        else:
            return None
    return tuple(key)


def is_enough(key: Key, given: Sequence[Any], converted: Sequence[Any]) -> bool:
    """Not if a number was a setting, whose value is not in the key, or a tensor moved and changed the key."""
    has_setting = any(type(x) is int or type(x) is float for x in converted)
    return (
        not has_setting and any(isinstance(x, ARRAYS) for x in given) and key == shortcut_key(key[0], given)
    )


def shortcut_to(name: str, compiled: Compiled, converted: Sequence[Any]) -> Shortcut:
    """Only for the commonest kind of op does it also skip making tensors of arrays and numbers."""
    places = [place for place, x in enumerate(converted) if isinstance(x, ARRAYS)]
    backend, pairs = compiled.backend, list(zip(places, compiled.dtypes, strict=True))
    if not (backend.on_host and compiled.gives_one_new_tensor):
        return lambda arguments: compiled(
            [placed(_converted(arguments[place], dtype), backend) for place, dtype in pairs]
        )
    (shape, dtype, size, _), function = compiled.results[0], _ufunc(compiled)
    key = (name, *(x for spec in zip(compiled.shapes, compiled.dtypes, strict=True) for x in spec))
    direct = function and len(places) == len(converted) == 2 and _direct(compiled, function)

    def run(arguments: Sequence[Any]) -> Tensor:
        arrays = [
            place_on(x, backend)[1].reshape(x.shape)
            if type(x := arguments[place]) is Tensor
            else _converted(x, wanted)
            for place, wanted in pairs
        ]
        if direct:
            DIRECT[key] = direct
        data = (
            _quiet.copy().run(function, *arrays, order="C")
            if function
            else compiled.executable.run(arrays)[0]
        )
        return stored(Storage(backend, data, size), shape, dtype)

    return run


def _converted(x: Any, dtype: DType) -> Any:
    if type(x) is float and dtype is FLOAT32:
        return _quiet.copy().run(np.array, x, dtype)
    return x if type(x) is Tensor or (type(x) is np.ndarray and x.dtype is dtype) else host_array(x, dtype)


def _ufunc(compiled: Compiled) -> np.ufunc | None:
    """NumPy's function, if that alone gives the result as an array."""
    if (
        not isinstance(compiled.executable, HostExecutable)
        or len((graph := compiled.executable.graph).nodes) != 1
    ):
        return None
    (node,) = graph.nodes
    if not (
        isinstance(node.op, Apply) and node.inputs == graph.inputs and node.shape and node.dtype.kind != "O"
    ):
        return None
    function = FUNCTIONS[node.op.function].meaning
    is_exact = (
        isinstance(function, np.ufunc) and function.resolve_dtypes((*compiled.dtypes, None))[-1] == node.dtype
    )
    return cast(np.ufunc, function) if is_exact else None


def _direct(compiled: Compiled, function: np.ufunc) -> Callable[[Tensor, Tensor], Tensor | None]:
    """For an operator between two tensors. Calling `Storage` and `stored` would double its time."""
    backend, (shape, dtype, size, _) = compiled.backend, compiled.results[0]
    (left_shape, right_shape), tally = compiled.shapes, tally_of(size)
    new, current, quiet = object.__new__, CONTEXT.get, _quiet.copy

    def run(x: Tensor, y: Tensor) -> Tensor | None:
        if x._storage is None or y._storage is None or current() is not IDLE or SETTINGS.check_nans:
            return None
        first, left, _ = x._storage.place
        second, right, _ = y._storage.place
        if not (first is second is backend and left.shape == left_shape and right.shape == right_shape):
            return None
        storage, result = new(Storage), new(Tensor)
        storage.place = backend, quiet().run(function, left, right), None
        storage.backend, storage.tally, storage.mark = backend, tally, tally.mark
        result.shape, result.dtype, result._node = shape, dtype, None
        result._storage, result._mark = storage, LIVE_TENSORS.mark
        return result

    return run
