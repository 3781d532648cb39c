"""Takes gradients back through a graph that is being traced, by the rule of each primitive."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import add, itemgetter
from typing import Any, TypeAlias, TypeVar

from kernlet.compiler.passes.complex_numbers import split_complex
from kernlet.engine.tensor import Tensor
from kernlet.graph.core import Graph, Node, Primitive, origin
from kernlet.graph.extents import is_same_shape, is_symbolic
from kernlet.graph.markers import Custom, Stopped, Watched
from kernlet.graph.movement import Concat, Pad
from kernlet.graph.nested import Result, Several
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError

Gradients: TypeAlias = Sequence[Tensor | None]  # None is zero


@dataclass(frozen=True)
class Step:
    """What a rule gets beside its primitive and the gradient. Gradients that nobody wants are dropped."""

    inputs: list[Tensor]
    result: Tensor
    wanted: list[bool]  # for each input


# From a primitive, its result's gradient and its step, to its inputs' gradients. Several results have a list.
Rule = TypeVar("Rule", bound=Callable[[Any, Any, Step], Gradients])

RULES: dict[type[Primitive], Callable[[Any, Any, Step], Gradients]] = {}


def rule(kind: type[Primitive]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES[kind] = function
        return function

    return register


def no_gradient(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} has no gradient. Put its input in `stop_gradient`, or give it one with `custom_gradient`."
    )


def _dependent(nodes: Sequence[Node], sources: Sequence[Node]) -> set[Node]:
    """Those that change smoothly with the sources. Integers and bools do not."""
    found = set(sources)
    for node in nodes:
        is_smooth = node.dtype.kind in "fc" or isinstance(node.op, Several)
        if is_smooth and not isinstance(node.op, Stopped) and not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def pull_back(results: Sequence[Tensor], gradients: Gradients, sources: Sequence[Tensor]) -> list[Tensor]:
    """The sources' gradients, given those of what was computed from them."""
    starts = [x.node for x in sources]
    graph = split_complex(Graph(tuple(starts), tuple(x.node for x in results)))
    nodes = graph.nodes
    dependent = _dependent(nodes, starts)
    terms: dict[Node, list[Tensor]] = defaultdict(list)
    by_result: dict[Node, dict[int, list[Tensor]]] = defaultdict(lambda: defaultdict(list))

    def give(receivers: Sequence[Node], given: Gradients) -> None:
        for node, gradient in zip(receivers, given, strict=False):
            if gradient is not None and node in dependent:
                terms[node].append(gradient)

    give(graph.outputs, gradients)
    for node in reversed(nodes):
        if node not in terms and node not in by_result:
            continue
        with origin(node.origin):
            if isinstance(node.op, Result):
                by_result[node.inputs[0]][node.op.index] += terms.pop(node)
            elif isinstance(node.op, Several):
                parts = (by_result[node][index] for index in range(len(node.op.results)))
                give(node.inputs, _through(node, [_total(x) if x else None for x in parts], dependent))
            else:
                give(node.inputs, _through(node, _total(terms.pop(node)), dependent))
    return [_total(terms[x]) if x in terms else zeros(x.shape, x.dtype) for x in starts]


def _total(terms: Sequence[Tensor]) -> Tensor:
    """Those of slices that tile an axis, such as an LSTM's gates, are joined, so that no zeros are added."""
    pads = [
        (x.node.op.widths, x.node.inputs[0])
        for x in terms
        if isinstance(x.node.op, Pad) and not x.node.op.value
    ]
    axes = {axis for widths, _ in pads for axis, pair in enumerate(widths) if not is_same_shape(pair, (0, 0))}
    if len(pads) == len(terms) and len(axes) == 1 and not is_symbolic(terms[0].shape[axis := min(axes)]):
        starts, parts = zip(
            *sorted(((widths[axis][0], x) for widths, x in pads), key=itemgetter(0)), strict=True
        )
        if [*starts, terms[0].shape[axis]] == [0, *accumulate(x.shape[axis] for x in parts)]:
            return Tensor(Concat(axis)(*parts))
    return reduce(add, terms)


def _through(node: Node, gradient: Any, dependent: set[Node]) -> Gradients:
    where = f", in layer {node.origin!r}," if node.origin else ""
    if any(x.dtype.kind == "c" for x in (node, *node.inputs)):
        raise no_gradient(f"{node.op.name} on complex numbers{where}")
    if type(node.op) not in RULES:
        raise no_gradient(f"{node.op.name}{where}")
    step = Step(list(map(Tensor, node.inputs)), Tensor(node), [x in dependent for x in node.inputs])
    return RULES[type(node.op)](node.op, gradient, step)


@rule(Watched)
def watched(op: Watched, gradient: Tensor, step: Step) -> Gradients:
    return [gradient]


@rule(Custom)
def custom(op: Custom, gradient: Tensor, step: Step) -> Gradients:
    if any(step.wanted[1 + len(op.backward.outputs) :]):
        raise UnsupportedError(
            f"{op.label} has a custom gradient, and reads a tensor that is being differentiated but is not "
            "its argument. Pass that as one."
        )
    given = [x.node for x in (step.result, *step.inputs[1:], gradient)]
    return [None, *map(Tensor, op.backward.apply(given))]
