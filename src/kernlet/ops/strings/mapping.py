"""Python functions as host steps, in a form that shows samples to be independent."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.graph.core import Array, DType
from kernlet.ops.shapes import expand_dims, squeeze


def map_elements(label: str, function: Callable[..., Any], inputs: Sequence[Tensor], dtype: DType) -> Tensor:
    """The inputs have one shape. Categories repeat, so `function` is called once for each distinct case."""
    return map_lists(label, lambda *lists: map(cache(function), *lists), inputs, dtype)


def map_lists(
    label: str, function: Callable[..., Iterable[Any]], inputs: Sequence[Tensor], dtype: DType
) -> Tensor:
    """`function` takes a list of each input's elements, and gives a result for each place."""

    def compute(*arrays: Array) -> list[Array]:
        results = function(*(array.ravel().tolist() for array in arrays))
        return [np.fromiter(results, dtype, arrays[0].size).reshape(arrays[0].shape)]

    columns = [expand_dims(x, -1) for x in inputs]
    return squeeze(on_host(label, compute, columns, [(columns[0].shape, dtype)], last_axes=1)[0], -1)


def map_rows(
    label: str, function: Callable[[Array, int], Array], x: Tensor, width: int | Tensor, dtype: DType
) -> Tensor:
    """`function` maps a matrix of the rows along the last axis to one of `width` columns, which it is told.

    A width that is not a plain number comes as a vector of that length, so that one trace serves them all.
    """

    def compute(array: Array, *ruler: Array) -> list[Array]:
        columns = len(ruler[0]) if ruler else int(width)
        rows = array.reshape(np.prod(array.shape[:-1], dtype=int), array.shape[-1])
        return [function(rows, columns).reshape(*array.shape[:-1], columns)]

    inputs, extent = ([x, width], width.shape[0]) if isinstance(width, Tensor) else ([x], width)
    return on_host(label, compute, inputs, [((*x.shape[:-1], extent), dtype)], last_axes=1)[0]
