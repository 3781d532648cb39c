"""`predict` on Dask arrays: a task for each chunk of samples."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array
import dask.base
import numpy as np

from kernlet.graph.core import UNKNOWN, Array
from kernlet.model.executables import Executables
from kernlet.model.probing import Probe
from kernlet.runtime.model.batching import run_in_batches, sample_count
from kernlet.runtime.model.inputs import check_numbers, check_shape, numeric
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.cluster import Payload
from kernlet.support.errors import InputError

USUAL_CHUNK = 1024  # samples, where Dask does not know


def predict_lazily(
    probe: Probe, executables: Executables, payload: Payload, values: Sequence[Any], asked: int | None
) -> list[Any]:
    """`payload` holds the model that the tasks call."""
    network = probe.network
    if network.takes_text:
        raise InputError("a model that takes strings takes no Dask arrays. Call `predict` on each block.")
    arrays = _aligned(values, network.inputs)
    chunks = arrays[0].chunks[0]
    largest = USUAL_CHUNK if math.isnan(sum(chunks)) else max(*chunks, 1)
    samples = [(1, *array.shape[1:]) for array in arrays]
    size = _checked_batch_size(probe, samples, asked)
    is_independent = probe.independent
    if is_independent:  # every batch is filled up to one size, so that a worker compiles once
        size = math.ceil(largest / math.ceil(largest / size))
    elif not math.isnan(sum(chunks)):  # so that the batches are those of a local run
        arrays = [array.rechunk({0: math.ceil(largest / size) * size}) for array in arrays]
        size = min(size, max(len(arrays[0]), 1))

    shapes = [(size, *sample[1:]) for sample in samples]
    for array, shape, spec in zip(arrays, shapes, network.inputs, strict=True):
        check_shape(shape if spec.shape and spec.shape[0] else array.shape, spec)
    outputs = executables.trace(shapes).outputs
    for node, name in zip(outputs, network.output_names, strict=True):
        if node.dtype == UNKNOWN or node.shape[:1] != (size,):
            raise _not_by_sample(f"output {name!r} does not have a row of one shape for each sample")

    indexed = [
        item
        for number, array in enumerate(arrays)
        for item in (array, ["sample", *(f"{number}.{axis}" for axis in range(1, array.ndim))])
    ]
    empty = [np.empty((0, *node.shape[1:]), node.dtype) for node in outputs]
    together = dask.array.blockwise(
        partial(_predict_chunk, network.assignments),
        ["sample"],
        *(payload.in_graph(), None, size, None, is_independent, None, Payload(empty), None, *indexed),
        name=f"predict-{dask.base.tokenize(payload, size, *arrays)}",
        concatenate=True,
        align_arrays=False,
        meta=np.empty(0, object),
    )
    return [
        together.map_blocks(
            operator.getitem,
            place,
            new_axis=list(range(1, like.ndim)),
            chunks=(arrays[0].chunks[0], *like.shape[1:]),
            meta=like,
        )
        for place, like in enumerate(empty)
    ]


def _aligned(values: Sequence[Any], specs: Sequence[TensorSpec]) -> list[Any]:
    """Dask arrays, all cut between samples where the first that was given is, and nowhere else."""
    arrays = [
        value if isinstance(value, dask.array.Array) else numeric(value, spec)
        for value, spec in zip(values, specs, strict=True)
    ]
    for array, spec in zip(arrays, specs, strict=True):
        check_numbers(np.empty(0, array.dtype), spec)
        if not array.ndim:
            raise _not_by_sample(f"input {spec.name!r} has no axes")
        if math.isnan(sum(array.shape[len(arrays) == 1 :])):
            raise InputError(
                f"Dask does not know the shape of input {spec.name!r}. Call compute_chunk_sizes()."
            )
    if len(arrays) > 1:
        sample_count(arrays, specs)
    chunks = next(array.chunks[0] for array in arrays if isinstance(array, dask.array.Array))
    return [dask.array.asarray(array).rechunk((chunks, *array.shape[1:])) for array in arrays]


def _checked_batch_size(probe: Probe, samples: Sequence[tuple[int, ...]], asked: int | None) -> int:
    network = probe.network
    if network.state:
        raise _not_by_sample("the model is stateful")
    if not network.independent_samples and asked is None:
        raise InputError(
            "a graph model does not say whether its samples are independent. If they are, pass batch_size."
        )
    if (size := probe.batch_size(samples, asked)) is None:
        raise _not_by_sample("the model's inputs and outputs do not all have a batch axis")
    if asked is None and not probe.independent:
        raise InputError(
            "this model's samples may affect each other, so chunks could change its answers. "
            "Pass x.compute(), or say with batch_size which samples go together."
        )
    return size


def _not_by_sample(cause: str) -> InputError:
    return InputError(f"a Dask array is run in chunks of samples, but {cause}. Pass x.compute().")


def _predict_chunk(
    assignments: int, payload: Payload, size: int, fill: bool, empty: Payload, *arrays: Array
) -> Sequence[Array]:
    model = payload.open()
    if model._network.assignments != assignments:
        raise InputError(
            "the model's weights have changed since `predict` made this Dask array. Call it again."
        )
    names = [spec.name for spec in model.inputs]

    def run(batch: Sequence[Array]) -> list[Array]:
        return list(model.predict(dict(zip(names, batch, strict=True)), size))

    return run_in_batches(run, [np.asarray(array) for array in arrays], size, fill=fill) or list(empty.open())
