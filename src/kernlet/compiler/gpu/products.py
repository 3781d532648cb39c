"""Matmul, matrix-vector and conv. A conv is the product of its image's patches, which are never unfolded.

Weights are read as they are stored, so nothing is packed.
"""

import math
from collections.abc import Callable, Iterator, Mapping

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.gpu.launch import VECTOR, GpuBuilder, lanes_for
from kernlet.compiler.gpu.operands import Factor, Patches, Strided
from kernlet.compiler.gpu.reductions import Fold
from kernlet.compiler.gpu.tiles import Tile, choose_tile, pitch
from kernlet.compiler.ir.nodes import Index, Type, Value
from kernlet.compiler.launch import Columns, Matrix, divide_up, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import View
from kernlet.graph.core import FLOAT32, Node
from kernlet.graph.extents import typical
from kernlet.graph.products import Conv

FEWEST_TILED = 4  # rows and columns; with fewer, a tile would have nothing to use twice


class _Product:
    def __init__(self, target: GpuTarget, group: Group, views: Mapping[Node, View]) -> None:
        assert group.anchor is not None
        self.target, self.group, self.views, self.anchor = target, group, views, group.anchor
        self.weights = views[self.anchor.inputs[1]]
        *outer, self.columns = self.weights.shape
        self.batches = 1 if isinstance(self.anchor.op, Conv) else math.prod(outer[:-1])
        self.rows = math.prod(self.anchor.shape[:-1]) // self.batches
        self.depth = math.prod(outer) // self.batches

    def factors(self, k: GpuBuilder) -> tuple[Factor, Factor]:
        """The rows of each run through the whole batch."""
        op, left = self.anchor.op, self.views[(self.group.padding or self.anchor).inputs[0]]
        right = Strided(k, self.weights, len(self.weights.shape) - 1)
        if not isinstance(op, Conv):
            return Strided(k, left, len(left.shape) - 1), right
        if self.group.padding:
            return Patches(k, self.group, left, op.window), right
        return Strided(k, left.patches(op.window), 3), right


def matrix_product(target: GpuTarget, group: Group, views: Mapping[Node, View], output: View) -> list[Launch]:
    product = _Product(target, group, views)
    rows, depth, columns = map(usual, (product.rows, product.depth, product.columns))
    if min(rows, columns) < FEWEST_TILED or depth == 0:
        return [_matrix_vector(product, output)]
    tile = choose_tile(target, typical(product.batches), rows, depth, columns)
    if tile.splits == 1:
        return [_tiled(product, tile, output)]

    # So few workgroups would leave the device idle. More share the depth, and a second kernel adds up.
    rows = product.batches * product.rows
    parts = View.allocate((tile.splits * rows, product.columns), FLOAT32)
    fold = Fold("sum_parts", target, group, tile.splits)
    source = Matrix.bind(fold.k, parts, product.columns)
    first = fold.k.extent(rows)
    total = fold.launch(
        "add", lambda part: source.load(part * first + fold.row, fold.columns), views, output, group.nodes
    )
    return [_tiled(product, tile, parts), total]


def _matrix_vector(product: _Product, output: View) -> Launch:
    """Each weight is read once, so this is bound by memory, not arithmetic."""
    is_transposed = product.weights.strides[-2] == 1
    fold = Fold("matrix_vector", product.target, product.group, product.depth, steps_adjoin=is_transposed)
    k, (left, right) = fold.k, product.factors(fold.k)
    first = fold.row // product.rows * product.depth if product.batches != 1 else 0

    def term(step: Value) -> Value:
        weights = right.load(first + step, fold.columns.first, k.lanes)
        return k.splat(left.load(fold.row, step, 1), k.lanes) * weights

    return fold.launch("add", term, product.views, output, product.group.members())


