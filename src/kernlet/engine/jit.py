"""`jit`: a Python function, traced, fused and compiled for each signature that it meets."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import Compiled, choose_backend, placed
from kernlet.engine.context import CONTEXT
from kernlet.engine.dtypes import host_array
from kernlet.engine.families import Family
from kernlet.engine.profiling import recorded
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import copying_constants, watch
from kernlet.engine.trees import ARRAYS, FLOATS, arrays_in, map_arrays, signature, with_arrays
from kernlet.graph.core import FLOAT32
from kernlet.runtime.recent import Cache
from kernlet.support.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

CAPACITY = 32  # signatures, for each function


def jit(function: Function) -> Function:
    """Tensors, NumPy arrays and floats are the inputs, and may be nested in lists, tuples and dicts.

    Other arguments, such as integers, bools and strings, are settings: each new value traces it again. So
    does a change to anything else that it reads, such as a global, an attribute or an array's elements.
    """
    if not callable(function):
        raise InputError(f"jit needs a function, got {type(function).__name__}.")
    cache, name = Cache[Compiled](CAPACITY), getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        context, given = CONTEXT.get(), (arguments, keywords)
        leaves: list[Any] = []
        form, arrays = signature(given, leaves, with_floats=True), _as_arrays(leaves)
        if context.trace is not None:
            with copying_constants():
                arguments, keywords = with_arrays(given, map(asarray, arrays), ARRAYS + FLOATS)
                return function(*arguments, **keywords)

        backend = choose_backend(arrays)
        key = form, backend, context.suspended, _first_places(arrays)
        inputs = [placed(x, backend) for x in arrays]
        try:
            compiled = cache.find(key)
        except TypeError as problem:
            raise InputError(
                f"jit cannot tell when an argument of {name} changes ({problem}). "
                "Pass tensors, numbers and strings."
            ) from None
        if compiled is None:
            body = functools.partial(_trace, function, with_arrays(given, arrays, ARRAYS + FLOATS))
            specs = [(x.shape, x.dtype) for x in inputs]
            kind = signature(given, [], with_floats=True, with_shapes=False), *key[1:]
            compiled = cache.add(key, lambda: _family(cache, kind, backend).compiled(body, specs)[0])
        result, assigned = recorded(name, backend, compiled, inputs, functools.partial(compiled, inputs))
        for place, value in assigned.items():
            inputs[place]._become(value)
        return result

    return cast(Function, call)


def _family(cache: Cache[Compiled], kind: Hashable, backend: Backend) -> Family:
    """For signatures that differ only in their extents."""
    cache.families[kind] = family = cache.families.pop(kind, None) or Family(backend)
    if len(cache.families) > CAPACITY:
        del cache.families[next(iter(cache.families))]
    return family


def _as_arrays(leaves: list[Any]) -> list[Any]:
    """Floats are inputs, so a new rate is not a new trace. They are float32, unless an array is float64."""
    arrays = [x for x in leaves if isinstance(x, ARRAYS)]
    if len(arrays) == len(leaves):
        return leaves
    dtype = np.dtype(np.float64) if any(x.dtype in (np.float64, np.complex128) for x in arrays) else FLOAT32
    return [
        x if isinstance(x, ARRAYS) else host_array(x, dtype if isinstance(x, float) else x.dtype)
        for x in leaves
    ]


def _first_places(arrays: list[Any]) -> tuple[int, ...]:
    """Where each one first comes. Assigning into a tensor that is given twice shows in both places."""
    places: dict[int, int] = {}
    return tuple([places.setdefault(id(x), place) for place, x in enumerate(arrays)])


def _objects(argument: Any) -> Any:
    """What it holds that the signature does not describe in full."""
    if not isinstance(argument, list | tuple | dict):
        return None if isinstance(argument, (*ARRAYS, slice)) else argument
    found = map(_objects, [*argument, *argument.values()] if isinstance(argument, dict) else argument)
    return frozenset(item for item in found if item is not None)


def _trace(function: Callable[..., Any], given: Any, *inputs: Tensor) -> tuple[Any, dict[int, Tensor]]:
    """The result, and the arguments that the function assigned into, by their places."""
    originals, nodes = arrays_in(given), [x.node for x in inputs]
    used = [inputs[place] for place in _first_places(originals)]
    arguments, keywords = with_arrays(given, used)
    watch(function, *map(_objects, arguments), **{key: _objects(value) for key, value in keywords.items()})
    with copying_constants():
        result = map_arrays(lambda x: Tensor(asarray(x).node), function(*arguments, **keywords))
    assigned = {place: x for place, x in enumerate(inputs) if x.node is not nodes[place]}
    if list(map(id, arrays_in((arguments, keywords)))) != list(map(id, used)) or any(
        type(originals[place]) is not Tensor and originals[place].ndim for place in assigned
    ):
        raise InputError(
            "a jitted function cannot change a list, dict or NumPy array that it is given. Return new values."
        )
    return result, assigned
