"""The data of `fit` and `evaluate`, a batch at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.trees import arrays_in, map_arrays
from kernlet.graph.core import FLOAT32, Array
from kernlet.runtime.model.inputs import checked_arrays, held, one_for_each
from kernlet.runtime.model.interface import Interface, TensorSpec
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError
from kernlet.support.settings import checked_count
from kernlet.train.objective import for_each_output

BATCH_SIZE = 32


class Batch(NamedTuple):
    inputs: list[Any]
    targets: list[Any]  # for each output, or None
    weights: list[Any]

    @property
    def samples(self) -> int:
        return len(self.inputs[0])

    @property
    def arguments(self) -> tuple[Any, list[Any], list[Any]]:
        """As `fit` takes them: a single input is no list."""
        return self.inputs if len(self.inputs) > 1 else self.inputs[0], self.targets, self.weights

    def rows(self, chosen: slice | Array) -> "Batch":
        return map_arrays(lambda x: x[chosen], self)  # type: ignore[no-any-return]


def _by_output(given: Any, model: Interface, what: str) -> list[Array | None]:
    """A list of numbers is one array."""
    names = model.output_names
    is_one = not isinstance(given, dict) and (
        not isinstance(given, list | tuple)
        or len(given) != len(names)
        or not all(x is None or hasattr(x, "shape") for x in given)
    )
    listed = [given] * len(names) if is_one else for_each_output(given, names, what)
    arrays = [None if x is None else np.asarray(x) for x in listed]
    for array in arrays:
        if array is not None and (array.dtype.kind not in "biuf" or not array.ndim):
            raise InputError(
                f"{what} must be numbers, with an axis for the samples, got {array.dtype} {array.shape}."
            )
    return arrays


def _with_last_axis(x: Any, shape: tuple[int | None, ...] | None) -> Any:
    return x[..., None] if isinstance(x, np.ndarray) and (shape or ())[x.ndim :] == (1,) else x


def conformed(x: Any, specs: Sequence[TensorSpec]) -> Any:
    """Keras takes a list for a single input too, and adds a last axis of 1 that an array lacks."""
    if len(specs) == 1 and isinstance(x, list | tuple) and len(x) == 1 and isinstance(x[0], np.ndarray):
        (x,) = x
    shapes = {spec.name: spec.shape for spec in specs}
    if isinstance(x, dict):
        return {key: _with_last_axis(item, shapes.get(key)) for key, item in x.items()}
    if isinstance(x, list | tuple) and len(x) == len(specs) > 1:
        return list(map(_with_last_axis, x, shapes.values()))
    return _with_last_axis(x, specs[0].shape)


def batch_of(model: Interface, x: Any, y: Any = None, sample_weight: Any = None) -> Batch:
    """Nothing is copied yet, so that a mapped file stays on the disk."""
    inputs = [
        np.asarray(item, object if is_text(spec) else None)
        for item, spec in zip(one_for_each(conformed(x, model.inputs), model), model.inputs, strict=True)
    ]
    batch = Batch(inputs, _by_output(y, model, "y"), _by_output(sample_weight, model, "sample_weight"))
    if len(counts := {item.shape[:1] for item in arrays_in(batch)}) != 1 or counts & {(), (0,)}:
        raise InputError(
            "x, y and sample_weight need the same number of samples, and at least one. "
            f"Their shapes are {[item.shape for item in arrays_in(batch)]}."
        )
    return batch


def ready(model: Interface, batch: Batch, class_weight: Mapping[int, float] | None = None) -> Batch:
    """Checked, and in the dtypes of kernels."""
    checked = checked_arrays(batch.arguments[0], model)
    weights = batch.weights if class_weight is None else [_by_class(batch, class_weight)]
    floats = map_arrays(lambda x: x.astype(FLOAT32, copy=False), (batch.targets, weights))
    return Batch(list(map(held, checked, model.inputs)), *floats)


def _by_class(batch: Batch, class_weight: Mapping[int, float]) -> Array:
    (y, *others), (given, *_) = batch.targets, batch.weights
    if others or y is None or given is not None:
        raise InputError("class_weight needs targets for a model with one output, and no sample_weight.")
    try:
        by_number = {int(key): float(value) for key, value in class_weight.items()}  # JSON's keys are text
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"class_weight must be a dict from class numbers to weights, got {class_weight!r:.200}."
        ) from None
    classes = y if y.ndim == 1 else y[..., 0] if y.shape[-1] == 1 else y.argmax(-1)
    return np.vectorize(lambda x: by_number.get(round(float(x)), 1.0), [FLOAT32])(classes)  # type: ignore[no-any-return]


class Epochs(NamedTuple):
    """`batches` gives those of the next epoch, and `anew` those of a first one."""

    batches: Callable[[], Iterable[Batch]]
    anew: Callable[[], Iterable[Batch]]
    steps: int | None  # in each, if that is known


def are_arrays(x: Any) -> bool:
    """Whether it is a model's inputs, and not a source of batches."""
    is_several = isinstance(x, list | tuple) and len(x) > 0 and not any(isinstance(item, tuple) for item in x)
    return is_several or isinstance(x, dict) or hasattr(x, "shape")


