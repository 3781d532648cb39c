"""What callers pass to a model, checked and turned into arrays."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernlet.runtime.artifact import Array, DType, Shape
from kernlet.runtime.model.interface import Interface, TensorSpec
from kernlet.runtime.model.strings import is_text, strings
from kernlet.support.errors import InputError

INT32 = np.dtype(np.int32)

Pattern: TypeAlias = tuple[int | None, ...] | None


def checked_arrays(x: Any, model: Interface, batch_size: int | None = None) -> list[Array]:
    """One array for each input. It fits that input whole, or else in batches of the size given."""
    arrays, has_text = [], any(map(is_text, model.inputs))
    for value, spec in zip(one_for_each(x, model), model.inputs, strict=True):
        array = strings(value, spec) if is_text(spec) else numeric(value, spec)
        if has_text:
            array = _as_column(array, spec)
        if batch_size and array.ndim and len(array) > batch_size and spec.shape and spec.shape[0]:
            check_shape((batch_size, *array.shape[1:]), spec)
            if len(array) % batch_size:
                raise InputError(
                    f"input {spec.name!r} needs whole batches of {batch_size} samples, got {len(array)}."
                )
        else:
            check_shape(array.shape, spec)
        arrays.append(array)
    return arrays


def _as_column(array: Array, spec: TensorSpec) -> Array:
    """Texts, and the columns of a table that has some, may be flat lists or have a last axis of 1."""
    if array.ndim == 1 and spec.shape and spec.shape[1:] == (1,):
        return array[:, None]
    return array[:, 0] if array.shape[1:] == (1,) and spec.shape == (None,) else array


def check_shape(shape: Shape, spec: TensorSpec) -> None:
    if spec.shape is not None and not fits(shape, spec.shape):
        raise InputError(
            f"input {spec.name!r} needs shape {_shape_text(spec.shape)}, got {shape}."
            + _hint(shape, spec.shape)
        )


def cast(array: Array, spec: TensorSpec) -> Array:
    """Floats may be rounded to another width. Every other cast must keep the values."""
    if array.dtype == spec.dtype:
        return array
    check_numbers(array, spec)
    with np.errstate(all="ignore"):
        result = array.astype(spec.dtype)
        if array.dtype.kind in "fc" and spec.dtype.kind in "fc":
            return result
        if array.itemsize < result.itemsize and np.can_cast(array.dtype, spec.dtype):
            return result
        # The comparison alone rounds 64-bit integers, and the way back alone undoes a wrapped sign.
        changed = (result != array) | (result.real.astype(array.dtype) != array)
    if changed.any():
        raise InputError(
            f"input {spec.name!r} needs {spec.dtype}, which cannot hold the {array.dtype} value "
            f"{array[changed][0]!s}. If it may change, cast it yourself: x.astype('{spec.dtype}')."
        )
    return result


def held_dtype(spec: TensorSpec) -> DType:
    """Kernels take no other integers."""
    return INT32 if spec.dtype.kind in "iu" else spec.dtype


def held(array: Array, spec: TensorSpec) -> Array:
    """Like `cast`, and then in `held_dtype` if the values allow it."""
    array = cast(array, spec)
    if array.dtype == held_dtype(spec):
        return array
    narrow = array.astype(INT32)
    return narrow if array.itemsize < 4 or (narrow == array).all() else array


def fits(shape: Shape, pattern: Pattern) -> bool:
    """Only the batch may be empty."""
    if pattern is None:
        return True
    if len(shape) != len(pattern) or 0 in shape[1:]:
        return False
    return all(wanted in (None, extent) for extent, wanted in zip(shape, pattern, strict=True))


def _shape_text(pattern: tuple[int | None, ...]) -> str:
    names = [str(extent or ("any" if axis else "batch")) for axis, extent in enumerate(pattern)]
    return f"({', '.join(names)}{',' * (len(names) == 1)})"


def one_for_each(x: Any, model: Interface) -> Sequence[Any]:
    names = [spec.name for spec in model.inputs]
    if isinstance(x, Mapping):
        given = {key if key in names else model.aliases.get(key): value for key, value in x.items()}
        if len(x) != len(names) or set(given) != set(names):
            raise InputError(f"the model's inputs are named {names}, got {list(x)}.")
        return [given[name] for name in names]
    if len(names) == 1:
        return [x]
    if isinstance(x, list | tuple) and len(x) == len(names):
        check_order_is_known(model)
        return x
    count = f"{len(x)}" if isinstance(x, list | tuple) else f"one {type(x).__name__}"
    raise InputError(
        f"the model needs {len(names)} inputs, {names}, got {count}. "
        "Pass a list in that order, or a dict by name."
    )


def check_order_is_known(model: Interface) -> None:
    """For inputs that come without names. Where their shapes tell them apart, a slip is an error anyway."""
    for one, other in () if model.has_input_order else itertools.combinations(model.inputs, 2):
        ends = zip(one.shape or (), other.shape or (), strict=False)
        is_open = one.shape is None or other.shape is None
        if is_open or (
            len(one.shape or ()) == len(other.shape or ()) and all(None in x or x[0] == x[1] for x in ends)
        ):
            raise InputError(
                f"a SavedModel does not keep the order of its inputs, and {one.name!r} could be taken for "
                f"{other.name!r}. Give each by its name: {[spec.name for spec in model.inputs]}."
            )


def numeric(value: Any, spec: TensorSpec) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as problem:
        raise InputError(f"input {spec.name!r} is not an array of numbers: {problem}") from problem
    check_numbers(array, spec)
    return array


def check_numbers(array: Array, spec: TensorSpec) -> None:
    if array.dtype.kind not in ("biuf" + spec.dtype.kind):
        given = f"an array of {array.dtype}" if array.ndim else type(array.item()).__name__
        raise InputError(f"input {spec.name!r} needs an array of real numbers, got {given}.")


def _hint(shape: Shape, pattern: tuple[int | None, ...]) -> str:
    """The fix for the usual slips, where one makes the shape fit."""
    if 0 in shape[1:]:
        return " Only the batch axis may be empty."
    if shape and pattern and (size := pattern[0]) and shape[0] > size and fits((size, *shape[1:]), pattern):
        return f" To run the samples in turn, pass batch_size={size}."
    inner = range(2, len(shape))
    repairs = [
        ((1, *shape), "The batch axis is missing: try x[None]."),
        ((*shape, 1), "The last axis is missing: try x[..., None]."),
        ((1, *shape, 1), "The batch axis and the last are missing: try x[None, ..., None]."),
    ]
    if shape[:1] == (1,):
        repairs.append((shape[1:], "There is one axis too many: try x[0]."))
    if len(shape) > 2:
        for place, order in ("last", (0, *inner, 1)), ("first", (0, inner[-1], 1, *inner[:-1])):
            moved = tuple(shape[axis] for axis in order)
            repairs.append((moved, f"Channels go {place}: try x.transpose{order}."))
    return next((f" {advice}" for repaired, advice in repairs if fits(repaired, pattern)), "")


def exact_copy(kind: str, value: object, spec: TensorSpec) -> Array:
    """For a weight or a state, whose shape is fixed."""
    array = numeric(value, spec)
    if array.shape != spec.shape:
        raise InputError(f"{kind} {spec.name!r} needs shape {spec.shape}, got {array.shape}.")
    return cast(array, spec).copy()
