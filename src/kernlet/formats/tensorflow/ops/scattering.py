"""Ops that write at some places of a tensor, or of a variable."""

from collections.abc import Callable

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.ops.resources import write
from kernlet.formats.tensorflow.ops.slicing import Checked, strided_slice
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, STRING, Array
from kernlet.ops import creation, indexing, math, shapes
from kernlet.support.errors import UnsupportedError


@op("ScatterNd")
def scatter_nd(
    indices: Tensor, updates: Tensor, shape: Tensor, *, bad_indices_policy: Checked = ""
) -> Tensor:
    if updates.dtype.kind == "b":
        return scatter_nd(indices, math.astype(updates, INT32), shape) > 0
    return scatter_add(creation.zeros(integers(shape), updates.dtype), indices, updates)


@op("TensorScatterUpdate")
@write("ScatterNdUpdate", "ResourceScatterNdUpdate")
def scatter_update(
    x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: Checked = ""
) -> Tensor:
    return indexing.scatter_nd(x, _coordinates(indices), updates)


@op("TensorScatterAdd")
@write("ScatterNdAdd", "ResourceScatterNdAdd")
def scatter_add(x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: Checked = "") -> Tensor:
    return indexing.scatter_nd(x, _coordinates(indices), updates, add=True)


@op("TensorScatterSub")
@write("ScatterNdSub", "ResourceScatterNdSub")
def scatter_subtract(
    x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: Checked = ""
) -> Tensor:
    return scatter_add(x, indices, -updates)


def _combining(function: np.ufunc) -> Callable[..., Tensor]:
    """A host step, as several updates may meet at one place."""

    def combine(x: Array, places: Array, updates: Array) -> list[Array]:
        function.at(result := x.flatten(), places, updates)
        return [result.reshape(x.shape)]

    def scatter(x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: Checked = "") -> Tensor:
        if function is np.divide and x.dtype.kind in "iu":
            raise UnsupportedError("a scatter that divides integers is not implemented.")
        places = indexing.gather_nd(_numbered(x), _coordinates(indices))
        return on_host(f"scatter_{function.__name__}", combine, [x, places, updates], [(x.shape, x.dtype)])[0]

    return scatter


def _of_rows(scatter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, indices, updates: scatter(x, shapes.reshape(indices, (1, *indices.shape, 1)), updates)


_SCATTERS = {
    "Update": scatter_update,
    "Add": scatter_add,
    "Sub": scatter_subtract,
    "Mul": _combining(np.multiply),
    "Div": _combining(np.divide),
    "Max": _combining(np.maximum),
    "Min": _combining(np.minimum),
}
for _name, _scatter in _SCATTERS.items():
    write(f"Scatter{_name}", f"ResourceScatter{_name}")(_of_rows(_scatter))
for _name in ("Max", "Min"):
    op(f"TensorScatter{_name}")(_SCATTERS[_name])
    write(f"ResourceScatterNd{_name}")(_SCATTERS[_name])


@op("TensorStridedSliceUpdate", ignores=["Index"])
@write("StridedSliceAssign", "ResourceStridedSliceAssign", ignores=("Index",))
def slice_update(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    values: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    places = strided_slice(
        _numbered(x),
        begin,
        end,
        strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    return shapes.reshape(
        indexing.scatter_nd(shapes.reshape(x, (x.size,)), places[..., None], values), x.shape
    )


@op("SparseToDense", ignores=["validate_indices"])
def sparse_to_dense(indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    if values.dtype == STRING:  # which can be looked up, but not scattered
        choices = shapes.concat([shapes.reshape(x, (x.size,)) for x in (default, values)])
        numbers = creation.positions(values.shape, 0) + 1 if values.ndim else asarray(1)
        return shapes.lookup(choices, sparse_to_dense(indices, shape, numbers, asarray(0)))
    return scatter_update(creation.full(integers(shape), default, dtype=values.dtype), indices, values)


def _coordinates(indices: Tensor) -> Tensor:
    """A scalar or a vector holds positions along the first axis."""
    return indices if indices.ndim > 1 else shapes.reshape(indices, (indices.size, 1))


def _numbered(x: Tensor) -> Tensor:
    """Each element's place in row-major order."""
    return shapes.reshape(creation.arange(x.size), x.shape)
