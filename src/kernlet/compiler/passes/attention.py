"""Finds attention: a softmax between two products, with whatever scales and masks lie around it."""

from collections.abc import Sequence

from kernlet.compiler.passes.simplification import simplify, simplify_nodes
from kernlet.graph.attention import Attend
from kernlet.graph.building import reshaped
from kernlet.graph.core import BOOL, FLOAT32, Graph, Input, Node, constant_value
from kernlet.graph.elementwise import Apply, Elementwise, Where
from kernlet.graph.extents import is_same, is_same_shape, is_symbolic
from kernlet.graph.movement import Reshape, Transpose
from kernlet.graph.nested import Composite, expand_composites
from kernlet.graph.products import MatMul

FEWEST_TOKENS = 8  # queries go across a vector's lanes
MOST_FEATURES = 128  # of a head. With more, two products on packed panels are quicker
LONGEST_CHAIN = 8

Link = tuple[Node, int]  # a node, and the place among its inputs at which the scores enter


def claim_attention(graph: Graph) -> Graph:
    if not any(_is_softmax(node) for node in graph.all_nodes()):
        return graph
    graph = simplify_nodes(expand_composites(graph, lambda op: op.op != "softmax"))
    rebuilt = {node: node for node in graph.inputs}
    claimed: set[Node] = set()

    def rule(node: Node, original: Node) -> Node:
        if original.op == MatMul() and (found := _match(graph, original)):
            claimed.add(node := _attend(*found, node.inputs[1], rebuilt))
        elif (
            isinstance(node.op, Transpose)
            and node.inputs[0] in claimed
            and graph.sole_user(original.inputs[0])
        ):
            node = _reordered(node)
        rebuilt[original] = node
        return node

    return graph.rewrite(rule)


def _is_softmax(node: Node) -> bool:
    if not isinstance(node.op, Composite) or node.op.op != "softmax" or len(node.shape) < 3:
        return False
    return node.op.attributes["axis"] in (-1, len(node.shape) - 1)


def _match(graph: Graph, mix: Node) -> tuple[list[Link], list[Link]] | None:
    """The nodes from the first product to the softmax, and those from there to the second."""
    shares, values = mix.inputs
    if mix.dtype != FLOAT32 or len(values.shape) < 3 or any(map(_is_short, shares.shape[-2:])):
        return None
    after: list[Link] = []
    while graph.sole_user(shares) and not _is_softmax(shares) and len(after) < LONGEST_CHAIN:
        if (place := _weighed_at(shares)) is None:
            return None
        after.insert(0, (shares, place))
        shares = shares.inputs[place]
    if not (graph.sole_user(shares) and _is_softmax(shares)):
        return None
    before = _from_product(graph, shares.inputs[0], LONGEST_CHAIN, is_moved=False)
    features = (before[0][0].inputs[0].shape[-1], values.shape[-1]) if before else ()
    fits = before and not is_symbolic(*features) and 0 < min(features) <= max(features) <= MOST_FEATURES
    return (before, after) if before and fits else None


def _is_short(tokens: int) -> bool:
    return not is_symbolic(tokens) and tokens < FEWEST_TOKENS


def _weighed_at(node: Node) -> int | None:
    """Dividing by the total may come after these."""
    if node.op == Apply("multiply"):
        return next(
            (place for place, x in enumerate(node.inputs) if _is_softmax(x) and x.size == node.size), None
        )
    is_zeroing = (
        isinstance(node.op, Where) and (zero := constant_value(node.inputs[2])) is not None and not zero.any()
    )
    return 1 if is_zeroing and is_same_shape(node.inputs[1].shape, node.shape) else None


def _from_product(graph: Graph, node: Node, room: int, is_moved: bool) -> list[Link] | None:
    """Before a node that moves the scores, only single numbers may join them."""
    if not room or not graph.sole_user(node) or node.dtype != FLOAT32:
        return None
    if node.op == MatMul():
        return [(node, 0)] if len(node.inputs[1].shape) > 2 else None
    moves = _swaps_tokens(node) or (
        isinstance(node.op, Reshape) and is_same_shape(node.shape[-2:], node.inputs[0].shape[-2:])
    )
    for place, x in enumerate(node.inputs) if moves or isinstance(node.op, Elementwise) else ():
        others = [*node.inputs[:place], *node.inputs[place + 1 :]]
        fits = all(
            y is not x and y.dtype in (FLOAT32, BOOL) and (is_same(y.size, 1) or not is_moved) for y in others
        )
        if (
            fits
            and is_same(x.size, node.size)
            and (chain := _from_product(graph, x, room - 1, is_moved or moves))
        ):
            return [*chain, (node, place)]
    return None


def _swaps_tokens(node: Node) -> bool:
    return node.op == _swap(len(node.shape)) if len(node.shape) > 1 else False


def _swap(rank: int) -> Transpose:
    return Transpose((*range(rank - 2), rank - 1, rank - 2))


def _attend(before: list[Link], after: list[Link], values: Node, rebuilt: dict[Node, Node]) -> Node:
    (product, _), *steps = before
    *batch, count, length = before[-1][0].shape
    left, right = map(rebuilt.__getitem__, product.inputs)
    pair = left, simplify(_swap(len(right.shape))(right))
    swaps = sum(_swaps_tokens(node) for node, _ in steps)
    queries, keys = (reshaped(x, (*batch, *x.shape[-2:])) for x in pair[:: (-1) ** swaps])

    steps = [link for link in steps if isinstance(link[0].op, Elementwise)]
    read = dict.fromkeys(
        x for node, place in (*steps, *after) for at, x in enumerate(node.inputs) if at != place
    )
    operands = [_by_key(rebuilt[x], len(queries.shape)) for x in read]
    given = {x: Input(y.shape, y.dtype)() for x, y in zip(read, operands, strict=True)}

    def body(links: Sequence[Link]) -> Graph:
        x = start = Input((*batch, length, count), FLOAT32)()
        for node, place in links:
            x = node.op(*(x if at == place else given[y] for at, y in enumerate(node.inputs)))
        return Graph((start, *given.values()), (x,))

    return Attend(body(steps), body(after), tuple(range(len(queries.shape))))(
        queries, keys, values, *operands
    )


def _by_key(operand: Node, rank: int) -> Node:
    if is_same(operand.size, 1):
        return simplify(Reshape(())(operand))
    return simplify(
        _swap(rank)(simplify(Reshape((1,) * (rank - len(operand.shape)) + operand.shape)(operand)))
    )


def _reordered(transpose: Node) -> Node:
    """The heads are then written side by side, where the next product wants them."""
    (attend,) = transpose.inputs
    assert isinstance(attend.op, Attend) and isinstance(transpose.op, Transpose)
    return Attend(attend.op.score, attend.op.weigh, transpose.op.axes)(*attend.inputs)
