"""A quick way round the dispatcher, for an op on tensors, arrays and numbers whose like it has run before.

Some programs are millions of ops on a few values each, where every Python call on the way costs more than
the arithmetic.
"""

import contextvars
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernlet.backends.host import HostExecutable
from kernlet.engine.compiled import Compiled, placed
from kernlet.engine.context import CONTEXT
from kernlet.engine.dtypes import host_array
from kernlet.engine.storage import Storage
from kernlet.engine.tensor import Tensor, place_on, stored
from kernlet.engine.trees import ARRAYS
from kernlet.graph.core import Array, DType
from kernlet.graph.elementwise import Apply
from kernlet.runtime.executable import Executable
from kernlet.runtime.recent import Cache
from kernlet.support.settings import SETTINGS

Key: TypeAlias = tuple[Hashable, ...]
Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]

EAGER_OPS = Cache[Compiled](capacity=256)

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


def shortcut_to(compiled: Compiled, converted: Sequence[Any]) -> Shortcut:
    """Only for the commonest kind of op does it also skip making tensors of arrays and numbers."""
    places = [place for place, x in enumerate(converted) if isinstance(x, ARRAYS)]
    backend, pairs = compiled.backend, list(zip(places, compiled.dtypes, strict=True))
    if not (backend.on_host and compiled.gives_one_new_tensor):
        return lambda arguments: compiled(
            [placed(_converted(arguments[place], dtype), backend) for place, dtype in pairs]
        )
    compute, (shape, dtype, size, _) = _computation(compiled.executable), compiled.results[0]

    def run(arguments: Sequence[Any]) -> Tensor:
        arrays = [
            place_on(x, backend)[1].reshape(x.shape)
            if type(x := arguments[place]) is Tensor
            else _converted(x, wanted)
            for place, wanted in pairs
        ]
        return stored(Storage(backend, compute(arrays), size), shape, dtype)

    return run


def _converted(x: Any, dtype: DType) -> Any:
    return x if type(x) is Tensor or (type(x) is np.ndarray and x.dtype is dtype) else host_array(x, dtype)


def _computation(executable: Executable) -> Callable[[list[Array]], Array]:
    if isinstance(executable, HostExecutable) and len(executable.graph.nodes) == 1:
        (node,) = executable.graph.nodes
        if isinstance(node.op, Apply) and node.inputs == executable.graph.inputs:
            evaluate, dtype = node.op.evaluate, node.dtype
            return lambda arrays: np.array(_quiet.copy().run(evaluate, *arrays), dtype, order="C")
    return lambda arrays: executable.run(arrays)[0]
