"""Tensors made from a shape or a rule."""

import math
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np

from kernlet.engine.context import CONTEXT, resolve_device
from kernlet.engine.dispatch import operation, unfused_operation
from kernlet.engine.dtypes import as_dtype, combined_dtype, fits, host_array, is_number
from kernlet.engine.tensor import DLPACK_CUDA, Tensor, apply, asarray, normalize_axis
from kernlet.graph.core import FLOAT32, INT32, MOST_ELEMENTS
from kernlet.graph.evaluator import LARGEST_KNOWN
from kernlet.graph.extents import is_run_time, is_same, is_symbolic
from kernlet.graph.movement import Iota
from kernlet.graph.symbolic import larger
from kernlet.ops.math import astype, inexact, maximum, where
from kernlet.ops.shapes import broadcast_arrays, broadcast_to, expand_dims, integers, reshape
from kernlet.support.errors import InputError

Extents = int | Sequence[int]


@unfused_operation
def full(shape: Extents, fill_value: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return broadcast_to(asarray(fill_value, dtype, device=device), shape)


@unfused_operation
def zeros(shape: Extents, dtype: Any = None, *, device: str | None = None) -> Tensor:
    return full(shape, 0.0, dtype=dtype, device=device)


@unfused_operation
def ones(shape: Extents, dtype: Any = None, *, device: str | None = None) -> Tensor:
    return full(shape, 1.0, dtype=dtype, device=device)


@unfused_operation
def empty(shape: Extents, dtype: Any = None, *, device: str | None = None) -> Tensor:
    """It holds zeros."""
    return zeros(shape, dtype, device=device)


@unfused_operation
def full_like(x: Tensor, /, fill_value: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device)


@unfused_operation
def zeros_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return full_like(x, 0, dtype=dtype, device=device)


@unfused_operation
def ones_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return full_like(x, 1, dtype=dtype, device=device)


@unfused_operation
def empty_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return zeros_like(x, dtype=dtype, device=device)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """From any library's array on the CPU or on CUDA. Its memory is shared, unless `copy` is true."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise InputError(f"a {type(x).__name__} does not offer DLPack. Use `asarray`.")
    kind, number = x.__dlpack_device__()
    if kind != DLPACK_CUDA:
        return asarray(np.from_dlpack(x), device=device, copy=copy)
    backend = resolve_device("cuda")
    if (kind, number) != backend.dlpack_device:
        raise BufferError(
            f"this array is on GPU {number}, and Kernlet uses the first. Set CUDA_VISIBLE_DEVICES."
        )
    shared = Tensor.from_backend_data(*backend.from_dlpack(x, copy), device=backend.name)
    return asarray(shared, device=device, copy=False if copy is False else None)


def _check_count(count: float, what: str) -> None:
    """A model's file may ask for any number."""
    if not count <= (limit := LARGEST_KNOWN if CONTEXT.get().trace else MOST_ELEMENTS):
        raise InputError(f"cannot {what}: that is too many values. The limit, which is fixed, is {limit:,}.")


@unfused_operation
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: str | None = None,
) -> Tensor:
    if stop is None:
        start, stop = 0, start
    start, stop, step = (item.item() if isinstance(item, Tensor) else item for item in (start, stop, step))
    if is_symbolic(start, stop) and type(step) is int and float not in (type(start), type(stop)):
        count = larger(cast(int, -((start - stop) // step)), 0)
        ends = [x for x in (cast(int, start), cast(int, start + (count - 1) * step)) if not is_run_time(x)]
        if fits(ends, INT32 if dtype is None else as_dtype(dtype)):
            counted = apply(Iota(count))
            return asarray(counted if step == 1 and is_same(start, 0) else counted * step + start, dtype)
    _check_count(
        (stop - start) / step if step else math.inf, f"count from {start} to {stop} in steps of {step}"
    )
    dtype = combined_dtype([INT32], (start, stop, step)) if dtype is None else as_dtype(dtype)
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        count = len(whole := range(start, stop, step))
        if dtype.kind in "iu":
            host_array([*whole[:1], *whole[-1:]], dtype)  # raises unless both ends fit
            steps = np.arange(count, dtype=np.uint64) * np.uint64(step % 2**64)  # which wraps, as a cast does
            return asarray((steps + np.uint64(start % 2**64)).astype(dtype), device=device)
    else:
        count = math.ceil((stop - start) / step)
    return asarray(start + float(step) * np.arange(max(0, count)), dtype, device=device)


@unfused_operation
def linspace(
    start: Any, stop: Any, /, num: int, *, dtype: Any = None, device: str | None = None, endpoint: bool = True
) -> Tensor:
    """Both ends are exact. Between tensors, the values go along a new first axis."""
    (num,) = integers(num)
    if not (is_symbolic(num) and 0 <= num <= LARGEST_KNOWN):
        _check_count(num if num >= 0 else math.inf, f"space {num} values")
    # Only float32 is left to the compiled formula: rounding could move an integer by a whole step.
    stays_free = is_symbolic(num, start, stop) and (dtype is None or as_dtype(dtype) == FLOAT32)
    if is_number(start) and is_number(stop) and not stays_free:
        with np.errstate(all="ignore"):
            values = np.linspace(start + 0.0, stop + 0.0, int(num), endpoint)
        return asarray(
            values, combined_dtype([FLOAT32], (start, stop)) if dtype is None else dtype, device=device
        )
    first, last = inexact(asarray(start)), inexact(asarray(stop))
    span = last - first
    steps = astype(maximum(asarray(num - endpoint), 1), span.dtype)
    counts = reshape(arange(num, dtype=span.dtype), (num, *[1] * span.ndim))
    return asarray(where(counts == steps, last, first + counts * (span / steps)), dtype, device=device)


def positions(shape: Sequence[int], axis: int) -> Tensor:
    """Each element's index along one axis, in a shape that broadcasts to `shape`."""
    axis = normalize_axis(axis, len(shape))
    return reshape(arange(shape[axis]), [extent if item == axis else 1 for item, extent in enumerate(shape)])


def diagonal_offsets(shape: Sequence[int]) -> Tensor:
    """How far above the main diagonal of its matrix each element lies."""
    return positions(shape, -1) - positions(shape, -2)


def _diagonal(k: int) -> int:
    return max(-MOST_ELEMENTS, min(k, MOST_ELEMENTS))


@unfused_operation
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: str | None = None
) -> Tensor:
    chosen = diagonal_offsets((n_rows, n_rows if n_cols is None else n_cols)) == _diagonal(k)
    return astype(chosen, FLOAT32 if dtype is None else dtype, device=device)


@operation
def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    return where(diagonal_offsets(x.shape) <= _diagonal(k), x, False)


@operation
def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    return where(diagonal_offsets(x.shape) >= _diagonal(k), x, False)


@operation
def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise InputError(f"indexing must be 'xy' or 'ij', got {indexing!r}.")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = (
        [x.size if item == axis else 1 for item in range(len(axes))]
        for x, axis in zip(arrays, axes, strict=True)
    )
    return broadcast_arrays(*map(reshape, arrays, shapes))


@operation
def one_hot(x: Tensor, /, num_classes: int, *, axis: int = -1, dtype: Any = FLOAT32) -> Tensor:
    """An index out of range, or negative, gives zeros."""
    indices = expand_dims(x if x.dtype.kind in "iu" else astype(x, INT32), axis)
    return astype(indices == positions([num_classes] * indices.ndim, axis), dtype)
