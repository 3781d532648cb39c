"""Operations that make tensors from a shape or a rule."""

from collections.abc import Sequence
from typing import Literal

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.keras.integers import as_ids
from kernlet.formats.keras.ops.arguments import Integers, cast, operation
from kernlet.formats.keras.structure import flatten
from kernlet.formats.tensorflow.ops import creation as graph_creation
from kernlet.ops import creation, math, reductions, shapes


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
    return list(creation.meshgrid(*x, indexing=indexing))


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
    return cast(steps < as_ids(lengths)[..., None], dtype)
