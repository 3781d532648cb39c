"""The gradients of loops and branches, which compute each step's values again from its inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from kernlet.engine.control import cond, scan
from kernlet.engine.differentiation import watched
from kernlet.engine.tensor import Tensor
from kernlet.gradients.pullback import Gradients, Step, no_gradient, pull_back, rule
from kernlet.graph.core import Graph
from kernlet.graph.nested import Cond, HostCall, Scan
from kernlet.ops.creation import zeros


def _through(
    body: Graph, inputs: Sequence[Tensor], wanted: Sequence[bool], gradients: Gradients
) -> list[Tensor]:
    """Those of the inputs that are wanted."""
    if any(isinstance(node.op, HostCall) and node.op.random for node in body.all_nodes()):
        raise no_gradient("a loop or a branch with an unseeded random draw, which cannot be repeated,")
    given = [watched(x) if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)]
    results = list(map(Tensor, body.apply([x.node for x in given])))
    return pull_back(results, gradients, list(compress(given, wanted)))


def _in_places(found: Sequence[Tensor], places: Sequence[bool]) -> Gradients:
    remaining = iter(found)
    return [next(remaining) if is_taken else None for is_taken in places]


@rule(Cond)
def branch(op: Cond, gradients: Gradients, step: Step) -> Gradients:
    (condition, *inputs), wanted = step.inputs, step.wanted[1:]
    found = cond(condition, *(partial(_through, body, inputs, wanted, gradients) for body in op.bodies))
    return [None, *_in_places(found, wanted)]


@rule(Scan)
def loop(op: Scan, gradients: Gradients, step: Step) -> Gradients:
    """A scan that keeps each step's carries, and then one in the other direction."""
    first_shared = op.carries + op.sequences
    carries, sequences, shared = (
        step.inputs[: op.carries],
        step.inputs[op.carries : first_shared],
        step.inputs[first_shared:],
    )
    keeping = replace(
        op, body=Graph(op.body.inputs, (*op.body.outputs[: op.carries], *op.body.inputs[: op.carries]))
    )
    history = list(map(Tensor, keeping.results_of(*(x.node for x in step.inputs))[op.carries :]))

    is_smooth = [x.dtype.kind == "f" for x in carries]
    wanted, is_given = (
        [*is_smooth, *step.wanted[op.carries :]],
        [x is not None for x in gradients[op.carries :]],
    )
    carried, stacked = sum(is_smooth), sum(wanted[op.carries : first_shared])

    def back(totals: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        later = [*_in_places(totals, is_smooth), *_in_places(items[first_shared:], is_given)]
        found = _through(op.body, [*items[:first_shared], *shared], wanted, later)
        sums = [a + b for a, b in zip(totals[carried:], found[carried + stacked :], strict=True)]
        return [*found[:carried], *sums], found[carried : carried + stacked]

    lasts = [
        zeros(x.shape, x.dtype) if last is None else last for x, last in zip(carries, gradients, strict=False)
    ]
    starts = [
        *compress(lasts, is_smooth),
        *(zeros(x.shape, x.dtype) for x in compress(shared, wanted[first_shared:])),
    ]
    by_step = [*history, *sequences, *(x for x in gradients[op.carries :] if x is not None)]
    totals, stacks = scan(back, starts, by_step, reverse=not op.reverse)
    return _in_places([*totals[:carried], *stacks, *totals[carried:]], wanted)
