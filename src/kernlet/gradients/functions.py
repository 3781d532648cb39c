"""`grad` and its relatives, as in JAX."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from kernlet.engine.context import CONTEXT, changed
from kernlet.engine.differentiation import is_differentiated, stopped, watched, with_gradient
from kernlet.engine.jit import jit
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.trees import ARRAYS, FLOATS, arrays_in, map_leaves, with_arrays
from kernlet.gradients.pullback import pull_back
from kernlet.graph.core import next_serial
from kernlet.ops.math import astype
from kernlet.ops.rearranging import split_into
from kernlet.ops.shapes import concat, reshape
from kernlet.support.errors import InputError, UnsupportedError

Tree = TypeVar("Tree")
Function = TypeVar("Function", bound=Callable[..., Any])

KEPT_FUNCTIONS = 16  # so that `grad(f)(x)` in a loop compiles once


@contextmanager
def differentiating() -> Iterator[None]:
    """Ops have their own definitions inside: a registered kernel or a check for NaN would hide them."""
    trace = CONTEXT.get().trace
    assert trace is not None
    with changed(trace=replace(trace, is_differentiated=True, backend=None, check_nans=False)):
        yield


def _watched_leaf(leaf: Any) -> Any:
    if leaf is None:
        return None
    if not isinstance(leaf, ARRAYS + FLOATS) or (x := asarray(leaf)).dtype.kind != "f":
        found = leaf.dtype if isinstance(leaf, ARRAYS) else type(leaf).__name__
        raise InputError(
            f"a gradient is taken by floats, got {found}. Cast it, or choose others with `argnums`."
        )
    return watched(x)


def _traced(
    function: Callable[..., Any],
    argnums: int | tuple[int, ...],
    has_aux: bool,
    /,
    *given: Any,
    **keywords: Any,
) -> tuple[Any, Any]:
    arguments, places = list(given), (argnums,) if isinstance(argnums, int) else argnums
    if not all(-len(given) <= place < len(given) for place in places):
        raise InputError(f"argnums is {argnums}, but the call has {len(given)} positional argument(s).")
    with differentiating():
        chosen = {place % len(given): map_leaves(_watched_leaf, given[place]) for place in places}
        for place, tree in chosen.items():  # with tensors of its own, which it may assign into
            arguments[place] = with_arrays(tree, (Tensor(x.node) for x in arrays_in(tree)))
        result = function(*arguments, **keywords)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError(
                "with has_aux=True, the function must return a pair: its value, and anything else."
            )
        value = _scalar(result[0] if has_aux else result)
        found = with_arrays(chosen, pull_back([value], [asarray(1, value.dtype)], arrays_in(chosen)))
    gradients = tuple(found[place % len(given)] for place in places)
    return result, gradients[0] if isinstance(argnums, int) else gradients


def _scalar(result: Any) -> Tensor:
    if not isinstance(result, ARRAYS + FLOATS):
        raise InputError(
            f"a gradient needs one float as the result, got {type(result).__name__}. See `has_aux`."
        )
    if (value := asarray(result)).shape or value.dtype.kind != "f":
        raise InputError(
            f"a gradient needs one float as the result, got {value.dtype} {value.shape}. Take its sum."
        )
    return value


@functools.lru_cache(KEPT_FUNCTIONS)
def _compiled(
    function: Callable[..., Any], argnums: Any, has_aux: bool, with_value: bool
) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        result, gradients = _traced(function, argnums, has_aux, *arguments, **keywords)
        return (result, gradients) if with_value else (gradients, result[1]) if has_aux else gradients

    return jit(call)


def _derived(
    function: Callable[..., Any], argnums: Any, has_aux: bool, with_value: bool
) -> Callable[..., Any]:
    if not callable(function):
        raise InputError(f"a gradient is taken of a function, got {type(function).__name__}.")
    places = tuple(argnums) if isinstance(argnums, Sequence) else argnums
    if not all(type(place) is int for place in np.array(places, object).flat):
        raise InputError(f"argnums must be an integer or several, got {argnums!r}.")
    make = _compiled if isinstance(function, Hashable) else _compiled.__wrapped__
    return make(function, places, has_aux, with_value)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function that gives one float, by the arguments at those positions.

    Each gradient is nested as its argument is. With `has_aux`, the function gives (value, aux), and this
    (gradient, aux). It is compiled, and follows the rules of `jit`.
    """
    return _derived(function, argnums, has_aux, with_value=False)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but it gives (the function's result, gradient)."""
    return _derived(function, argnums, has_aux, with_value=True)


def stop_gradient(x: Tree) -> Tree:
    """The same values, through which no gradient goes. They may be nested."""
    return cast(Tree, map_leaves(stopped, x))


def _with_joint_gradient(
    label: str, results: Tree, sources: Sequence[Tensor], pullback: Callable[[Any], Any], serial: int
) -> Tree:
    """A marker holds one tensor, so the floats among several results pass through it end to end."""
    tensors = [asarray(x) for x in arrays_in(results)]
    if not (floats := [x for x in tensors if x.dtype.kind == "f"]):
        return results

    def parted(joined: Tensor, other: Callable[[Tensor], Tensor | None]) -> Tree:
        parts = iter(split_into(joined, [x.size for x in floats]))
        leaves = (
            astype(reshape(next(parts), x.shape), x.dtype) if x.dtype.kind == "f" else other(x)
            for x in tensors
        )
        return cast(Tree, with_arrays(results, leaves))

    def joint_pullback(gradient: Tensor) -> list[Tensor]:
        return arrays_in(pullback(parted(gradient, lambda x: None)))

    return parted(with_gradient(label, concat(floats, None), sources, joint_pullback, serial), lambda x: x)


def custom_gradient(function: Function) -> Function:
    """The function gives its result, and a function from that one's gradient to those of its arguments.

    Only tensors of floats among its positional arguments count. Several gradients come as a tuple.
    A result of several tensors gets a gradient that is nested as it is, with None for those of integers.
    """

    name = getattr(function, "__name__", "the function")

    def checked(result: Any) -> tuple[Any, Callable[[Tensor], Any]]:
        match result:
            case (value, pullback) if arrays_in(value) and callable(pullback):
                return value, pullback
        raise InputError(
            f"{name} must return a tensor or several, and the function that gives its arguments' gradients."
        )

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not is_differentiated():
            return checked(function(*arguments, **keywords))[0]
        tensors = [asarray(x) for x in arrays_in(arguments)]
        tensors = [watched(x) if x.dtype.kind == "f" else x for x in tensors]
        sources, serial = [x for x in tensors if x.dtype.kind == "f"], next_serial()
        given = with_arrays(arguments, (Tensor(x.node) for x in tensors))
        value, pullback = checked(function(*given, **keywords))
        if any(x.dtype.kind == "c" for x in (*tensors, *arrays_in(value))):
            raise UnsupportedError(
                f"{name} has a custom gradient, so it must take and give complex numbers as their two parts."
            )
        if not isinstance(value, ARRAYS):
            return _with_joint_gradient(name, value, sources, pullback, serial)
        return with_gradient(name, asarray(value), sources, lambda x: arrays_in(pullback(x)), serial)

    return cast(Function, call)
