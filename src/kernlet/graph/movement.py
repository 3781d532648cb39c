"""Primitives that move elements without changing them."""

import math
from dataclasses import dataclass

import numpy as np

from kernlet.graph.core import INT32, Array, DType, Node, Primitive, Shape
from kernlet.graph.elementwise import ANY, broadcast_shapes, common_dtype
from kernlet.graph.extents import is_symbolic, length
from kernlet.runtime.failures import Failure
from kernlet.support.errors import InputError


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, 2 and so on."""

    count: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (self.count,), INT32

    def evaluate(self, *inputs: Array) -> Array:
        return np.arange(int(self.count), dtype=INT32)


@dataclass(frozen=True)
class Size(Primitive):
    """A free extent, as a scalar."""

    extent: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (), INT32

    def evaluate(self, *inputs: Array) -> Array:
        return np.array(int(self.extent), INT32)


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        if math.prod(self.shape) != x.size or any(extent < 0 for extent in self.shape):
            raise InputError(f"cannot reshape {x.shape} to {self.shape}.")
        return self.shape, x.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.shape)


@dataclass(frozen=True)
class Transpose(Primitive):
    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        if sorted(self.axes) != list(range(len(x.shape))):
            raise InputError(f"{self.axes} is not an order of the axes of shape {x.shape}.")
        return tuple(x.shape[axis] for axis in self.axes), x.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.axes)


@dataclass(frozen=True)
class Slice(Primitive):
    ranges: tuple[range, ...]  # the positions kept along each axis

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        for kept, extent in zip(self.ranges, x.shape, strict=True):
            if type(kept) is range and kept and not (0 <= kept[0] < extent and 0 <= kept[-1] < extent):
                raise InputError(f"{kept} leaves an axis of shape {x.shape}.")
        return tuple(map(length, self.ranges)), x.dtype

    def evaluate(self, *inputs: Array) -> Array:
        # A range that runs down to 0 stops below it, which a slice would read from the end.
        slices = (
            slice(r.start, r.stop if r.stop >= 0 else None, r.step) if length(r) else slice(0)
            for r in self.ranges
        )
        return inputs[0][tuple(slices)]


@dataclass(frozen=True)
class Broadcast(Primitive):
    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        is_valid = all(extent >= 0 for extent in self.shape)
        if not is_valid or broadcast_shapes(self.name, x.shape, self.shape) != self.shape:
            raise InputError(f"cannot broadcast {x.shape} to {self.shape}.")
        return self.shape, x.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], self.shape)


@dataclass(frozen=True)
class Pad(Primitive):
    widths: tuple[tuple[int, int], ...]  # before and after, along each axis
    value: float = 0

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        if len(self.widths) != len(x.shape) or any(width < 0 for pair in self.widths for width in pair):
            raise InputError(f"cannot pad shape {x.shape} by {self.widths}.")
        return tuple(extent + sum(pair) for extent, pair in zip(x.shape, self.widths, strict=True)), x.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return np.pad(inputs[0], self.widths, constant_values=self.value)


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        first, *others = ((len(x.shape), x.shape[: self.axis], x.shape[self.axis + 1 :]) for x in inputs)
        if any(other != first for other in others):
            shapes = " and ".join(str(x.shape) for x in inputs)
            raise InputError(f"cannot join shapes {shapes} along axis {self.axis}.")
        _, before, after = first
        extent = sum(x.shape[self.axis] for x in inputs)
        return (*before, extent, *after), common_dtype(self.name, ANY, *inputs)

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)


def _check_indices(indices: Array, extent: int, failure: Failure = Failure.BAD_INDEX) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < extent:
        raise failure.error()


@dataclass(frozen=True)
class Gather(Primitive):
    """Rows of a matrix, chosen by a vector of indices."""

    failure: Failure = Failure.BAD_INDEX

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        table, indices = inputs
        common_dtype(self.name, "iu", indices)
        (_, columns), (count,) = table.shape, indices.shape
        return (count, columns), table.dtype

    def evaluate(self, *inputs: Array) -> Array:
        table, indices = inputs
        _check_indices(indices, len(table), self.failure)
        return np.take(table, indices, axis=0)


@dataclass(frozen=True)
class BatchGather(Primitive):
    """A Gather for each index along the first axis, which shows that no sample reads another's rows."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        tables, indices = inputs
        common_dtype(self.name, "iu", indices)
        return (*indices.shape, tables.shape[2]), tables.dtype

    def evaluate(self, *inputs: Array) -> Array:
        tables, indices = inputs
        _check_indices(indices, tables.shape[1])
        return np.take_along_axis(tables, indices[..., None], 1)


@dataclass(frozen=True)
class Scatter(Primitive):
    """A matrix with some of its rows replaced, or added to. Updates to one row apply in order."""

    adds: bool = False

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        table, indices, updates = inputs
        if updates.shape != (expected := Gather().infer(table, indices)[0]):
            raise InputError(f"scatter needs updates of shape {expected}, got {updates.shape}.")
        return table.shape, common_dtype(self.name, ANY, table, updates)

    def evaluate(self, *inputs: Array) -> Array:
        table, indices, updates = inputs
        _check_indices(indices, len(table))
        result = table.copy()
        if self.adds:
            np.add.at(result, indices, updates)
        else:
            result[indices] = updates
        return result


def brings_free_extents(op: Primitive) -> bool:
    """Whether its result changes with a free extent even where its inputs do not."""
    match op:
        case Iota(extent) | Size(extent):
            return is_symbolic(extent)
        case Broadcast(shape) | Reshape(shape):  # as of nothing to (0, length)
            return is_symbolic(*shape)
        case Slice(ranges):
            return any(type(kept) is not range for kept in ranges)
        case Pad(widths):
            return any(is_symbolic(*pair) for pair in widths)
    return False


def failure_of(node: Node) -> Failure:
    """What a bad index means to a Gather or a Scatter."""
    return node.op.failure if isinstance(node.op, Gather) else Failure.BAD_INDEX
