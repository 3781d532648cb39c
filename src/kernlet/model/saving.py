"""Saves a model for Keras 3. What is written is read back first, and must give the same answers."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kernlet.backends.registry import start_backend
from kernlet.engine.compiled import compile_function
from kernlet.engine.context import Trace, changed
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.formats.detection import read
from kernlet.formats.keras.files.archive import NOTES
from kernlet.formats.keras.files.loading import TRAINED_FOR
from kernlet.formats.keras.writing.archive import Saved, archive_bytes
from kernlet.formats.keras.writing.entries import saved_form
from kernlet.formats.keras.writing.rewriting import Rewriter
from kernlet.formats.network import Network
from kernlet.formats.widths import supplied
from kernlet.graph.assumptions import Assumptions
from kernlet.graph.core import BOOL, Array, Input, Shape
from kernlet.graph.extents import substitute
from kernlet.graph.free_shapes import trace_freely
from kernlet.model.comparing import TOLERANCE, difference
from kernlet.model.probing import Probe, traced_inputs
from kernlet.model.training import Trainable
from kernlet.runtime.model.inputs import held_dtype
from kernlet.runtime.model.interface import TensorSpec, sized, state_shape
from kernlet.support.errors import InputError, KernletError, ModelFormatError, UnsupportedError
from kernlet.support.files import replacing

SUFFIX = ".keras"
SMALL_EXTENTS = (32, 64, 96)  # tried for the free axes first, to keep the comparison short
MOST_DOUBLINGS = 16  # of a free extent, in search of a length that the model cuts to
ANY_WIDTH = 24  # of texts that are cut into as many tokens as they have
WORDS = np.array([b"", b"the", b"a", b"of the", b"It is good.", b"no, not 1"], object)


def save(model: Trainable, path: str | os.PathLike[str]) -> None:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix != SUFFIX:
        raise InputError(
            f"a model is saved in Keras 3's format, under a name that ends in .keras, got {path!r}."
        )
    saved, options, notes = as_keras_3(model), model._network.options, model._network.label_files.get(NOTES)
    if isinstance(notes, bytes) and not (options.inputs or options.outputs):
        saved = saved._replace(notes=notes)
    write_keras(saved, Path(path))


def write_keras(model: Saved, path: Path) -> None:
    content = archive_bytes(model)
    with replacing(path) as stream:
        stream.write(content)


def as_keras_3(model: Trainable) -> Saved:
    """Its config and its weights, as they are now."""
    network = model._network
    if network.saved is None:
        raise UnsupportedError(
            "this model is a graph of TensorFlow's ops. Only a model of Keras's layers can be saved. "
            "If it is a SavedModel with a keras_metadata.pb, load that file in place of the folder."
        )
    sizes = _sizes(network)
    batch, extent = sizes[0]
    saved, rewriter, edges = _rewritten(network, batch, extent)
    sizes += [(batch, edge) for edge in edges]
    if max(edges, default=0) > extent:  # a slice such as [:100] shows its end only on a longer axis
        saved, rewriter, _ = _rewritten(network, batch, extent := max(edges))
    if (fault := _fault(network, saved, sizes)) and (doubts := list(dict.fromkeys(rewriter.doubts))):
        saved, rewriter, _ = _rewritten(network, batch, extent, differing=doubts)
        fault = _fault(network, saved, sizes)
    if fault:
        doubts = list(dict.fromkeys(rewriter.doubts))
        cause = f" Keras 3 computes these layers in another way: {doubts}." if doubts else ""
        if not _fault(network, saved, [(batch, extent)]):
            cause += " Its steps depend on the size of its input: name one with shapes=."
        raise UnsupportedError(f"the model cannot be saved for Keras 3, as {fault}{cause}")
    for warning in dict.fromkeys(rewriter.warnings):
        warnings.warn(warning, stacklevel=4)
    if network.loss and network.options.outputs is None:  # from which a classifier tells what its scores mean
        saved.entry[TRAINED_FOR] = {"loss": network.loss}
    return saved


def _shapes(network: Network, batch: int, extent: int) -> list[Shape]:
    return [sized(spec.shape or (), batch, extent) for spec in network.inputs]


def _fits(network: Network, batch: int, extent: int) -> bool:
    with suppress(KernletError), changed(trace=Trace()):
        return bool(trace(network.function, traced_inputs(network, _shapes(network, batch, extent))))
    return False


def _sizes(network: Network) -> list[tuple[int, int]]:
    """Batches and free extents that it takes: two of each if it can, so that a fixed one would show."""
    fits = partial(_fits, network)
    unsettled = [spec.name for spec in network.inputs if spec.shape is None or None in spec.shape[1:]]
    extents: list[int] = []
    cause = ""
    if all(spec.shape is not None for spec in network.inputs):
        try:
            batch, usual = Probe(network).first_size()
        except (InputError, ModelFormatError) as problem:  # the weights may fit only an unusual size
            cause = f" Without it, {problem}"
        else:
            tried = (*SMALL_EXTENTS, usual, 2 * usual) if unsettled else (usual, usual)
            extents = list(islice((x for x in tried if fits(batch, x)), 2))
    if len(set(extents)) < (2 if unsettled else 1):
        raise UnsupportedError(
            f"Keras 3 needs the shape of the input {(unsettled or [network.inputs[0].name])[0]!r}, which the "
            f"model's file does not give. Name it, as in shapes=(None, 28, 28, 1).{cause}"
        )
    counts = dict.fromkeys([2, 3, batch, 2 * batch])
    batches = [*islice((x for x in counts if all(fits(x, extent) for extent in extents)), 2), batch]
    return list(zip(batches, extents, strict=False))


def _edges(assumed: Assumptions, extent: int) -> set[int]:
    """For each thing that a trace took for granted about its free extents, a near one that breaks it."""

    def holds(condition: int, other: int) -> bool:
        return bool(substitute(condition, lambda x: other if x.typical == extent else x.typical) >= 0)

    others = sorted({*range(1, 2 * extent), *(extent << x for x in range(1, MOST_DOUBLINGS))})
    others.sort(key=lambda other: abs(other - extent))
    nearest = (next((x for x in others if not holds(each, x)), None) for each in assumed.conditions())
    return set(filter(None, nearest))


def _rewritten(
    network: Network, batch: int, extent: int, differing: Sequence[str] = ()
) -> tuple[Saved, Rewriter, list[int]]:
    """Traced with names for the free extents, so that none is written as a number.

    It also gives the extents at which the model takes other steps, so that they can be checked.
    """
    dtypes = [*(spec.dtype for spec in network.inputs), BOOL]

    def attempt(shapes: list[Shape]) -> tuple[Saved, Rewriter] | UnsupportedError:
        *tensors, ruler = (Tensor(Input(*pair)()) for pair in zip(shapes, dtypes, strict=True))
        rewriter, found = Rewriter(network, differing), []

        def write() -> list[Tensor]:
            found.append(saved_form(rewriter.model(tensors)))
            return []

        try:
            with changed(trace=Trace()):
                supplied(lambda *_: ruler[0], write, [])
        except UnsupportedError as refusal:
            if network.options.custom:  # whose code may need plain numbers
                raise
            return refusal
        return found[0], rewriter

    declared = [*(spec.shape or () for spec in network.inputs), (1, None)]
    free = {(number, axis) for number, shape in enumerate(declared) for axis, x in enumerate(shape) if not x}
    traced = trace_freely(attempt, [*_shapes(network, batch, extent), (1, ANY_WIDTH)], free, set())
    if isinstance(traced.result, UnsupportedError):
        raise traced.result
    edges = _edges(traced.assumed, extent) if any(None in shape[1:] for shape in declared[:-1]) else ()
    return *traced.result, sorted(x for x in edges if _fits(network, batch, x))


def _fault(network: Network, saved: Saved, sizes: Sequence[tuple[int, int]]) -> str | None:
    """How the file's answers differ from the model's."""
    try:
        Probe(twin := read(archive_bytes(saved))).check()
        for number, size in enumerate(sizes):
            inputs, expected = _example(network, *size, is_padded=number > 0)
            for name, got, want in zip(cycle(network.output_names), _answers(twin, inputs), expected):
                if got.dtype != want.dtype:
                    return f"its output {name!r} would be {got.dtype} in place of {want.dtype}."
                if not (error := difference(got, want)) <= TOLERANCE:
                    return f"its output {name!r} would differ by {error:.2g} of its largest value."
    except KernletError as problem:
        return f"what was written fails its check: {problem}"
    return None


def _example(network: Network, batch: int, extent: int, is_padded: bool) -> tuple[list[Array], list[Array]]:
    """Made-up inputs, and the model's answers. Only small ones may be valid as ids."""
    shapes, random = _shapes(network, batch, extent), np.random.default_rng(0)
    fillers = [x.settings.get("mask_value") or 0 for x in network.saved[0].walk() if x.kind == "Masking"]
    for low, high in (-2, 2), (0, 5), (0, 2), (0, 1):
        inputs = [_made_up(*pair, low, high, random) for pair in zip(network.inputs, shapes, strict=True)]
        for x in inputs:
            if is_padded and x.ndim > 1 and x.shape[1] > 1 and x.dtype != object:
                # At the end, throughout, and at the start.
                x[0, -1] = x[1:-1] = x[-1, 0] = fillers[0] if fillers and x.dtype.kind == "f" else 0
        try:
            return inputs, _answers(network, inputs)
        except InputError as problem:
            failure = problem
    raise UnsupportedError(f"no made-up input suits it, so the result cannot be checked: {failure}")


def _made_up(spec: TensorSpec, shape: Shape, low: int, high: int, random: np.random.Generator) -> Array:
    if spec.dtype == object:
        return random.choice(WORDS, shape)
    values = random.uniform(low if spec.dtype.kind in "fi" else 0, high, shape)
    return (values > high / 2 if spec.dtype == bool else values).astype(spec.dtype)


def _answers(network: Network, inputs: Sequence[Array]) -> list[Array]:
    """A stateful model's are those of two calls."""
    inputs = [x.astype(held_dtype(spec)) for x, spec in zip(inputs, network.inputs, strict=True)]
    state = [np.zeros(state_shape(spec), spec.dtype) for spec in network.state]
    rulers, count = network.rulers(inputs), len(network.output_names)
    answers: list[Array] = []
    shapes = [(x.shape, x.dtype) for x in (*inputs, *state, *rulers)]
    executable = compile_function(network.function, shapes, start_backend("reference")).executable
    for _ in range(2 if state else 1):
        results = executable.run([*inputs, *state, *rulers])
        answers, state = [*answers, *results[:count]], results[count:]
    return answers
