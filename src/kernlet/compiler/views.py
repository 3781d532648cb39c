"""Buffers, and strided views of them. Most reshapes, and every slice, transpose and broadcast, are views."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernlet.graph.core import Array, DType, Shape, distinct
from kernlet.graph.extents import is_symbolic, length, stepping, whole
from kernlet.graph.parameters import Weight
from kernlet.graph.products import Window


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes in the arena, unless one of the fields after its size says otherwise."""

    size: int
    data: Array | None = None  # of a constant
    weight: Weight | None = None
    layout: str = ""  # of weights that are packed once
    is_callers: bool = False  # an input or an output that is used where it lies

    @property
    def is_fixed(self) -> bool:
        return self.data is not None or self.weight is not None

    @property
    def in_arena(self) -> bool:
        return not (self.is_fixed or self.layout or self.is_callers)


class Axis(NamedTuple):
    extent: int
    stride: int


def merge(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order."""
    merged: list[Axis] = []
    for extent, stride in axes:
        if merged and merged[-1].stride == extent * stride:
            merged[-1] = Axis(merged[-1].extent * extent, stride)
        elif extent != 1:
            merged.append(Axis(extent, stride))
    return merged


def peel(axes: Sequence[Axis], extent: int) -> tuple[list[Axis], int] | None:
    """Take an innermost axis of that extent off merged axes: those left, and its stride. None if uneven."""
    if extent in (0, 1):
        return list(axes), 0
    if axes[-1].extent % extent:
        return None
    merged, stride = axes[-1]
    return merge([*axes[:-1], Axis(merged // extent, stride * extent)]), stride


@dataclass(frozen=True)
class View:
    """Strides and offsets count elements. Inside a scan, a view moves by `step_stride` with each step."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    step_stride: int = 0

    @staticmethod
    def allocate(shape: Shape, dtype: DType, **buffer: Any) -> "View":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(Buffer(math.prod(shape) * dtype.itemsize, **buffer), dtype, shape, strides)

    @staticmethod
    def of_constant(value: Array) -> "View":
        data = np.require(distinct(value), requirements=["C", "ALIGNED"])
        return View.allocate(data.shape, data.dtype, data=data).broadcast(value.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Axis]:
        return list(map(Axis, self.shape, self.strides))

    @property
    def is_free(self) -> bool:
        """Whether what it shows depends on a free extent."""
        return is_symbolic(*self.shape, *self.strides, self.offset)

    @property
    def literal(self) -> float | None:
        """The value of a constant that is the same everywhere."""
        data = self.buffer.data
        return data.item() if data is not None and data.size == 1 else None

    def is_same(self, other: "View") -> bool:
        """Whether it has the same elements in the same order."""
        starts = (self.buffer, self.offset, self.step_stride) == (
            other.buffer,
            other.offset,
            other.step_stride,
        )
        return starts and merge(self.axes) == merge(other.axes)

    def with_axes(self, axes: Sequence[Axis]) -> "View":
        return replace(
            self, shape=tuple(axis.extent for axis in axes), strides=tuple(axis.stride for axis in axes)
        )

    def reshape(self, shape: Shape) -> "View | None":
        """None where strides cannot express it, and the elements must be copied."""
        if self.size == 0:
            return self.with_axes([Axis(extent, 0) for extent in shape])
        remaining, axes = merge(self.axes), []
        for extent in reversed(shape):
            if (peeled := peel(remaining, extent)) is None:
                return None
            remaining, stride = peeled
            axes.append(Axis(extent, stride))
        return self.with_axes(axes[::-1])

    def transpose(self, order: Sequence[int]) -> "View":
        return self.with_axes([self.axes[axis] for axis in order])

    def slice(self, ranges: Sequence[range]) -> "View":
        pairs = list(zip(ranges, self.strides, strict=True))
        sliced = self.with_axes([Axis(length(kept), kept.step * stride) for kept, stride in pairs])
        return replace(sliced, offset=self.offset + sum(kept.start * stride for kept, stride in pairs))

    def narrow(self, axis: int, start: int, stop: int) -> "View":
        ranges = list(map(whole, self.shape))
        ranges[axis] = stepping(start, stop - start)
        return self.slice(ranges)

    def broadcast(self, shape: Shape) -> "View":
        axes = [Axis(1, 0)] * (len(shape) - len(self.shape)) + self.axes
        pairs = zip(axes, shape, strict=True)
        return self.with_axes([axis if axis.extent == extent else Axis(extent, 0) for axis, extent in pairs])

    def patches(self, window: Window) -> "View":
        """An image as (batch, output row, output column, window row, window column, channel)."""
        batch, *sides, channel = self.axes
        extents = window.output_shape(self.shape, 0)[1:3]
        outputs = [Axis(extents[i], side.stride * window.strides[i]) for i, side in enumerate(sides)]
        taps = [Axis(window.size[i], side.stride * window.dilations[i]) for i, side in enumerate(sides)]
        return self.with_axes([batch, *outputs, *taps, channel])

    def stepped(self, reverse: bool) -> "View":
        """What each step of a scan sees: one position of the first axis."""
        (steps, stride), *axes = self.axes
        first = self.offset + (steps - 1) * stride * reverse
        return replace(self.with_axes(axes), offset=first, step_stride=-stride if reverse else stride)
