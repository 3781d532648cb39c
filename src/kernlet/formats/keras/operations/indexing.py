"""Operations that read or write at positions, or make tensors from shapes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from kernlet.formats.keras.operations.calling import (
    Integers,
    along,
    as_plain,
    as_tensor,
    cast,
    operation,
)
from kernlet.formats.keras.structure import flatten
from kernlet.formats.tfjs.ops import creation as graph_creation
from kernlet.formats.tfjs.ops import slicing as graph_ops
from kernlet.tensor import creation, indexing, math, reductions, shapes
from kernlet.tensor.core import Tensor, asarray, known, normalize_axis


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
    x, axis = along(x, axis)
    return shapes.lookup(x, indexing.from_either_end(indices, x.shape[normalize_axis(axis, x.ndim)]), axis)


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
    return graph_ops.scatter_nd(indices, values, shape)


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


@operation("ops.FullLike")
def full_like(x: Tensor, fill_value: Tensor, *, dtype: str | None = None) -> Tensor:
    return creation.full(x.shape, cast(fill_value, dtype or x.dtype.name))


@operation("ops.Full")
def full(fill_value: Tensor, *, shape: Integers, dtype: str | None = None) -> Tensor:
    return creation.full(flatten(shape), cast(fill_value, dtype or "float32"))


@operation("tf.fill", unused=["layout"])
def fill(dims: Integers, value: Tensor) -> Tensor:
    return creation.full(flatten(dims), value)


def _filled_with(value: int, name: str) -> None:
    @operation(f"ops.{name.title()}Like")
    def saved_like(x: Tensor, *, dtype: str | None = None) -> Tensor:
        return full_like(x, asarray(value), dtype=dtype)

    @operation(f"tf.{name}_like", unused=["layout"])
    def called_like(x: Tensor, dtype: str | None = None) -> Tensor:
        return saved_like(x, dtype=dtype)

    @operation(f"tf.{name}", unused=["layout"])
    def called(shape: Integers, dtype: str | None = None) -> Tensor:
        return full(asarray(value), shape=shape, dtype=dtype)


_filled_with(0, "zeros")
_filled_with(1, "ones")


@operation("tf.range")
def range_call(
    start: Tensor, limit: Tensor | None = None, delta: Tensor | None = None, dtype: str | None = None
) -> Tensor:
    start, limit = (asarray(0), start) if limit is None else (start, limit)
    return cast(graph_creation.range_(start, limit, asarray(1) if delta is None else delta), dtype)


@operation("tf.linspace")
def linspace(start: Tensor, stop: Tensor, num: int, axis: int = 0) -> Tensor:
    return shapes.moveaxis(creation.linspace(start, stop, num), 0, axis)


@operation("tf.eye")
def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: str = "float32",
) -> Tensor:
    shape = (*(batch_shape or ()), num_rows, num_rows if num_columns is None else num_columns)
    return creation.full(shape, cast(creation.diagonal_offsets(shape) == 0, dtype))


@operation("ops.Meshgrid")
def meshgrid(*x: Tensor, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    axes = list(range(len(x)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [x[axis].size for axis in axes]
    lines = (
        shapes.reshape(line, creation.positions(shape, axis).shape)
        for line, axis in zip(x, axes, strict=True)
    )
    return [shapes.broadcast_to(line, shape) for line in lines]


@operation("ops.OneHot", only={"sparse": False})
def one_hot(x: Tensor, *, num_classes: int, axis: int = -1, dtype: str | None = None) -> Tensor:
    return cast(creation.one_hot(x, num_classes, axis=axis, dtype=bool), dtype or "float32")


@operation("ops.MultiHot", only={"sparse": False})
def multi_hot(inputs: Tensor, *, num_classes: int, axis: int = -1, dtype: str | None = None) -> Tensor:
    hot = creation.one_hot(inputs, num_classes, axis=axis, dtype=bool)
    return cast(reductions.any(hot, int(inputs.ndim > 1)), dtype or "float32")


@operation("tf.one_hot")
def one_hot_call(
    indices: Tensor,
    depth: int,
    on_value: Tensor | None = None,
    off_value: Tensor | None = None,
    axis: int | None = None,
    dtype: str | None = None,
) -> Tensor:
    given = [value.dtype.name for value in (on_value, off_value) if value is not None]
    on, off = (asarray(1) if on_value is None else on_value), (asarray(0) if off_value is None else off_value)
    hot = creation.one_hot(indices, depth, axis=-1 if axis is None else axis, dtype=bool)
    return math.where(hot, *(cast(value, dtype or [*given, "float32"][0]) for value in (on, off)))


@operation("tf.sequence_mask")
def sequence_mask(lengths: Tensor, maxlen: int | None = None, dtype: str = "bool") -> Tensor:
    steps = creation.arange(int(known(lengths).max()) if maxlen is None else maxlen)
    return cast(steps < math.astype(lengths, steps.dtype)[..., None], dtype)
