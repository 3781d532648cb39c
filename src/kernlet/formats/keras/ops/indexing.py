"""Operations that read or write at positions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.integers import as_ids
from kernlet.formats.keras.ops.arguments import along, as_plain, as_tensor, operation
from kernlet.formats.tensorflow.ops import slicing as graph_ops
from kernlet.formats.tensorflow.ops.scattering import scatter_nd
from kernlet.ops import creation, indexing, math, shapes


def _key(item: Any) -> Any:
    """Keras 2 saves a slice as a dict."""
    if isinstance(item, dict):
        item = slice(item["start"], item["stop"], item["step"])
    if isinstance(item, slice):
        return slice(*as_plain([item.start, item.stop, item.step]))
    return item if item is None or item is ... or type(item) is int else as_tensor(item)


@operation("ops.GetItem")
def get_item(x: Tensor, key: Any) -> Tensor:
    return x[tuple(map(_key, key if isinstance(key, list) else [key]))]


@operation("tf.__operators__.getitem", unused=["var"])
def get_item_call(x: Tensor, slice_spec: Any = None) -> Tensor:
    return get_item(x, slice_spec)


@operation("ops.Slice")
def slice_(inputs: Tensor, start_indices: Tensor, *, shape: Sequence[int]) -> Tensor:
    return slice_call(inputs, start_indices, shape)


@operation("tf.slice")
def slice_call(x: Tensor, begin: Tensor, size: Sequence[int]) -> Tensor:
    return indexing.slice_at(x, shapes.unstack(begin), size)


@operation("tf.strided_slice", unused=["var"])
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    return graph_ops.strided_slice(
        x,
        begin,
        end,
        creation.full(begin.shape, 1) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@operation("ops.Take")
def take(x: Tensor, indices: Tensor, *, axis: int | None = None) -> Tensor:
    return indexing.take(x, as_ids(indices), axis)


@operation("ops.TakeAlongAxis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int | None = None) -> Tensor:
    return indexing.take_along_axis(along(x, axis)[0], along(indices, axis)[0], axis=axis or 0)


@operation("tf.gather", "tf.compat.v1.gather", unused=["validate_indices"])
def gather(params: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0) -> Tensor:
    return graph_ops.gather_v2(
        params, indices, asarray(batch_dims if axis is None else axis), batch_dims=batch_dims
    )


@operation("tf.gather_nd", "tf.compat.v1.gather_nd")
def gather_nd(
    params: Tensor, indices: Tensor, batch_dims: int = 0, bad_indices_policy: graph_ops.Checked = ""
) -> Tensor:
    return indexing.gather_nd(params, indices, batch_axes=batch_dims)


@operation(
    "tf.nn.embedding_lookup",
    "tf.compat.v1.nn.embedding_lookup",
    unused=["validate_indices", "partition_strategy"],
)
def embedding_lookup(params: Tensor, ids: Tensor, max_norm: Literal[None] = None) -> Tensor:
    return indexing.gather(params, ids)


@operation("ops.Scatter")
def scatter(indices: Tensor, values: Tensor, *, shape: Tensor) -> Tensor:
    return scatter_nd(indices, values, shape)


@operation("ops.ScatterUpdate")
def scatter_update(
    inputs: Tensor, indices: Tensor, updates: Tensor, *, reduction: Literal[None, "add"] = None
) -> Tensor:
    return indexing.scatter_nd(inputs, indices, math.astype(updates, inputs.dtype), add=reduction == "add")


scattering = partial(operation, unused=["bad_indices_policy"])  # an index out of range is always an error
scattering("tf.scatter_nd")(lambda indices, updates, shape: scatter(indices, updates, shape=shape))
scattering("tf.tensor_scatter_nd_update")(lambda x, indices, updates: scatter_update(x, indices, updates))
scattering("tf.tensor_scatter_nd_add")(
    lambda x, indices, updates: scatter_update(x, indices, updates, reduction="add")
)


@operation("ops.SliceUpdate")
def slice_update(inputs: Tensor, start_indices: Tensor, updates: Tensor) -> Tensor:
    places = [creation.positions(updates.shape, axis) + start_indices[axis] for axis in range(inputs.ndim)]
    return scatter_update(
        inputs, shapes.stack([shapes.broadcast_to(x, updates.shape) for x in places], -1), updates
    )