class _Stage:
    """A block of one factor on its way from global memory, through registers, to local memory."""

    def __init__(self, k: GpuBuilder, factor: Factor, height: int, width: int, copies: int) -> None:
        self.k, self.factor, self.pitch = k, factor, pitch(width)
        self.floats = height * self.pitch
        self.memory = k.local("f32", copies * self.floats)
        # This thread's vectors, by row and column. Neighbouring threads read neighbouring addresses.
        run = height if factor.runs_down else width // VECTOR
        starts = range(0, height * width // VECTOR, k.threads)
        places = [(k.thread // run + start // run, k.thread % run) for start in starts]
        self.places = [
            (minor, major * VECTOR) if factor.runs_down else (major, minor * VECTOR)
            for major, minor in places
        ]
        self.held = [k.variable(k.value(0, Type("f32", VECTOR))) for _ in places]

    def fetch(self, load: Callable[[Value, Value, int], Value]) -> None:
        for (row, column), held in zip(self.places, self.held, strict=True):
            if self.factor.has_vectors:
                self.k.assign(held, load(row, column, VECTOR))
            else:
                self.k.assign(held, self.k.join([load(row, column + lane, 1) for lane in range(VECTOR)]))

    def publish(self, copy: Index) -> None:
        for (row, column), held in zip(self.places, self.held, strict=True):
            self.k.store(self.memory, self._offset(copy, row, column), self.k.read(held))

    def load(self, copy: Index, row: Index, column: Index) -> Value:
        return self.k.load(self.memory, self._offset(copy, row, column), VECTOR)

    def _offset(self, copy: Index, row: Index, column: Index) -> Index:
        return copy * self.floats + row * self.pitch + column


def _tiled(product: _Product, tile: Tile, output: View) -> Launch:
    """While a workgroup multiplies one block of each factor, the next two are on their way."""
    k = GpuBuilder("product", tile.threads, lanes_for(product.columns))
    depth, columns, rows = product.depth, product.columns, k.extent(product.rows)
    across, down = divide_up(columns, tile.columns), divide_up(product.rows, tile.rows)
    blocks, turns = k.extent(down), divide_up(depth, tile.depth * tile.splits)
    first_column, block = k.unit % across * tile.columns, k.unit // across
    part, block = (block % tile.splits, block // tile.splits) if tile.splits > 1 else (0, block)
    batch, block = (block // blocks, block % blocks) if product.batches != 1 else (0, block)
    first_row, first_step = block * tile.rows, k.value(part * (turns * tile.depth))
    last_step = k.minimum(first_step + turns * tile.depth, depth)

    # With room for two copies, one is written while the other is read, which saves a barrier.
    copies = 2 if turns != 1 and 2 * tile.local_bytes <= product.target.local_bytes else 1
    left, right = product.factors(k)
    lefts = _Stage(k, left, tile.rows, tile.depth, copies)
    rights = _Stage(k, right, tile.depth, tile.columns, copies)

    def fetch(step: Value) -> None:
        """Sums past the last row or column are never stored. Past the depth, both factors are zero."""

        def from_left(row: Value, term: Value, lanes: int) -> Value:
            row = batch * rows + k.minimum(first_row + row, rows - 1)
            return left.load(row, step + term, lanes, step + term < last_step)

        def from_right(term: Value, column: Value, lanes: int) -> Value:
            column = k.minimum(first_column + column, columns - lanes)
            return right.load(batch * depth + step + term, column, lanes, step + term < last_step)

        lefts.fetch(from_left)
        rights.fetch(from_right)

    own_rows, own_columns = _own_cells(k, tile)
    sums = [[k.variable(k.value(0, Type("f32", VECTOR))) for _ in own_columns] for _ in own_rows]
    fetch(first_step)
    with k.loop(turns) as turn:
        copy = turn % 2 if copies == 2 else 0
        lefts.publish(copy)
        rights.publish(copy)
        if turns != 1:  # before the barrier, which keeps a compiler from putting the loads off
            fetch(first_step + (turn + 1) * tile.depth)
        k.barrier()
        for term in range(0, tile.depth, VECTOR):
            weights = [
                [rights.load(copy, term + lane, column) for column in own_columns] for lane in range(VECTOR)
            ]
            for row, row_sums in zip(own_rows, sums, strict=True):
                values = lefts.load(copy, row, term)
                for lane in range(VECTOR):
                    value = k.splat(k.extract(values, lane), VECTOR)
                    for total, weight in zip(row_sums, weights[lane], strict=True):
                        k.assign(total, k.multiply_add(value, weight, k.read(total)))
        if copies == 1 and turns != 1:
            k.barrier()

    epilogue = Epilogue(k, product.group, product.views) if tile.splits == 1 else None
    result = Matrix.bind(k, output, columns, "write")
    for row, row_sums in zip(own_rows, sums, strict=True):
        with k.when(first_row + row < rows):
            position = (part * product.batches + batch) * rows + first_row + row
            for column, total in zip(own_columns, row_sums, strict=True):
                for vector, value in _vectors(k, first_column + column, k.read(total)):
                    with k.guarded(k.value(vector.first) < columns if columns % tile.columns else None):
                        result.store(
                            position, vector, epilogue.apply(position, vector, value) if epilogue else value
                        )
    nodes = product.group.members() if epilogue else [product.anchor]
    return k.launch(across * down * product.batches * tile.splits, nodes)


def _own_cells(k: GpuBuilder, tile: Tile) -> tuple[list[Value], list[Value]]:
    """A thread's rows, and the first columns of its vectors. They interleave with the other threads'.

    Each four threads form a square, so that every load from local memory is shared by two neighbours.
    """
    pair = k.thread // 2
    y, x = pair // tile.threads_across * 2 + k.thread % 2, pair % tile.threads_across
    rows = [y + start for start in range(0, tile.rows, tile.threads_down)]
    return rows, [x * VECTOR + start for start in range(0, tile.columns, tile.threads_across * VECTOR)]


def _vectors(k: GpuBuilder, column: Value, sums: Value) -> Iterator[tuple[Columns, Value]]:
    """Four sums, as the kernel's own vectors."""
    if k.lanes == VECTOR:
        yield Columns(column, VECTOR), sums
    else:
        yield from ((Columns(column + lane, 1), k.extract(sums, lane)) for lane in range(VECTOR))
