"""The gradients of primitives that hold a graph, whose values are computed again unless they were kept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice

from kernlet.compiler.ir.functions import COSTLY
from kernlet.engine.control import cond, scan
from kernlet.engine.differentiation import watched
from kernlet.engine.tensor import Tensor
from kernlet.gradients.products import weight_gradient
from kernlet.gradients.pullback import Gradients, Step, no_gradient, pull_back, rule
from kernlet.graph.core import Graph, Node
from kernlet.graph.movement import Reshape
from kernlet.graph.nested import Composite, Cond, HostCall, Scan
from kernlet.graph.products import Conv, Depthwise, MatMul
from kernlet.ops.creation import zeros
from kernlet.ops.shapes import reshape


def _through(
    body: Graph,
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    gradients: Gradients,
    kept: Mapping[Node, Tensor] = {},
) -> list[Tensor]:
    """Those of the inputs that are wanted. Some of the body's values may have been `kept`."""
    if any(isinstance(node.op, HostCall) and node.op.random for node in body.all_nodes()):
        raise no_gradient("a loop or a branch with an unseeded random draw, which cannot be repeated,")
    given = [watched(x) if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)]
    again: dict[Node, Node] = {}
    results = body.apply([x.node for x in given], lambda node, original: again.setdefault(original, node))
    found = pull_back(list(map(Tensor, results)), gradients, list(compress(given, wanted)))
    read = [x.node for x in (*given, *gradients) if x is not None]
    backward = Graph((*read, *map(again.__getitem__, kept)), tuple(x.node for x in found))
    return list(map(Tensor, backward.apply([*read, *(x.node for x in kept.values())])))


def _in_places(found: Sequence[Tensor], places: Sequence[bool]) -> Gradients:
    remaining = iter(found)
    return [next(remaining) if is_taken else None for is_taken in places]


@rule(Cond)
def branch(op: Cond, gradients: Gradients, step: Step) -> Gradients:
    (condition, *inputs), wanted = step.inputs, step.wanted[1:]
    found = cond(condition, *(partial(_through, body, inputs, wanted, gradients) for body in op.bodies))
    return [None, *_in_places(found, wanted)]


@rule(Composite)
def composite(op: Composite, gradient: Tensor, step: Step) -> Gradients:
    return _in_places(_through(op.body, step.inputs, step.wanted, [gradient]), step.wanted)


def _is_worth_keeping(node: Node) -> bool:
    is_costly = isinstance(node.op, MatMul | Conv | Depthwise) or node.op.name in COSTLY
    return is_costly and node.dtype.kind == "f" and not node.static


def _weight_gradient_in(gradient: Node) -> Node | None:
    while isinstance(gradient.op, Reshape):
        (gradient,) = gradient.inputs
    return gradient if isinstance(gradient.op, Composite) and gradient.op.op == "weight_gradient" else None


def _for_all_steps(product: Node, operands: Sequence[Tensor]) -> Tensor:
    """The steps count as more samples."""
    assert isinstance(product.op, Composite)
    image, gradient = (reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])) for x in operands)
    return weight_gradient(image, gradient, **product.op.attributes)


@rule(Scan)
def loop(op: Scan, gradients: Gradients, step: Step) -> Gradients:
    """A scan that keeps each step's carries and costly values, and then one in the other direction.

    The passes merge the first with the scan itself, and drop what the second does not read.
    """
    first_shared, body = op.carries + op.sequences, op.body
    carries, sequences = step.inputs[: op.carries], step.inputs[op.carries : first_shared]
    shared, costly = step.inputs[first_shared:], list(filter(_is_worth_keeping, body.nodes))
    keeping = Graph(body.inputs, (*body.outputs[: op.carries], *body.inputs[: op.carries], *costly))
    kept = list(map(Tensor, replace(op, body=keeping).results_of(*(x.node for x in step.inputs))))
    history, recalled = kept[op.carries : 2 * op.carries], kept[2 * op.carries :]

    is_smooth = [x.dtype.kind == "f" for x in carries]
    is_given, wanted = (
        [x is not None for x in gradients[op.carries :]],
        [*is_smooth, *step.wanted[op.carries :]],
    )
    carried, stacked = sum(is_smooth), sum(wanted[op.carries : first_shared])
    summed = list(compress(shared, wanted[first_shared:]))
    products: list[Node | None] = []  # for each of those, if its gradient is best left until after the loop

    def back(totals: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        later = [*_in_places(totals, is_smooth), *_in_places(items[first_shared:], is_given)]
        known = dict(zip(reversed(costly), reversed(items), strict=False))
        found = _through(body, [*items[:first_shared], *shared], wanted, later, known)
        by_shared = found[carried + stacked :]
        products.extend(_weight_gradient_in(x.node) for x in by_shared)
        sums = [
            a if later else a + b for a, b, later in zip(totals[carried:], by_shared, products, strict=True)
        ]
        operands = [Tensor(x) for product in filter(None, products) for x in product.inputs]
        return [*found[:carried], *sums], [*found[carried : carried + stacked], *operands]

    lasts = [
        zeros(x.shape, x.dtype) if last is None else last for x, last in zip(carries, gradients, strict=False)
    ]
    starts = [*compress(lasts, is_smooth), *(zeros(x.shape, x.dtype) for x in summed)]
    by_step = [*history, *sequences, *(x for x in gradients[op.carries :] if x is not None), *recalled]
    totals, stacks = scan(back, starts, by_step, reverse=not op.reverse)
    operands = iter(stacks[stacked:])
    sums = [
        reshape(_for_all_steps(product, list(islice(operands, 2))), total.shape) if product else total
        for total, product in zip(totals[carried:], products, strict=True)
    ]
    return _in_places([*totals[:carried], *stacks[:stacked], *sums], wanted)
