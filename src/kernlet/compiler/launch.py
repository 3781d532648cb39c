"""What every schedule is written with: a builder that binds arguments, and views seen as matrices.

The last axis of a tensor is its *columns*, which go across a vector's lanes, and all other axes together are
its *rows*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, cast

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.nodes import INDEX, SCALARS, Index, Memory, Scalar, Type, Value
from kernlet.compiler.program import Launch
from kernlet.compiler.views import Axis, View, merge, peel
from kernlet.graph.core import Node
from kernlet.graph.counting import flops
from kernlet.graph.extents import is_symbolic, typical
from kernlet.graph.movement import Size
from kernlet.graph.reduction import identity

FLOAT_BYTES = 4
USUAL_MULTIPLE = 96  # which most tiles divide, so that none wins by suiting one size

Access: TypeAlias = Literal["read", "write", "shared"]


def divide_up(count: int, size: int) -> int:
    return (count + size - 1) // size


def usual(extent: int) -> int:
    """What to choose a tile for. A free extent that is small today is likely to be larger later."""
    return (
        USUAL_MULTIPLE * divide_up(max(typical(extent), 1), USUAL_MULTIPLE) if is_symbolic(extent) else extent
    )


def layers_of(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.origin for node in nodes if node.origin))


class Columns(NamedTuple):
    """The columns in one vector. Only the last vector of a row has fewer than the kernel's lanes."""

    first: Index
    width: int  # a free one may be anything: the vector has the lanes below it


class LaunchBuilder(KernelBuilder):
    """Builds a kernel together with the arguments of one launch of it."""

    def __init__(self, name: str, lanes: int) -> None:
        super().__init__(name)
        self.lanes = lanes
        self._views: list[View] = []
        self._extents: list[int] = []
        self._free: dict[int, Value] = {}

    def bind(self, view: View, access: Access = "read") -> Memory:
        self._views.append(view)
        return self.add_memory(Memory(SCALARS[view.dtype], access, self.is_aligned(view)))

    def is_aligned(self, view: View) -> bool:
        return False

    def extent(self, count: int) -> Value:
        """A number that the launch supplies, and so is not part of the machine code."""
        self._extents.append(count)
        return self.add_extent()

    def value(self, number: Value | float, type: Type = INDEX) -> Value:
        """A free extent is supplied by the launch."""
        if not is_symbolic(number):
            return super().value(number, type)
        if (count := cast(int, number)) not in self._free:
            self._free[count] = self.extent(count)
        return self._free[count]

    def counted(self, node: Node, first: Index) -> Value:
        """The vector of an Iota that starts there, or a Size."""
        start = self.convert(self.value(node.op.extent if isinstance(node.op, Size) else first), "i32")
        lanes = [self.value(lane, Type("i32")) for lane in range(self.lanes)]
        return self.splat(start, self.lanes) + self.join(lanes)

    def vector(self, number: float, scalar: Scalar = "f32") -> Value:
        return self.value(number, Type(scalar, self.lanes))

    def neutral(self, function: str, node: Node) -> Value:
        """What a reduction by `function` starts from, in the node's dtype."""
        return self.vector(identity(function, node.dtype), SCALARS[node.dtype])

    def _launch(self, units: int, parallel: int, nodes: Sequence[Node]) -> Launch:
        label = "+".join(dict.fromkeys(node.op.name for node in nodes)) or self.kernel.name
        return Launch(
            self.finish(),
            tuple(self._views),
            tuple(self._extents),
            units,
            parallel,
            label,
            layers_of(nodes),
            sum(map(flops, nodes)),
        )


def flat_offset(k: KernelBuilder, position: Index, axes: Sequence[Axis]) -> Value:
    """The offset of an element, from its position in the axes' order. The outermost extent plays no part.

    Each time an outer axis advances, it adds its own stride and takes back a whole run of the next axis.
    """
    offset, count, inner = k.value(0), k.value(position), Axis(1, 0)
    for axis in reversed(axes):
        count //= inner.extent
        offset += count * (axis.stride - inner.extent * inner.stride)
        inner = axis
    return offset


def source_row(position: Value, step: Value, steps: int, between: int) -> Value:
    """The row at one step along an axis, which has `between` rows from one step to the next."""
    return (position // between * steps + step) * between + position % between


@dataclass(frozen=True)
class Matrix:
    """A view that a kernel addresses by row and column."""

    k: LaunchBuilder
    memory: Memory
    row_axes: list[Axis]
    column_stride: int

    @staticmethod
    def bind(
        k: LaunchBuilder, view: View, columns: int, access: Literal["read", "write"] = "read"
    ) -> "Matrix":
        peeled = peel(merge(view.axes), columns)
        assert peeled is not None, f"{view} has no rows of {columns}"
        return Matrix(k, k.bind(view, access), *peeled)

    @property
    def is_dense(self) -> bool:
        """Whether it has several rows, each of them contiguous and its own."""
        return self.column_stride == 1 and bool(self.row_axes) and all(axis.stride for axis in self.row_axes)

    def offset(self, row: Index, column: Index) -> Value:
        return flat_offset(self.k, row, self.row_axes) + column * self.column_stride

    def load(self, row: Index, columns: Columns) -> Value:
        offset = self.offset(row, columns.first)
        return self.k.load(self.memory, offset, self.k.lanes, columns.width, self.column_stride)

    def store(self, row: Index, columns: Columns, value: Value) -> None:
        self.k.store(self.memory, self.offset(row, columns.first), value, columns.width, self.column_stride)