def epochs_of(
    model: Interface, x: Any, y: Any, weights: Any, size: int | None, steps: int | None, shuffler: Any = None
) -> Epochs:
    steps = checked_count("steps", steps)
    if y is not None or are_arrays(x):
        return from_arrays(batch_of(model, x, y, weights), checked_count("batch_size", size), shuffler, steps)
    if weights is not None:
        raise InputError("an iterable gives its own weights, as batches of (x, y, sample_weight).")
    return from_batches(model, x, steps, shuffler)


def from_arrays(
    whole: Batch, size: int | None, shuffler: np.random.Generator | None, steps: int | None
) -> Epochs:
    starts = range(0, whole.samples, size := size or BATCH_SIZE)

    def one_pass() -> Iterator[Batch]:
        order = shuffler.permutation(whole.samples) if shuffler else None
        return (whole.rows(slice(x, x + size) if order is None else order[x : x + size]) for x in starts)

    return _in_steps(one_pass, steps, len(starts))


def from_batches(
    model: Interface, source: Any, steps: int | None, shuffler: np.random.Generator | None = None
) -> Epochs:
    """From anything that gives (x, y) or (x, y, sample_weight): an iterable, or a Keras `Sequence`."""
    is_indexed = isinstance(source, Sized) and hasattr(source, "__getitem__")
    if not (is_indexed or isinstance(source, Iterable)):
        raise InputError("give the targets as `y`, or pass an iterable of (x, y) batches.")

    def one_pass() -> Iterator[Batch]:
        order = list(range(len(source))) if is_indexed else []
        if shuffler and not isinstance(source, list | tuple):
            shuffler.shuffle(order)
        for item in map(source.__getitem__, order) if is_indexed else source:
            item = (item,) if hasattr(item, "shape") else item
            if isinstance(item, list) and len(model.inputs) == 1:  # as from PyTorch's DataLoader
                item = tuple(item)
            if not isinstance(item, tuple) or len(item) not in (1, 2, 3):
                raise InputError(
                    f"each batch must be (x, y) or (x, y, sample_weight), got {type(item).__name__}."
                )
            yield batch_of(model, *item)
        getattr(source, "on_epoch_end", lambda: None)()

    return _in_steps(one_pass, steps, len(source) if is_indexed else None)


def _in_steps(one_pass: Callable[[], Iterator[Batch]], steps: int | None, count: int | None) -> Epochs:
    """As in Keras, an epoch goes on where the last one stopped, and ends early if the data does."""
    if not steps:
        return Epochs(one_pass, one_pass, count)
    rest: Iterator[Batch] = iter(())

    def batches() -> Iterator[Batch]:
        nonlocal rest
        if first := next(rest, None) or next(rest := one_pass(), None):
            yield first
            yield from itertools.islice(rest, steps - 1)

    return Epochs(batches, lambda: itertools.islice(one_pass(), steps), min(steps, count or steps))
