"""TensorLists, and TensorFlow 1's TensorArrays. Both are immutable lists that exist only while tracing.

A TensorArray's ops are ordered by passing a `flow` from one to the next. Here the flow is the list itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.limits import LIST_ITEMS
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import DType
from kernlet.ops.creation import zeros
from kernlet.ops.shapes import concat, stack, unstack
from kernlet.support.errors import InputError

Pattern: TypeAlias = tuple[int | None, ...] | None

TYPES = ["element_dtype", "shape_type", "dtype"]  # attributes that repeat what the list knows


@dataclass(frozen=True)
class TensorList:
    items: tuple[Tensor | None, ...]  # None reads as zeros
    shape: Pattern  # of each item
    dtype: DType
    grows: bool = False  # when written past its end

    def resized(self, size: int) -> "TensorList":
        if size < 0:
            raise InputError(f"a list of tensors cannot hold {size} items.")
        LIST_ITEMS.check(size, "a list of tensors has")
        return replace(self, items=self.items[:size] + (None,) * (size - len(self.items)))

    def _check(self, index: int) -> None:
        if not 0 <= index < len(self.items):
            raise InputError(f"index {index} is outside a list of {len(self.items)} tensors.")

    def item_shape(self, hint: Pattern) -> tuple[int, ...]:
        written = (x.shape for x in self.items if x is not None)
        patterns = [pattern for pattern in (self.shape, hint, *written) if pattern is not None]
        extents = [
            next((extent for extent in axis if extent is not None), None)
            for axis in zip(*patterns, strict=True)
        ]
        if not patterns or None in extents:
            raise InputError(
                "a list is read where nothing was written, and the shape of its items is unknown."
            )
        return tuple(extent or 0 for extent in extents)

    def get(self, index: int, hint: Pattern = None) -> Tensor:
        self._check(index)
        item = self.items[index]
        return zeros(self.item_shape(hint), self.dtype) if item is None else item

    def put(self, indices: Sequence[int], values: Sequence[Tensor], *, grow: bool = False) -> "TensorList":
        needed = max(len(self.items), max(indices, default=-1) + 1)
        result = self.resized(needed) if grow or self.grows else self
        items = list(result.items)
        for index, value in zip(indices, values, strict=True):
            result._check(index)
            items[index] = value
        return replace(result, items=tuple(items))

    def gather(self, indices: Sequence[int], hint: Pattern) -> Tensor:
        if not indices:
            return zeros((0, *self.item_shape(hint)), self.dtype)
        return stack([self.get(index, hint) for index in indices])

    def joined(self, hint: Pattern) -> list[Tensor]:
        """The items end to end, and the length of each."""
        items = [self.get(index, hint) for index in range(len(self.items))]
        if not items:
            row = next((pattern[1:] for pattern in (hint, self.shape) if pattern), None)
            return [replace(self, shape=row).gather([], None), zeros((0,), "int32")]
        return [concat(items), asarray([x.shape[0] for x in items])]


def _pattern(shape: Tensor) -> Pattern:
    """A scalar stands for an unknown rank."""
    return tuple(None if extent < 0 else extent for extent in integers(shape)) if shape.ndim else None


def _pieces(x: Tensor, lengths: Tensor) -> list[Tensor]:
    bounds = list(accumulate(integers(lengths), initial=0))
    if bounds[-1] != x.shape[0] or bounds != sorted(bounds):
        raise InputError(f"lengths {integers(lengths)} do not add up to the {x.shape[0]} rows to split.")
    return [x[start:stop] for start, stop in pairwise(bounds)]


@op("EmptyTensorList", ignores=TYPES)
def empty_list(shape: Tensor, most: Tensor, *, element_dtype: DType) -> TensorList:
    return TensorList((), _pattern(shape), element_dtype)


@op("TensorListReserve", ignores=TYPES)
def reserve(shape: Tensor, size: Tensor, *, element_dtype: DType) -> TensorList:
    return TensorList((), _pattern(shape), element_dtype).resized(integer(size))


@op("TensorListFromTensor", ignores=TYPES)
def from_tensor(x: Tensor, shape: Tensor) -> TensorList:
    return TensorList((), x.shape[1:], x.dtype).resized(x.shape[0]).put(range(x.shape[0]), unstack(x))


@op("TensorListScatter", "TensorListScatterV2", ignores=TYPES)
def scatter(x: Tensor, indices: Tensor, shape: Tensor, *size: Tensor) -> TensorList:
    empty = TensorList((), x.shape[1:], x.dtype).resized(max(0, integer(*size)) if size else 0)
    return scatter_into(empty, x, indices)


@op("TensorListScatterIntoExistingList", ignores=TYPES)
def scatter_into(items: TensorList, x: Tensor, indices: Tensor) -> TensorList:
    return items.put(integers(indices), unstack(x), grow=True)


@op("TensorListSplit", ignores=TYPES)
def split(x: Tensor, shape: Tensor, lengths: Tensor) -> TensorList:
    return TensorList(tuple(_pieces(x, lengths)), (None, *x.shape[1:]), x.dtype)


@op("TensorListGetItem", ignores=TYPES)
def get_item(items: TensorList, index: Tensor, shape: Tensor) -> Tensor:
    return items.get(integer(index), _pattern(shape))


@op("TensorListSetItem", ignores=TYPES)
def set_item(
    items: TensorList, index: Tensor, x: Tensor, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    return items.put(integers(index), [x], grow=resize_if_index_out_of_bounds)


@op("TensorListPushBack", ignores=TYPES)
def push_back(items: TensorList, x: Tensor) -> TensorList:
    return items.put([len(items.items)], [x], grow=True)


@op("TensorListPopBack", outputs=["output_handle", "tensor"], ignores=TYPES)
def pop_back(items: TensorList, shape: Tensor) -> list[Any]:
    last = items.get(len(items.items) - 1, _pattern(shape))
    return [items.resized(len(items.items) - 1), last]


@op("TensorListGather", ignores=TYPES)
def gather(items: TensorList, indices: Tensor, shape: Tensor) -> Tensor:
    return items.gather(integers(indices), _pattern(shape))


@op("TensorListStack", ignores=[*TYPES, "num_elements"])
def stack_list(items: TensorList, shape: Tensor) -> Tensor:
    return items.gather(range(len(items.items)), _pattern(shape))


@op("TensorListConcat", "TensorListConcatV2", outputs=["tensor", "lengths"], ignores=TYPES)
def concat_list(items: TensorList, *shapes: Tensor, element_shape: Pattern = None) -> list[Tensor]:
    return items.joined(_pattern(shapes[0]) if shapes else element_shape)


@op("TensorListLength")
def length(items: TensorList) -> Tensor:
    return asarray(len(items.items))


@op("TensorListResize")
def resize(items: TensorList, size: Tensor) -> TensorList:
    return items.resized(integer(size))


@op(
    "TensorArrayV3",
    outputs=["handle", "flow"],
    ignores=["clear_after_read", "identical_element_shapes", "tensor_array_name"],
)
def array(
    size: Tensor, *, dtype: DType, element_shape: Pattern = None, dynamic_size: bool = False
) -> list[TensorList]:
    return [TensorList((), element_shape, dtype, dynamic_size).resized(integer(size))] * 2


@op("TensorArrayWriteV3")
def array_write(handle: TensorList, index: Tensor, x: Tensor, flow: TensorList) -> TensorList:
    return flow.put(integers(index), [x])


@op("TensorArrayReadV3", ignores=TYPES)
def array_read(handle: TensorList, index: Tensor, flow: TensorList) -> Tensor:
    return flow.get(integer(index))


@op("TensorArrayGatherV3", ignores=TYPES)
def array_gather(
    handle: TensorList, indices: Tensor, flow: TensorList, *, element_shape: Pattern = None
) -> Tensor:
    return flow.gather(integers(indices), element_shape)


@op("TensorArrayScatterV3")
def array_scatter(handle: TensorList, indices: Tensor, x: Tensor, flow: TensorList) -> TensorList:
    return flow.put(integers(indices), unstack(x))


@op("TensorArrayConcatV3", outputs=["value", "lengths"], ignores=TYPES)
def array_concat(
    handle: TensorList, flow: TensorList, *, element_shape_except0: Pattern = None
) -> list[Tensor]:
    return flow.joined(None if element_shape_except0 is None else (None, *element_shape_except0))


@op("TensorArraySplitV3")
def array_split(handle: TensorList, x: Tensor, lengths: Tensor, flow: TensorList) -> TensorList:
    return flow.put(range(lengths.size), _pieces(x, lengths))


@op("TensorArraySizeV3")
def array_size(handle: TensorList, flow: TensorList) -> Tensor:
    return length(flow)


@op("TensorArrayCloseV3")
def array_close(handle: TensorList) -> list[Tensor]:
    return []
