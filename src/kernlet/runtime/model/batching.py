"""Any number of samples, run in batches of one size."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from kernlet.runtime.artifact import Array, Shape
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

Run: TypeAlias = Callable[[Sequence[Array]], list[Array]]

# Elements in the largest tensor of a batch: 16 MiB of float32. That is ample work to hide a call's cost.
BATCH_ELEMENTS = 1 << 22
FEW_SAMPLES = 32  # a graph model runs so many at once, without the traces that show whether it may be split


def sample_count(arrays: Sequence[Array], specs: Sequence[TensorSpec]) -> int:
    if scalars := [spec.name for array, spec in zip(arrays, specs, strict=True) if not array.ndim]:
        raise InputError(f"input {scalars[0]!r} has no axis to cut into batches. Leave out batch_size.")
    counts = {len(array) for array in arrays}
    if len(counts) > 1:
        given = ", ".join(
            f"{len(array)} for {spec.name!r}" for array, spec in zip(arrays, specs, strict=True)
        )
        raise InputError(f"every input needs the same number of samples, got {given}.")
    return counts.pop()


def default_batch_size(shapes: Sequence[Shape], growth: float) -> int:
    """A power of two, so that inputs of similar sizes share a batch size and with it their kernels."""
    sample_elements = sum([math.prod(shape[1:]) for shape in shapes])
    fitting = int(BATCH_ELEMENTS / max(sample_elements * growth, 1))
    return 1 << max(fitting.bit_length() - 1, 0)


def run_as_asked(
    run: Run, arrays: Sequence[Array], specs: Sequence[TensorSpec], size: int | None
) -> list[Array]:
    """For samples that may affect each other: they are split only at the caller's wish."""
    if size is None or all(array.shape[:1] <= (size,) for array in arrays):
        return run(arrays)
    sample_count(arrays, specs)
    return run_in_batches(run, arrays, size, fill=False)


def run_in_batches(run: Run, arrays: Sequence[Array], size: int, *, fill: bool) -> list[Array]:
    """`fill` makes the last batch as long as the others, which only independent samples allow."""
    count = len(arrays[0])
    results: list[Array] = []
    for start in range(0, count, size):
        length = size if fill else min(size, count - start)
        parts = run([_filled(array[start : start + size], length) for array in arrays])
        if not results:
            check_memory(
                sum(part.nbytes for part in parts) * count // length, f"the result of {count:,} samples"
            )
            results = [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
        for result, part in zip(results, parts, strict=True):
            if part.shape != (length, *result.shape[1:]):
                raise InputError(
                    f"the batches cannot be joined: {length} samples gave an output of shape {part.shape}. "
                    "Leave out batch_size, or pass one batch at a time."
                )
            result[start : start + size] = part[: count - start]
    return results


def _filled(batch: Array, size: int) -> Array:
    """A short last batch repeats its samples, so that it needs no code of its own."""
    return batch if len(batch) == size else batch[np.arange(size) % len(batch)]
