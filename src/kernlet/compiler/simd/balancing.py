"""The schedules before and after balanced products."""

import operator
from collections.abc import Mapping
from functools import reduce

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.floats import EXPONENT_BITS
from kernlet.compiler.ir.nodes import Value, Variable
from kernlet.compiler.launch import Columns, Matrix
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder, work_per_vector
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.balanced import CORRECTION, ROW_TRAILER, SCALE, SCHEMES, STRASSEN, BalanceRows
from kernlet.graph.core import Node

SUMS = 4  # partial ones, so that one addition need not wait for the last
# A row's sum of squares must be 0, or between these. An infinity would cancel to NaN.
LEAST_SQUARES, MOST_SQUARES = 2.0**-100, 2.0**100


def balance_rows(target: Target, node: Node, x: View, factors: View, output: View, error: View) -> Launch:
    """It sets the error word where a row cannot be balanced."""
    assert isinstance(node.op, BalanceRows)
    k, scheme = SimdBuilder("balance", target), SCHEMES[node.op.parts]
    (rows, depth), (count, groups, width) = x.shape, output.shape
    source, scaling = (Matrix.bind(k, view, depth) for view in (x, factors))
    result = Matrix.bind(k, output, width, "write")
    work, steps = (x.size + output.size) * 4 // k.lanes, width - ROW_TRAILER
    plane, last_row, neighbours = k.extent(groups), k.extent(rows - 1), [lane ^ 1 for lane in range(k.lanes)]

    def read(row: Value, vector: Columns, part: int = 0) -> Value:
        columns = Columns(vector.first + part * steps, vector.width)
        return source.load(row, columns) * scaling.load(0, columns)

    def total(sums: list[Variable]) -> Value:
        return k.across_lanes(operator.add, reduce(operator.add, map(k.read, sums)))

    def write_trailer(product: int, place: int, value: Value) -> None:
        k.store(result.memory, result.offset(plane * product + group, steps + place), k.extract(value, 0))

    units, start, stop = k.unit_items(groups, work)
    with k.loop(stop, start=start) as group:
        inverses = {}
        for part in range(scheme.parts):
            row = k.minimum(group * scheme.parts + part, last_row)
            squares = [k.variable(k.vector(0)) for _ in range(SUMS)]
            for vectors in k.vectors(depth, group=SUMS):
                for vector, partial in zip(vectors, squares, strict=False):
                    k.assign(partial, k.multiply_add(value := read(row, vector), value, k.read(partial)))
            scale, inverses[row] = _scale(k, total(squares), depth, error, is_mixed=scheme.parts > 1)
            write_trailer(part, SCALE, scale)
            with k.when(k.extract(k.binary("equal", scale, 0.0), 0)):  # zeros, or squares that underflowed
                for (vector,) in k.vectors(depth):
                    k.fail_if(k.any(k.binary("not_equal", source.load(row, vector), 0.0)), error)

        pairs = [[k.variable(k.vector(0)) for _ in range(max(SUMS // count, 1))] for _ in range(count)]
        for vectors in k.vectors(steps, group=len(pairs[0])):
            for place, vector in enumerate(vectors):
                blocks = [
                    read(row, vector, n) * x for row, x in inverses.items() for n in range(scheme.parts)
                ]
                for product, sums in enumerate(pairs):
                    result.store(
                        plane * product + group, vector, value := k.combined(scheme.left[product], blocks)
                    )
                    swapped = k.shuffle(value, value, neighbours)
                    k.assign(sums[place], k.multiply_add(value, swapped, k.read(sums[place])))
        for product, sums in enumerate(pairs):
            write_trailer(product, CORRECTION, total(sums) * -0.5)
    return k.launch(units, work, [node])


def _scale(k: SimdBuilder, squares: Value, depth: int, error: View, is_mixed: bool) -> tuple[Value, Value]:
    """A row's scale and its inverse. The scale of zeros is 0, so that they give zeros."""
    is_extreme = (squares > MOST_SQUARES) | ((squares > 0.0) & (squares < LEAST_SQUARES))
    if is_mixed:  # a NaN would spread to the other row
        is_extreme |= k.binary("not_equal", squares, squares)
    k.fail_if(k.extract(is_extreme, 0), error)
    # Halving a float's bits takes its root, and clearing the mantissa leaves a power of 2.
    bits = ((k.bitcast(squares * (2 / depth), "i32") >> 1) + (127 << 22)) & EXPONENT_BITS
    return k.select(squares > 0.0, k.bitcast(bits, "f32"), squares), k.bitcast((254 << 23) - bits, "f32")


def from_products(target: Target, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    k = SimdBuilder("from_products", target)
    epilogue = Epilogue(k, group, views)
    (products,) = epilogue.anchor.inputs
    count, pairs, half = products.shape
    source, result = Matrix.bind(k, views[products], half), Matrix.bind(k, output, 2 * half, "write")
    work = (products.size * 4 + output.size * work_per_vector(group)) // k.lanes
    plane, last_row = k.extent(pairs), k.extent(epilogue.rows - 1)

    units, start, stop = k.unit_items(pairs, work)
    with k.loop(stop, start=start) as pair:
        for (vector,) in k.vectors(half):
            values = [source.load(plane * product + pair, vector) for product in range(count)]
            blocks = [
                (
                    k.minimum(pair * 2 + block // 2, last_row),
                    Columns(vector.first + block % 2 * half, vector.width),
                    k.combined(signs, values),
                )
                for block, signs in enumerate(STRASSEN.result)
            ]
            for finished in epilogue.apply_all(blocks):
                result.store(*finished)
    return k.launch(units, work, group.members())
