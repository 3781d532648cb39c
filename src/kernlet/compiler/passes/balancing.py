"""Large products with trained weights take fewer multiplications, by Strassen's way or in pairs."""

from kernlet.compiler.passes.simplification import simplify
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
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.graph.extents import stepping, typical
from kernlet.graph.movement import Reshape, Slice, Transpose
from kernlet.graph.parameters import Weight, weight_of
from kernlet.graph.products import Conv, MatMul

# A product's *size* is depth x columns / (depth + columns): its arithmetic over the values that it moves.
PAIRED_SIZE, STRASSEN_SIZE = 100, 180
# With fewer rows, fetching the weights sets the pace.
PAIRED_ROWS, STRASSEN_ROWS = 40, 96
DEEPEST = 2048  # after which a block of rows in the level 2 cache is too short


def balance_products(graph: Graph, target: Target) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        is_conv = isinstance(node.op, Conv) and node.op.window.size == (1, 1)
        if not (is_conv or (node.op == MatMul() and len(node.inputs[1].shape) == 2)) or node.dtype != FLOAT32:
            return node
        left, weights = node.inputs
        if not (isinstance(weights.op, Weight) and weights.op.variables and node.size):
            return node
        depth, columns = weights.shape[-2:]
        parts, is_paired = _best_way(target, typical(node.size) // columns, depth, columns)
        weights = simplify(reshaped(weights, (depth, columns)))
        if not (parts > 1 or is_paired) or balanced(weights.op.evaluate()) is None:
            return node
        if isinstance(node.op, Conv):
            kept = zip((*node.shape[:3], depth), (1, *node.op.window.strides, 1), strict=True)
            left = simplify(Slice(tuple(stepping(0, *pair) for pair in kept))(left))
        return reshaped(_product(left, weights, parts, is_paired), node.shape)

    return graph.rewrite(rule)


def _best_way(target: Target, rows: int, depth: int, columns: int) -> tuple[int, bool]:
    """Into how many parts each side is cut, and whether steps are paired."""
    size = depth * columns / (depth + columns)
    halves = depth % (2 * target.lanes) == columns % 2 == 0
    parts = 2 if halves and size >= STRASSEN_SIZE and rows >= STRASSEN_ROWS else 1
    if depth % target.lanes or depth > DEEPEST * parts:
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
