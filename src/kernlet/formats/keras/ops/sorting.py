"""Operations that order the elements along an axis, or search them."""

from typing import Literal, NamedTuple

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.ops.arguments import along, as_number, cast, operation
from kernlet.ops import sorting
from kernlet.ops.indexing import take_along_axis

Direction = Literal["ASCENDING", "DESCENDING"]


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@operation("ops.Sort")
def sort(x: Tensor, *, axis: int | None = -1) -> Tensor:
    return sort_call(*along(x, axis))


@operation("tf.sort")
def sort_call(values: Tensor, axis: int = -1, direction: Direction = "ASCENDING") -> Tensor:
    return take_along_axis(values, argsort_call(values, axis, direction), axis=axis)


@operation("ops.Argsort")
def argsort(x: Tensor, *, axis: int | None = -1) -> Tensor:
    return argsort_call(*along(x, axis))


@operation("tf.argsort", unused=["stable"])
def argsort_call(values: Tensor, axis: int = -1, direction: Direction = "ASCENDING") -> Tensor:
    return sorting.argsort(as_number(values), axis, descending=direction == "DESCENDING")


@operation("ops.TopK", unused=["sorted", "is_stable"])
def top_k(x: Tensor, *, k: int) -> TopK:
    return TopK(*sorting.top_k(x, k))


@operation("tf.math.top_k")
def top_k_call(x: Tensor, k: int = 1, sorted: bool = True, index_type: str | None = None) -> TopK:
    values, indices = top_k(x, k=k)
    return TopK(values, cast(indices, index_type))


@operation("ops.SearchSorted")
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, *, side: Literal["left", "right"] = "left"
) -> Tensor:
    return sorting.searchsorted(sorted_sequence, values, side=side)


@operation("tf.searchsorted")
def searchsorted_call(
    sorted_sequence: Tensor,
    values: Tensor,
    side: Literal["left", "right"] = "left",
    out_type: str | None = None,
) -> Tensor:
    return cast(sorting.searchsorted(sorted_sequence, values, side=side), out_type)


@operation("ops.Digitize")
def digitize(x: Tensor, bins: Tensor) -> Tensor:
    return sorting.searchsorted(bins, x, side="right")
