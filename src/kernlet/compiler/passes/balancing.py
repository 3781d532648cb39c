"""Large dense layers with trained weights take fewer multiplications, by Strassen's way or in pairs."""

from kernlet.compiler.passes.linear import is_layer
from kernlet.compiler.target import Target
from kernlet.graph.balanced import (
    SCALE,
    BalanceRows,
    BalanceWeights,
    FromProducts,
    PairedMatMul,
    Scales,
    balanced,
)
from kernlet.graph.building import call, part, reshaped
from kernlet.graph.core import Graph, Node
from kernlet.graph.extents import stepping, typical
from kernlet.graph.movement import Reshape, Transpose
from kernlet.graph.parameters import Weight, weight_of
from kernlet.graph.products import MatMul

# A product's *size* is depth x columns / (depth + columns): its arithmetic over the values that it moves.
PAIRED_SIZE, STRASSEN_SIZE = 100, 180
# With fewer rows, fetching the weights sets the pace.
PAIRED_ROWS, STRASSEN_ROWS = 40, 96
DEEPEST = 2048  # after which a block of rows in the level 2 cache is too short


def balance_products(graph: Graph, target: Target) -> Graph:
    """Not 1x1 convs. Networks of those gained 3% at best, and started later."""

    def rule(node: Node, original: Node) -> Node:
        if not (node.op == MatMul() and is_layer(node) and node.size):
            return node
        left, weights = node.inputs
        if not (isinstance(weights.op, Weight) and weights.op.variables):
            return node
        depth, columns = weights.shape
        parts, is_paired = _best_way(target, typical(node.size) // columns, depth, columns)
        if not (parts > 1 or is_paired) or balanced(weights.op.evaluate()) is None:
            return node
        return reshaped(_product(left, weights, parts, is_paired), node.shape)

    return graph.rewrite(rule)


def _best_way(target: Target, rows: int, depth: int, columns: int) -> tuple[int, bool]:
    """Into how many parts each side is cut, and whether steps are paired."""
    size = depth * columns / (depth + columns)
    halves = depth % 4 == columns % 2 == 0
    parts = 2 if halves and size >= STRASSEN_SIZE and rows >= STRASSEN_ROWS else 1
    if depth % 2 or depth > DEEPEST * parts:
        return 1, False
    return parts, target.spare_adders and size >= PAIRED_SIZE and rows >= PAIRED_ROWS


def _product(x: Node, weights: Node, parts: int, is_paired: bool) -> Node:
    depth, columns = weights.shape
    rows, scales, steps = x.size // depth, weight_of(Scales()(weights))(), depth // parts
    left = BalanceRows(parts)(reshaped(x, (rows, depth)), part(scales, 0, range(depth)))
    right = weight_of(BalanceWeights(parts)(weights))()
    if is_paired:
        products = PairedMatMul()(left, right)
    else:
        products = MatMul()(part(left, 2, range(steps)), part(right, 1, range(steps)))
    total = FromProducts(rows)(products) if parts > 1 else Reshape((rows, columns))(products)

    trailers = part(part(left, 0, range(parts)), 2, range(steps + SCALE, steps + SCALE + 1))
    by_row = part(Reshape((trailers.size, 1))(Transpose((1, 0, 2))(trailers)), 0, stepping(0, rows))
    return call("multiply", call("multiply", total, by_row), part(scales, 0, range(depth, depth + columns)))
