"""Functions on Tensors, turned into graphs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from kernlet.engine.context import CONTEXT, Trace, changed
from kernlet.engine.tensor import Tensor, apply
from kernlet.graph.core import Array, DType, Graph, Input, Node, Shape, ancestors
from kernlet.graph.nested import HostCall, Result, Scan


def trace(function: Callable[..., Sequence[Tensor]], inputs: Iterable[tuple[Shape, DType]]) -> Graph:
    """What `function` computes from tensors of these shapes and dtypes. A trace that is under way goes on."""
    nodes = tuple(Input(shape, dtype)() for shape, dtype in inputs)
    with changed(trace=CONTEXT.get().trace or Trace()):
        return Graph(nodes, tuple(result.node for result in function(*map(Tensor, nodes))))


def copying_constants() -> AbstractContextManager[None]:
    """For tracing a user's function, which may write to an array after using it, as may its caller.

    A model's weights never change, and are too large to copy without need.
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


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Loop `step(carries, items) -> (carries, outputs)` over the first axis of the sequences.

    Gives the last carries and the stacked outputs, which keep their steps' positions under `reverse` too.
    `step` may use tensors from outside; what it computes from those alone is computed once.
    """
    count = len(carries)

    def flat_step(*arguments: Tensor) -> list[Tensor]:
        next_carries, outputs = step(list(arguments[:count]), list(arguments[count:]))
        return [*next_carries, *outputs]

    body = trace(
        flat_step, [(x.shape, x.dtype) for x in carries] + [(x.shape[1:], x.dtype) for x in sequences]
    )
    shared = _loop_invariants(body)
    placeholders = [Input(node.shape, node.dtype)() for node in shared]
    inputs = (*body.inputs, *placeholders)
    closed = Graph(inputs, Graph((*body.inputs, *shared), body.outputs).apply(inputs))

    op = Scan(closed, count, len(sequences), sequences[0].shape[0], reverse)
    loop = apply(op, *carries, *sequences, *map(Tensor, shared))
    results = [apply(Result(index), loop) for index in range(len(body.outputs))]
    return results[:count], results[count:]


def _loop_invariants(body: Graph) -> list[Node]:
    """The nodes that a body reads or returns, but that do not depend on its inputs."""
    varying = set(body.inputs)
    read: list[Node] = []
    for node in ancestors(body.outputs):
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
            read += node.inputs
    return [node for node in dict.fromkeys((*read, *body.outputs)) if node not in varying]
