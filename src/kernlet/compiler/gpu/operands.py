"""How products and windows find their operands. Padding is not stored: loads outside an image are skipped."""

from typing import Protocol

from kernlet.compiler.fusion import Group
from kernlet.compiler.gpu.launch import VECTOR, GpuBuilder, Guard, all_of
from kernlet.compiler.ir.nodes import Index, Type, Value
from kernlet.compiler.launch import flat_offset
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.extents import lowest
from kernlet.graph.movement import Pad
from kernlet.graph.products import Window


class Factor(Protocol):
    """One side of a product, as a matrix."""

    has_vectors: bool  # whether four neighbours in a row are always a constant stride apart
    runs_down: bool  # whether it is the columns, and not the rows, that are contiguous

    def load(self, row: Index, column: Index, lanes: int, wanted: Guard = None) -> Value:
        """Zeros, where they are not wanted."""


class Strided:
    """A view whose first `row_rank` axes are the rows."""

    def __init__(self, k: GpuBuilder, view: View, row_rank: int) -> None:
        self.k, self.memory = k, k.bind(view)
        self.row_axes = merge(view.axes[:row_rank]) or [Axis(1, 0)]
        self.column_axes = merge(view.axes[row_rank:]) or [Axis(1, 0)]
        self.has_vectors = self.column_axes[-1].extent % VECTOR == 0
        self.runs_down = self.row_axes[-1].stride == 1 != self.column_axes[-1].stride

    def load(self, row: Index, column: Index, lanes: int, wanted: Guard = None) -> Value:
        k, stride = self.k, self.column_axes[-1].stride
        offset = flat_offset(k, row, self.row_axes) + flat_offset(k, column, self.column_axes)
        return k.either(
            wanted, lambda: k.load(self.memory, offset, lanes, stride=stride), k.value(0, Type("f32", lanes))
        )


class Image:
    """A window's image, addressed as if its padding were there."""

    def __init__(self, k: GpuBuilder, group: Group, view: View, reach: tuple[int, int]) -> None:
        """No row or column from `reach` on will be asked for."""
        padding = group.padding.op if group.padding else Pad(((0, 0),) * 4)
        assert isinstance(padding, Pad)
        self.k, self.view, self.memory, self.fill = k, view, k.bind(view), padding.value
        self._sides = [(padding.widths[1 + axis][0], view.shape[1 + axis], reach[axis]) for axis in (0, 1)]

    def load(
        self, image: Index, y: Index, x: Index, channel: Index, lanes: int, wanted: Guard = None
    ) -> Value:
        k, (image_stride, *side_strides, stride) = self.k, self.view.strides
        offset = k.value(image) * image_stride + k.value(channel) * stride
        for padded, (before, extent, reach), side_stride in zip(
            (y, x), self._sides, side_strides, strict=True
        ):
            position = k.value(padded) - before
            offset += position * side_stride
            wanted = all_of(
                wanted,
                position >= 0 if before else None,
                position < extent if lowest(before + extent - reach) < 0 else None,
            )
        fill = k.value(self.fill, Type("f32", lanes))
        return k.either(wanted, lambda: k.load(self.memory, offset, lanes, stride=stride), fill)


class Patches:
    """An image padded with zeros, as a row for each output pixel: (window row, window column, channel)."""

    runs_down = False

    def __init__(self, k: GpuBuilder, group: Group, view: View, window: Window) -> None:
        assert group.anchor is not None
        self.k, self.window, self.channels = k, window, view.shape[-1]
        _, self.height, self.width, _ = group.anchor.shape
        self.image = Image(k, group, view, (window.reach(0, self.height), window.reach(1, self.width)))
        self.has_vectors = self.channels % VECTOR == 0

    def load(self, row: Index, column: Index, lanes: int, wanted: Guard = None) -> Value:
        window, row, column = self.window, self.k.value(row), self.k.value(column)
        line, tap = row // self.width, column // self.channels
        y = line % self.height * window.strides[0] + tap // window.size[1] * window.dilations[0]
        x = row % self.width * window.strides[1] + tap % window.size[1] * window.dilations[1]
        return self.image.load(line // self.height, y, x, column % self.channels, lanes, wanted)
