"""Functions on Tensors, turned into graphs."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar, cast

from kernlet.engine.context import CONTEXT, Trace, changed
from kernlet.engine.differentiation import is_differentiated
from kernlet.engine.tensor import Tensor, apply, is_known
from kernlet.graph.bounded import Trim, padded, trimmed
from kernlet.graph.core import Array, DType, Graph, Input, Shape
from kernlet.graph.extents import bounds
from kernlet.graph.nested import Composite, HostCall, Result
from kernlet.graph.parameters import Parameter, Variable
from kernlet.graph.symbolic import measured

Function = TypeVar("Function", bound=Callable[..., Tensor])


def trace(function: Callable[..., Sequence[Tensor]], inputs: Iterable[tuple[Shape, DType]]) -> Graph:
    """What `function` computes from tensors of these shapes and dtypes. A trace that is under way goes on."""
    nodes = tuple(Input(shape, dtype)() for shape, dtype in inputs)
    with changed(trace=CONTEXT.get().trace or Trace()):
        return Graph(nodes, tuple(result.node for result in function(*map(Tensor, nodes))))


def parameter(variable: Variable) -> Tensor:
    """What is compiled follows the variable. If Python code reads its elements, a change traces again."""
    state = CONTEXT.get().trace
    assert state is not None
    if variable not in state.parameters:
        state.parameters[variable] = Parameter(variable)(), variable.content
    return Tensor(state.parameters[variable][0])


def copying_constants() -> AbstractContextManager[None]:
    """For tracing a user's function, which may write to an array after using it, as may its caller.

    A model's own arrays never change, and are too large to copy without need.
    """
    state = CONTEXT.get().trace
    assert state is not None
    return changed(trace=replace(state, copies_constants=True))


def watch(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
    """Before a user's function is traced: what is compiled then holds only while what that reads stays."""
    state = CONTEXT.get().trace
    assert state is not None
    if state.searches is not None:
        from kernlet.engine.captures.search import Search  # which most programs never need

        state.searches[:] = state.searches or [Search()]
        state.searches[0].watch(function, *arguments, **keywords)


def on_host(
    label: str,
    function: Callable[..., Sequence[Array]],
    inputs: Sequence[Tensor],
    results: Sequence[tuple[Shape, DType]],
    *,
    random: bool = False,
    last_axes: int | None = None,
) -> list[Tensor]:
    """A host step: `function` maps arrays to arrays of these shapes and dtypes, when the graph runs."""
    call = apply(HostCall(label, function, tuple(results), random, last_axes), *inputs)
    return [apply(Result(index), call) for index in range(len(results))]


def composite(function: Function, *, in_gradients: bool = False) -> Function:
    """The op stays one node of the graph, with its settings, until a pass expands it.

    Under `grad` it gives way to its steps, which the backward pass reads, unless it is itself part of that.
    """
    signature = functools.cache(lambda: inspect.signature(function))

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Tensor:
        given = signature().bind(*arguments, **keywords)
        given.apply_defaults()
        operands = {name: x.node for name, x in given.arguments.items() if isinstance(x, Tensor)}
        result = function(*arguments, **keywords)
        if is_differentiated() and not in_gradients:
            return result
        body = Graph(tuple(operands.values()), (result.node,))
        # Ops on a Trim, and registered kernels, look through their operands to what made them.
        if any(isinstance(x.op, Trim) for x in body.inputs) or any(
            isinstance(x.op, HostCall) for x in body.nodes
        ):
            return result
        attributes = {name: x for name, x in given.arguments.items() if name not in operands}
        return Tensor(Composite(function.__name__, tuple(operands), attributes, body)(*body.inputs))

    return cast(Function, call)


def at_most(x: Tensor, count: Tensor, *ceilings: int) -> Tensor:
    """The first `count` rows, which is an int32 scalar from 0 to their number, and to each ceiling."""
    if is_known(count):
        return Tensor(trimmed(padded(x.node), (int(count), *x.shape[1:])))
    ceilings = x.shape[0], *ceilings
    extent = measured(count.node, 0, min(bounds(limit)[1] for limit in ceilings), *ceilings)
    return Tensor(trimmed(padded(x.node), (extent, *x.shape[1:])))
