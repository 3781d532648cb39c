"""A task's model: where it is published, and whether it is of the right kind."""

import os
from collections.abc import Mapping, Sequence, Set
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.graph.core import Array
from kernlet.model.core import Model, network_of
from kernlet.model.loading import Custom, Source, load
from kernlet.pictures.labels import Labels, find_labels
from kernlet.pictures.notes import Notes
from kernlet.support.errors import InputError
from kernlet.support.settings import checked_count

_HUB = "https://tfhub.dev/{}/1/default/1/model.json?tfjs-format=file"
_STORAGE = "https://storage.googleapis.com/tfjs-models/savedmodel/"
PUBLISHED = {
    "BlazeFace": _HUB.format("tensorflow/tfjs-model/blazeface"),
    "FaceMesh": _HUB.format("mediapipe/tfjs-model/facemesh"),
    "HandPose's palm detector": _HUB.format("mediapipe/tfjs-model/handdetector"),
    "HandPose's skeleton": _HUB.format("mediapipe/tfjs-model/handskeleton"),
    "CocoSSD": _STORAGE + "ssdlite_mobilenet_v2/model.json",
    "BodyPix": _STORAGE + "bodypix/mobilenet/float/075/model-stride16.json",
}


class Loading(TypedDict, total=False):
    """The arguments of `load` that every task passes on."""

    backend: str | None
    threads: int | None
    weights: Source | None
    custom: Custom | None
    trained_with: str | None
    signature: str | None


def open_model(source: Source | None, name: str, options: Loading) -> Model:
    if unknown := options.keys() - Loading.__annotations__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    return load(PUBLISHED[name] if source is None else source, **options)


def for_detector(options: Loading) -> Loading:
    """A file of weights, or a signature, belongs to the main model alone."""
    return options | Loading(weights=None, signature=None)


def labels_for(source: Source | None, model: Model, given: Sequence[str] | None) -> Labels:
    """Those that were given, or else those in or beside the model."""
    if isinstance(given, str | bytes | os.PathLike | Mapping | Set):
        raise InputError(
            f"labels must be a list of names in the classes' order, not a {type(given).__name__}."
        )
    found = Labels(notes.labels) if (notes := Notes.of(network_of(model))) else Labels()
    if isinstance(source, str | os.PathLike):
        found = find_labels(os.fspath(source), network_of(model))
    if given is None:
        return found
    return Labels(tuple(map(str, given)), teachable=found.teachable, is_given=True)


def wrong_kind(model: Model, task: str, expected: str) -> InputError:
    inputs, outputs = (
        ", ".join(str(spec.shape) for spec in specs) for specs in (model.inputs, model.outputs)
    )
    return InputError(f"{task} needs {expected}. This model takes {inputs} and gives {outputs}.")


def picture_size(model: Model) -> tuple[int | None, int | None] | None:
    """The height and width of its one input, if that is a batch of colour pictures."""
    match [spec.shape for spec in model.inputs]:
        case [(None | 1, height, width, 3)]:
            return height, width
    return None


def outputs_of(model: Model, x: Tensor | Array) -> list[Array]:
    """Each without its batch axis."""
    results = model(x) if isinstance(x, Tensor) else model.predict(x)
    return [np.asarray(result)[0] for result in (results if isinstance(results, tuple) else [results])]


def checked_share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, got {value!r}.")
    return float(value)


def checked_most(name: str, value: int | None) -> int:
    """None is no limit."""
    return checked_count(name, value) or 2**31 - 1


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.tanh(logits * 0.5) * 0.5 + 0.5)
