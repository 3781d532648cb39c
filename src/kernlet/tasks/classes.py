"""Any picture classifier: its top labels, its embeddings, and where in the picture it sees a class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, Unpack

import numpy as np
from PIL import Image

from kernlet.errors import InputError, UnsupportedError
from kernlet.graph.core import Array, Graph
from kernlet.model.core import Model, executables_of, network_of
from kernlet.model.loading import Source
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout, Resize
from kernlet.pictures.reading import Picture, image_of
from kernlet.pictures.recipe import choose_recipe
from kernlet.pictures.scaling import Scaling, scale
from kernlet.tasks.heads import Head
from kernlet.tasks.models import (
    Loading,
    checked_most,
    labels_for,
    open_model,
    outputs_of,
    sigmoid,
    wrong_kind,
)
from kernlet.tensor.core import Tensor
from kernlet.tensor.engine import checked_count

USUAL_SIDE = 224  # for a model that takes any size

Choice = TypeVar("Choice", Scaling, Resize)


@dataclass(frozen=True)
class Category:
    label: str  # the index as text, if it has no name
    score: float  # from 0 to 1
    index: int


class ImageClassifier:
    def __init__(
        self,
        source: Source,
        *,
        labels: Sequence[str] | None = None,
        top: int | None = 5,
        scale: str | None = None,
        resize: str | None = None,
        size: int | None = None,
        **options: Unpack[Loading],
    ) -> None:
        """`scale` and `resize` are as for `kernlet run`, which also chooses them in the same way."""
        if source is None:
            raise InputError("classifying needs a model of yours: there is no published one.")
        self._top, side = checked_most("top", top), checked_count("size", size) or USUAL_SIDE
        self._model = model = open_model(source, "", options)
        self._layout, classes = _layout_and_classes(model)
        self._size = self._layout.width or side, self._layout.height or side
        found = labels_for(source, model, labels)
        self._recipe = choose_recipe(
            network_of(model), found, _choice("scale", Scaling, scale), _choice("resize", Resize, resize)
        )
        self.scale, self.scale_reason = self._recipe.scaling_for(model.inputs[0])
        self.labels = _fitted(found, classes)
        self._head = Head.of(executables_of(model).trace([self._batch(Image.new("RGB", (1, 1))).shape]))
        self._gives_logits = self._head.gives_logits
        self.has_activation_map = self._head.is_chain

    def __call__(self, picture: Picture) -> list[Category]:
        """The likeliest first. A model's logits are made probabilities."""
        scores = outputs_of(self._model, self._batch(picture))[0].ravel().astype(float)
        if self._gives_logits:
            scores = sigmoid(scores) if len(scores) == 1 else np.exp(scores - np.logaddexp.reduce(scores))
        if len(scores) == 1 and len(self.labels) == 2:
            scores = np.append(1 - scores, scores)
        ranked = np.argsort(-scores, kind="stable")[: self._top].tolist()
        return [Category(self.labels[index], float(scores[index]), index) for index in ranked]

    def embed(self, picture: Picture) -> Array:
        """A vector: the average of the last feature maps, or else what the last dense layer takes."""
        features = self._features(picture)
        return features.mean((0, 1)) if self._head.pooling else features.ravel()

    def activation_map(self, picture: Picture, label: str | int | None = None) -> Array:
        """How much each pixel speaks for a class, by default the likeliest: from 0 to 1."""
        head, image = self._head, image_of(picture, self._layout.channels)
        if not self.has_activation_map:
            raise UnsupportedError(
                "an activation map needs a model that ends in global average pooling and dense layers."
            )
        index = self(image)[0].index if label is None else self._index(label)
        is_opposite = index == 0 and head.output.size < len(self.labels)  # of the one logit
        maps = self._features(image)
        weights = head.slopes(maps.sum((0, 1)), min(index, head.output.size - 1)) * (-1 if is_opposite else 1)
        coarse = np.maximum(maps @ weights, 0)
        coarse = (coarse - coarse.min()) / (np.ptp(coarse) or 1)
        return self._layout_back(Image.fromarray(coarse.astype(np.float32)), image.size)

    def _layout_back(self, coarse: Image.Image, size: tuple[int, int]) -> Array:
        """Undoes the resizing. What a crop cut off is 0."""
        ratios = [own / model for own, model in zip(size, self._size, strict=True)]
        ratio = {Resize.CROP: min(ratios), Resize.PAD: max(ratios)}.get(self._recipe.resize)
        seen = [ratio * side for side in self._size] if ratio else size  # in the picture's pixels
        (left, right), (top, bottom) = (
            (cells * (1 - own / span) / 2, cells * (1 + own / span) / 2)
            for cells, own, span in zip(coarse.size, size, seen, strict=True)
        )
        extent = left, top, right, bottom
        return np.array(coarse.transform(size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR))

    def _index(self, label: str | int) -> int:
        if label in self.labels:
            return self.labels.index(label)
        if isinstance(label, int | np.integer) and 0 <= label < len(self.labels):
            return int(label)
        raise InputError(
            f"there is no class {label!r}. Give one of `labels`, or an index below {len(self.labels)}."
        )

    def _batch(self, picture: Picture) -> Array:
        layout = self._layout
        resized, _ = layout.resize(image_of(picture, layout.channels), self._recipe.resize, self._size)
        return scale(layout.batch(resized), self.scale, layout.channel_axis)

    def _features(self, picture: Picture) -> Array:
        """With the channels last."""
        (features,) = outputs_of(self._trunk, self._batch(picture))
        axis = self._head.features[1]
        return np.moveaxis(features, axis - 1, -1) if axis > 0 else features

    @cached_property
    def _trunk(self) -> Model:
        network, executables = network_of(self._model), executables_of(self._model)

        def features(x: Tensor) -> list[Tensor]:
            return [Tensor(Head.of(Graph((x.node,), (network.function(x)[0].node,))).features[0])]

        trunk = replace(network, function=features, output_names=("features",))
        return Model(trunk, backend=executables.backend.name, threads=executables.threads)


def _layout_and_classes(model: Model) -> tuple[Layout, int]:
    try:
        match model.inputs, [spec.shape for spec in model.outputs]:
            case [spec], [(_, int(classes)) | (_, 1, 1, int(classes))]:
                return Layout.of(spec), classes
    except InputError:
        pass
    raise wrong_kind(
        model, "ImageClassifier", "a model that takes one picture and gives one score for each class"
    )


def _fitted(labels: Labels, classes: int) -> tuple[str, ...]:
    names = labels.by_class(2 if classes == 1 < len(labels.names) else classes) or [""] * classes
    if len(names) != classes and (len(names), classes) != (2, 1):
        raise InputError(f"there are {len(names)} labels for the model's {classes} classes. Pass labels=.")
    return tuple(name or str(index) for index, name in enumerate(names))


def _choice(name: str, kind: type[Choice], value: Any) -> Choice | None:
    if value is not None and value not in list(kind):
        raise InputError(f"{name} must be one of {', '.join(kind)}, got {value!r}.")
    return None if value is None else kind(value)
