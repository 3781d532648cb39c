"""What GPU schedules are written with: workgroups, guarded loads, and teams."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import TypeAlias

from kernlet.compiler.ir.nodes import INDEX, Index, Memory, Scalar, Type, Value, Workgroup
from kernlet.compiler.launch import Columns, LaunchBuilder, divide_up, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.core import Node
from kernlet.graph.extents import is_symbolic

VECTOR = 4  # floats in the widest load
WARP = 32  # threads that run in step
BUSY_THREADS = 512  # on each multiprocessor, to hide the wait for memory
STEP_UNROLL = 4  # loads that a thread has under way at once
RADIX = 4  # partial results that a thread combines between two barriers
SIDE_BY_SIDE = 4  # neighbouring vectors that a workgroup reads: fewer would waste a memory sector

Combine: TypeAlias = Callable[[Value, Value], Value]
Guard: TypeAlias = Value | None  # a condition, or None where it always holds


def lanes_for(columns: int) -> int:
    return VECTOR if columns % VECTOR == 0 else 1


def power_of_two(count: int) -> int:
    """The first that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


def workgroup_size(target: GpuTarget, threads: int, least: int = 1) -> int:
    """A small launch has small workgroups, so that it still spreads over the multiprocessors."""
    return min(target.threads, max(WARP, least, power_of_two(usual(threads) // target.multiprocessors)))


def team_size(target: GpuTarget, items: int, steps: int, most: int) -> int:
    """Items are shared only until the device is busy, and while each member has several steps."""
    wanted = min(divide_up(target.multiprocessors * BUSY_THREADS, usual(items)), usual(steps) // STEP_UNROLL)
    return min(most, power_of_two(wanted))


def all_of(*guards: Guard) -> Guard:
    conditions = [guard for guard in guards if guard is not None]
    return reduce(Value.__and__, conditions) if conditions else None


class GpuBuilder(LaunchBuilder):
    def __init__(self, name: str, threads: int, lanes: int) -> None:
        super().__init__(name, lanes)
        self.threads, self.thread = threads, Value(INDEX, self)
        self._workgroup = self.kernel.workgroup = Workgroup(threads, self.thread, {})

    def is_aligned(self, view: View) -> bool:
        *outer, (extent, stride) = merge(view.axes) or [Axis(1, 0)]
        sizes = (extent, view.offset, view.step_stride, *(stride for _, stride in outer))
        return stride == 1 and all(size % VECTOR == 0 for size in sizes)

    def launch(self, units: int, nodes: Sequence[Node] = ()) -> Launch:
        return self._launch(units, True, nodes)

    def local(self, scalar: Scalar, length: int) -> Memory:
        memory = Memory(scalar, "shared", is_aligned=True)
        self._workgroup.memories[memory] = length
        return memory

    def barrier(self) -> None:
        self.perform("barrier")

    def guarded(self, guard: Guard) -> AbstractContextManager[None]:
        return nullcontext() if guard is None else self.when(guard)

    def either(self, guard: Guard, load: Callable[[], Value], otherwise: Value) -> Value:
        """Unlike a select, this touches no memory where the guard fails, and does not wait for the load."""
        if guard is None:
            return load()
        result = self.variable(otherwise)
        with self.when(guard):
            self.assign(result, load())
        return self.read(result)

    def cell(self, item: Value, columns: int) -> tuple[Value, Columns]:
        """The row and the columns of one of a matrix's vectors."""
        vectors = columns // self.lanes
        return item // vectors, Columns(item % vectors * self.lanes, self.lanes)


class Teams:
    """A workgroup as teams of `size` threads. Spare teams repeat the last item, to come to every barrier.

    Neighbouring threads should read neighbouring addresses. So they are members of one team where an item's
    steps lie side by side in memory, and otherwise have the same place in neighbouring teams.
    """

    def __init__(self, k: GpuBuilder, items: int, size: int = 1, steps_adjoin: bool = False) -> None:
        self.k, self.size = k, size
        count = k.threads // size
        self.units = divide_up(items, count)
        self._spacing = 1 if steps_adjoin else count  # of the members' threads
        if size == 1:
            team, self.member = k.thread, k.value(0)
        elif steps_adjoin:
            team, self.member = k.thread // size, k.thread % size
        else:
            team, self.member = k.thread % count, k.thread // count
        item, total = k.unit * count + team, k.extent(items)
        self.is_real, self.item = item < total, k.minimum(item, total - 1)
        self._boards: dict[Type, Memory] = {}

    def leader(self) -> AbstractContextManager[None]:
        """Where an item's result is stored, by one thread."""
        return self.k.guarded(all_of(self.is_real, self.member < 1 if self.size > 1 else None))

    def steps(self, count: int) -> Iterator[tuple[Value, Guard]]:
        """This member's share of that many steps: every `size`-th."""
        if is_symbolic(count):
            with self.k.loop(divide_up(count, self.size)) as turn:
                yield (step := turn * self.size + self.member), step < count
            return
        stride = self.size * STEP_UNROLL
        if whole := count // stride:
            with self.k.loop(whole) as turn:
                for offset in range(0, stride, self.size):
                    yield turn * stride + self.member + offset, None
        yield from self.unrolled_steps(count, whole * stride)

    def unrolled_steps(self, count: int, first: int = 0) -> Iterator[tuple[Value, Guard]]:
        for start in range(first, count, self.size):
            yield self.member + start, self.member + start < count if start + self.size > count else None

    def total(self, combine: Combine, value: Value) -> Value:
        """The members' values combined in a fixed order, for each of them."""
        if self.size == 1:
            return value
        k, board, left = self.k, self._post(value), self.size
        while left > 1:
            left, parts = max(1, left // RADIX), min(RADIX, left)
            with k.when(self.member < left):
                values = (self._read(board, value, part * left) for part in range(parts))
                k.store(board, k.thread * value.type.lanes, reduce(combine, values))
            k.barrier()
        result = self._read(board, value, 0 - self.member)
        k.barrier()  # before the board is used again
        return result

    def total_before(self, combine: Combine, value: Value, neutral: Value) -> Value:
        """The values of the members before this one, combined."""
        k, board = self.k, self._post(value)
        result = k.variable(neutral)
        with k.loop(self.size - 1) as other, k.when(other < self.member):
            k.assign(result, combine(k.read(result), self._read(board, value, other - self.member)))
        return k.read(result)

    def _post(self, value: Value) -> Memory:
        k, (scalar, lanes) = self.k, value.type
        if value.type not in self._boards:
            self._boards[value.type] = k.local(scalar, k.threads * lanes)
        k.store(self._boards[value.type], k.thread * lanes, value)
        k.barrier()
        return self._boards[value.type]

    def _read(self, board: Memory, like: Value, distance: Index) -> Value:
        """What the member that far after this one has posted."""
        lanes = like.type.lanes
        return self.k.load(board, (self.k.thread + distance * self._spacing) * lanes, lanes)


def teams_for(
    name: str, target: GpuTarget, items: int, lanes: int, size: int = 1, adjoin: bool = False
) -> Teams:
    """A new kernel, whose items each have a team of that size."""
    least = size if adjoin else size * SIDE_BY_SIDE
    return Teams(GpuBuilder(name, workgroup_size(target, items * size, least), lanes), items, size, adjoin)
