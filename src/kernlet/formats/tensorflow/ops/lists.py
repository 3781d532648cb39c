"""TensorLists, and TensorFlow 1's TensorArrays.

A TensorArray's ops are ordered by passing a `flow` from one to the next. Here the flow is the list itself.
"""

from itertools import accumulate, pairwise
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.limits import LIST_ITEMS
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.tensor_list import Pattern, TensorList
from kernlet.graph.core import INT32, INT64, DType
from kernlet.ops.math import cast
from kernlet.support.errors import InputError

TYPES = ["element_dtype", "shape_type", "dtype"]  # attributes that repeat what the list knows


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
    LIST_ITEMS.check(x.shape[0], "a list of tensors has")
    return TensorList(x, x.shape[1:], x.dtype)


@op("TensorListScatter", "TensorListScatterV2", ignores=TYPES)
def scatter(x: Tensor, indices: Tensor, shape: Tensor, *size: Tensor) -> TensorList:
    empty = TensorList((), x.shape[1:], x.dtype).resized(max(0, integer(*size)) if size else 0)
    return scatter_into(empty, x, indices)


@op("TensorListScatterIntoExistingList", ignores=TYPES)
def scatter_into(items: TensorList, x: Tensor, indices: Tensor) -> TensorList:
    return items.put_rows(indices, x, grow=True)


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
    return items.put([items.size], [x], grow=True)


@op("TensorListPopBack", outputs=["output_handle", "tensor"], ignores=TYPES)
def pop_back(items: TensorList, shape: Tensor) -> list[Any]:
    last = items.get(items.size - 1, _pattern(shape))
    return [items.resized(items.size - 1), last]


@op("TensorListGather", ignores=TYPES)
def gather(items: TensorList, indices: Tensor, shape: Tensor) -> Tensor:
    return items.gather(indices, _pattern(shape))


@op("TensorListStack", ignores=[*TYPES, "num_elements"])
def stack_list(items: TensorList, shape: Tensor) -> Tensor:
    return items.stacked(_pattern(shape))


@op("TensorListConcat", "TensorListConcatV2", outputs=["tensor", "lengths"], ignores=TYPES)
def concat_list(items: TensorList, *shapes: Tensor, element_shape: Pattern = None) -> list[Tensor]:
    joined, lengths = items.joined(_pattern(shapes[0]) if shapes else element_shape)
    return [joined, cast(lengths, INT64)]


@op("TensorListLength")
def length(items: TensorList) -> Tensor:
    return asarray(items.size)


@op("TensorListElementShape")
def element_shape_(items: TensorList, *, shape_type: DType) -> Tensor:
    pattern = -1 if items.shape is None else [-1 if extent is None else extent for extent in items.shape]
    return cast(asarray(pattern, INT32), shape_type)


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
    return flow.gather(indices, element_shape)


@op("TensorArrayScatterV3")
def array_scatter(handle: TensorList, indices: Tensor, x: Tensor, flow: TensorList) -> TensorList:
    return flow.put_rows(indices, x)


@op("TensorArrayConcatV3", outputs=["value", "lengths"], ignores=TYPES)
def array_concat(
    handle: TensorList, flow: TensorList, *, element_shape_except0: Pattern = None
) -> list[Tensor]:
    return concat_list(
        flow, element_shape=None if element_shape_except0 is None else (None, *element_shape_except0)
    )


@op("TensorArraySplitV3")
def array_split(handle: TensorList, x: Tensor, lengths: Tensor, flow: TensorList) -> TensorList:
    return flow.put(range(lengths.size), _pieces(x, lengths))


@op("TensorArraySizeV3")
def array_size(handle: TensorList, flow: TensorList) -> Tensor:
    return length(flow)


@op("TensorArrayCloseV3")
def array_close(handle: TensorList) -> list[Tensor]:
    return []
