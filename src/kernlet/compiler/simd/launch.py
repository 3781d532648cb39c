"""What SIMD schedules are written with: units of work, and loops over the vectors of a row."""

from collections.abc import Iterator, Sequence

from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.functions import COSTLY
from kernlet.compiler.ir.nodes import Index, Memory, Type, Value
from kernlet.compiler.launch import FLOAT_BYTES, Access, Columns, LaunchBuilder, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.target import Target
from kernlet.compiler.views import Buffer, View
from kernlet.graph.core import FLOAT32, Array, Node, Shape
from kernlet.graph.extents import is_symbolic, least, most

# Work is counted in vector operations, of which a core does about 5,000 in a microsecond.
PARALLEL_WORK = 8_000  # below this, handing work to another core costs more than it saves
UNIT_WORK = 25_000  # makes the cost of claiming a unit negligible
FEWEST_UNITS = 8  # lets threads even out


def work_per_vector(group: Group) -> int:
    """Roughly, in vector operations. Memory makes even a copy cost several."""
    return 6 + sum(16 if node.op.name in COSTLY else 1 for node in group.nodes)


def items_per_unit(items: int, work: int) -> int:
    """How many of a launch's equal items one unit should take."""
    units = most(1, FEWEST_UNITS * least(work // PARALLEL_WORK, 1), work // UNIT_WORK)
    return most(divide_up(items, units), 1)


def is_parallel(units: int, work: int) -> int:
    return most(least(units - 1, work // PARALLEL_WORK, 1), 0)


class SimdBuilder(LaunchBuilder):
    def __init__(self, name: str, target: Target) -> None:
        super().__init__(name, target.lanes)
        self.target = target
        self._in_scratch: dict[Buffer | Memory, Index] = {}  # where each starts there

    def in_scratch(self, shape: Shape, first_row: Index = 0) -> View:
        """Floats that only this unit sees. Their rows are numbered from `first_row`."""
        view = View.allocate(shape, FLOAT32)
        start = self.reserve_scratch(divide_up(view.size, self.lanes) * self.lanes)
        self._in_scratch[view.buffer] = start - first_row * shape[-1]
        return view

    def is_in_scratch(self, view: View) -> bool:
        return view.buffer in self._in_scratch

    def bind(self, view: View, access: Access = "read") -> Memory:
        if not self.is_in_scratch(view):
            return super().bind(view, access)
        self._in_scratch[memory := Memory("f32", "write")] = self._in_scratch[view.buffer] + view.offset
        return memory

    def locate(self, memory: Memory, index: Index) -> tuple[Memory, Value]:
        if memory in self._in_scratch:
            memory, index = self.kernel.scratch, index + self._in_scratch[memory]
        return super().locate(memory, index)

    def launch(self, units: int, work: int, nodes: Sequence[Node] = ()) -> Launch:
        return self._launch(units, is_parallel(units, work), nodes)

    def fail_if(self, condition: Value, error: View) -> None:
        """Sets the error word, so that the run is repeated with the general code."""
        with self.when(condition):
            self.store(self.bind(error, "shared"), 0, self.value(1, Type("i32")))

    def prefetch_run(self, memory: Memory, start: Value, floats: int) -> None:
        for offset in range(0, floats, self.target.line_bytes // FLOAT_BYTES):
            self.prefetch(memory, start + offset)

    def share(self, part: Index, size: Index, total: Index) -> tuple[Value, Value]:
        """The start and stop of one of the parts into which `total` items are cut."""
        start = self.value(part * size)
        return start, self.minimum(start + size, total)

    def unit_items(self, items: int, work: int) -> tuple[int, Value, Value]:
        """Cut equal items into units: how many units there are, and this one's start and stop."""
        size = items_per_unit(items, work)
        return divide_up(items, size), *self.share(self.unit, self.extent(size), self.extent(items))

    def vectors(self, columns: int, first: Index = 0, group: int = 1) -> Iterator[list[Columns]]:
        """Loop over that many columns, `group` vectors at a time. The body is built again for a remainder."""
        whole, remainder = divmod(columns, group * self.lanes)
        if whole:
            with self.loop(whole) as position:
                yield self._split(first + position * (group * self.lanes), group * self.lanes)
        if is_symbolic(remainder):
            with self.when(self.value(remainder) > 0):
                yield self._split(first + (columns - remainder), remainder, group * self.lanes)
        elif remainder:
            yield self._split(first + (columns - remainder), remainder)

    def panel_vectors(self, panel: Value, width: int, columns: int) -> Iterator[list[Columns]]:
        """The columns in a panel. Where the last panel is narrower, the body is built again for it."""
        whole, remainder = divmod(columns, width)
        if whole and remainder:
            with self.when(panel < whole):
                yield self._split(panel * width, width)
            with self.when(panel >= whole):
                yield self._split(panel * width, remainder, width)
        else:
            yield self._split(panel * width, remainder or width)

    def combined(self, weights: Array, values: Sequence[Value]) -> Value:
        """Their weighted sum, with no multiplication by 0 or ±1."""
        terms = [(weight, x) for weight, x in zip(weights.tolist(), values, strict=True) if weight]
        (weight, total), *others = sorted(terms, key=lambda term: term[0] != 1)
        total = total if weight == 1 else total * weight
        for weight, x in others:
            if weight == -1:
                total = total - x
            else:
                total = total + x if weight == 1 else self.multiply_add(x, weight, total)
        return total

    def lane_sums(self, vectors: Sequence[Value]) -> Value:
        """Lane n has the sum of vector n. Each round halves the vectors, and the terms in each."""
        for bit in (1 << place for place in range(self.lanes.bit_length() - 1)):
            own = [lane + self.lanes * bool(lane & bit) for lane in range(self.lanes)]
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [self.shuffle(*x, own) + self.shuffle(*x, [lane ^ bit for lane in own]) for x in pairs]
        return vectors[0]

    def filled(self, value: Value, columns: Columns, other: Value) -> Value:
        """With `other` in the lanes that have no column."""
        if is_symbolic(columns.width):
            lanes = self.join([self.value(lane, Type("i32")) for lane in range(self.lanes)])
            limit = self.splat(self.convert(self.value(columns.width), "i32"), self.lanes)
            return self.select(lanes < limit, value, other)
        picks = [lane + self.lanes * (lane >= columns.width) for lane in range(self.lanes)]
        return value if columns.width == self.lanes else self.shuffle(value, other, picks)

    def _split(self, first: Index, count: int, room: int = 0) -> list[Columns]:
        """A free count is below `room`, and its vectors' widths are left to be cut to the lanes."""
        if is_symbolic(count):
            return [Columns(first + start, count - start) for start in range(0, room, self.lanes)]
        return [
            Columns(first + start, min(self.lanes, count - start)) for start in range(0, count, self.lanes)
        ]
