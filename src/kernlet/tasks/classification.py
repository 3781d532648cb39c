"""Any picture classifier: its top labels, its embeddings, and where in the picture it sees a class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np
from PIL import Image

from kernlet.engine.tensor import Tensor
from kernlet.formats.network import Network
from kernlet.graph.core import Array, Graph
from kernlet.graph.nested import expand_composites
from kernlet.model.core import Model, executables_of, network_of
from kernlet.model.loading import Source
from kernlet.model.opening import Opened
from kernlet.pictures.choosing import unknown_scaling
from kernlet.pictures.cropping import own_window
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout
from kernlet.pictures.presets import USUAL_SIDE
from kernlet.pictures.reading import Picture, values_of
from kernlet.pictures.recipe import PictureOptions, choice, choose_recipe
from kernlet.pictures.resizing import Size, Window
from kernlet.pictures.scaling import Scaling
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.settings import checked_count
from kernlet.tasks.activations import Activation, activation_for
from kernlet.tasks.feature_maps import ClassifierHead
from kernlet.tasks.grad_cam import grad_cam
from kernlet.tasks.models import (
    Loading,
    checked_most,
    labels_for,
    open_model,
    outputs_of,
    wrong_kind,
)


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
        interpolation: str | None = None,
        size: int | None = None,
        activation: str | None = None,
        **options: Unpack[Loading],
    ) -> None:
        """`scale`, `resize` and `interpolation` are as for `kernlet run`.

        Without a `scale`, a model whose file proves none refuses every picture. `activation` is for a model
        that gives logits: "softmax", or "sigmoid" where a picture may be of several classes.
        """
        if source is None:
            raise InputError("classifying needs a model of yours: there is no published one.")
        self._top, side = checked_most("top", top), checked_count("size", size)
        picture_options = PictureOptions.named(scale, resize, interpolation)
        self._activation = choice("activation", Activation, activation)
        self._model = model = open_model(source, "", options)
        classes, found = _class_count(model), labels_for(source, model, labels)
        recipe = choose_recipe(network_of(model), model.inputs[0], found, picture_options)
        if side:
            recipe = replace(recipe, size=(side, side))
        if None in (recipe.layout.width, recipe.layout.height) and not (recipe.size or recipe.resizes_itself):
            raise InputError(
                "the model takes pictures of any size, and its file does not say at which it was trained. "
                f"Name the side with --size, or size= in Python. Many use {USUAL_SIDE}."
            )
        self._recipe, self.scale, self.scale_reason = recipe, recipe.scaling, recipe.reason
        self.labels = _fitted(found, classes)
        sample, _ = recipe.pixels(np.zeros((USUAL_SIDE, USUAL_SIDE), np.uint8))
        self._head = ClassifierHead.of(executables_of(model).trace([sample.shape]))
        self._gives_logits, self._is_lone_number = self._head.gives_logits, classes == 1 and not found.names
        if self._activation and not self._gives_logits:
            raise InputError("the model gives probabilities already. Leave out the activation.")

    def __call__(self, picture: Picture) -> list[Category]:
        """The likeliest first. A model's logits are made probabilities."""
        return self._ranked(self._batch(picture))

    def compare_scalings(self, picture: Picture) -> dict[Scaling, list[Category]]:
        """The answer under each usual scaling, for choosing one."""
        recipe, (pixels, _) = self._recipe, self._recipe.pixels(picture)
        return {scaling: self._ranked(recipe.scaled(pixels, scaling)) for scaling in recipe.layout.scalings}

    def embed(self, picture: Picture) -> Array:
        """A vector: the average of the last feature maps, or else what the last dense layer takes."""
        features = self._features(picture)
        return features.mean((0, 1)) if self._head.pooling else features.ravel()

    @cached_property
    def has_activation_map(self) -> bool:
        try:
            return bool(self._grad_cam and self._own_window((USUAL_SIDE, USUAL_SIDE)))
        except UnsupportedError:
            return False

    def activation_map(self, picture: Picture, label: str | int | None = None) -> Array:
        """Grad-CAM: how much each pixel speaks for a class, by default the likeliest, from 0 to 1."""
        values, logits = values_of(picture, self._recipe.layout.channels), self._head.output.size
        index = self(values)[0].index if label is None else self._index(label)
        weights = np.zeros((1, logits), np.float32)
        weights[0, min(index, logits - 1)] = -1 if index == 0 and logits < len(self.labels) else 1
        coarse = self._grad_cam.predict([self._batch(values), weights])[0]
        coarse = (coarse - coarse.min()) / (np.ptp(coarse) or 1)
        return self._layout_back(Image.fromarray(coarse), (values.shape[1], values.shape[0]))

    def _layout_back(self, coarse: Image.Image, size: Size) -> Array:
        """Undoes the resizing, and the model's own crop. What was cut off is 0."""
        outer = np.reshape(self._recipe.resizer.window(size, self._recipe.size_for(size)), (2, 2))
        start, end = outer[0] + np.reshape(self._own_window(size), (2, 2)) * (outer[1] - outer[0])
        extent = (np.array([(0, 0), size]) - start) * coarse.size / (end - start)  # in cells
        return np.array(
            coarse.transform(size, Image.Transform.EXTENT, extent.ravel().tolist(), Image.Resampling.BILINEAR)
        )

    def _own_window(self, size: Size) -> Window:
        if not (self._recipe.crops_itself or self._recipe.resizes_itself):  # perhaps to its proportions
            return 0, 0, 1, 1
        layout, (width, height) = self._recipe.layout, self._recipe.size_for(size)
        shape = layout.batch(np.empty((height, width, layout.channels), bool)).shape
        return own_window(
            expand_composites(executables_of(self._model).trace([shape])), layout, height, width
        )

    def _index(self, label: str | int) -> int:
        if label in self.labels:
            return self.labels.index(label)
        if isinstance(label, int | np.integer) and 0 <= label < len(self.labels):
            return int(label)
        raise InputError(
            f"there is no class {label!r}. Give one of `labels`, or an index below {len(self.labels)}."
        )

    def _batch(self, picture: Picture) -> Array:
        if self.scale is None:
            raise scaling_refusal(self, picture, "this picture")
        return self._recipe.scaled(self._recipe.pixels(picture)[0], self.scale)

    def _ranked(self, batch: Array) -> list[Category]:
        scores = outputs_of(self._model, batch)[0].ravel().astype(float)
        if self._gives_logits:
            loss = network_of(self._model).loss
            activation = self._activation or activation_for(loss, is_lone_number=self._is_lone_number)
            scores = activation(scores)
        if len(scores) == 1 and len(self.labels) == 2:
            scores = np.append(1 - scores, scores)
        ranked = np.argsort(-scores, kind="stable")[: self._top].tolist()
        return [Category(self.labels[index], float(scores[index]), index) for index in ranked]

    def _features(self, picture: Picture) -> Array:
        """With the channels last."""
        (features,) = outputs_of(self._trunk, self._batch(picture))
        axis = self._head.features[1]
        return np.moveaxis(features, axis - 1, -1) if axis > 0 else features

    @cached_property
    def _trunk(self) -> Model:
        network = network_of(self._model)

        def features(x: Tensor) -> list[Tensor]:
            return [Tensor(ClassifierHead.of(Graph((x.node,), (network.function(x)[0].node,))).features[0])]

        return self._beside(replace(network, function=features, output_names=("features",)))

    @cached_property
    def _grad_cam(self) -> Model:
        return self._beside(grad_cam(network_of(self._model), self._head.output.size))

    def _beside(self, network: Network) -> Model:
        executables = executables_of(self._model)
        return Model(Opened.of(network), backend=executables.backend.name, threads=executables.threads)


def scaling_refusal(classifier: ImageClassifier, picture: Picture, name: str) -> InputError:
    answers = classifier.compare_scalings(picture).items()
    return unknown_scaling(
        {scaling: f"{best.score:6.1%}  {best.label}" for scaling, (best, *_) in answers}, name
    )


def _class_count(model: Model) -> int:
    try:
        match model.inputs, [spec.shape for spec in model.outputs]:
            case [spec], [(_, int(classes)) | (_, 1, 1, int(classes))]:
                Layout.of(spec)
                return classes
    except InputError:
        pass
    raise wrong_kind(
        model, "ImageClassifier", "a model that takes one picture and gives one score for each class"
    )


def _fitted(labels: Labels, classes: int) -> tuple[str, ...]:
    """A single output is the probability of class 1, as Keras numbers two classes."""
    names = labels.by_class(2 if classes == 1 < len(labels.names) else classes) or [""] * max(classes, 2)
    if len(names) != classes and (len(names), classes) != (2, 1):
        raise InputError(f"there are {len(names)} labels for the model's {classes} classes. Pass labels=.")
    return tuple(name or str(index) for index, name in enumerate(names))
