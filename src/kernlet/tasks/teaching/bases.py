"""The part of a picture model that is kept: from pixels of 0 to 255 to a vector of features."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernlet.formats.keras.writing.archive import Saved, saved_layer
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.model.core import Model, executables_of, network_of
from kernlet.model.saving import as_keras_3
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout
from kernlet.pictures.presets import USUAL_SIDE
from kernlet.pictures.recipe import PictureOptions, Recipe, choose_recipe
from kernlet.pictures.scaling import USUAL, Scaling, scale
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.tasks.feature_maps import ClassifierHead
from kernlet.tasks.models import wrong_kind

BASE = "base"  # the name of the old model inside the new one
MOST_FEATURES = 2**15  # which VGG's flattened maps stay below


class Base(NamedTuple):
    layers: list[Saved]  # the scaling, the old model and a pooling
    shape: tuple[int | None, ...]  # of a batch of pictures
    recipe: Recipe  # with the scaling that the layers do
    last: str  # the old layer that gives the features


def base_of(
    model: Model, cut_at: Callable[[str], Model], labels: Labels, options: PictureOptions, layer: str | None
) -> Base:
    """`cut_at` opens the model again, up to a layer. Without `layer`, the old classifier is cut off."""
    network = network_of(model)
    if network.saved is None:
        raise UnsupportedError(
            "this model is a graph of TensorFlow's ops, and a .keras file can hold only Keras's layers. "
            "Use the Keras or TF.js layers model that it was made from."
        )
    if len(model.inputs) != 1 or network.state:
        raise wrong_kind(model, "training on pictures", "a model that takes one picture and has no state")
    recipe = _recipe(model, labels, options)
    (width, height), layout = recipe.size_for((0, 0)), recipe.layout
    shape = layout.batch(np.empty((height, width, layout.channels), bool)).shape
    layer = layer or _before_classifier(executables_of(model).trace([shape]))
    kept = cut_at(layer) if layer else model
    (features,) = executables_of(kept).trace([shape]).outputs
    saved = as_keras_3(kept)
    saved.entry["config"]["name"] = BASE
    layers = [*_scaling(recipe), saved, *_pooling(features, layout)]
    return Base(layers, (None, *shape[1:]), recipe, layer or features.origin)


def _recipe(model: Model, labels: Labels, options: PictureOptions) -> Recipe:
    recipe = choose_recipe(network_of(model), model.inputs[0], labels, options)
    if not all(recipe.size_for((0, 0))):
        raise InputError(
            f"the model takes pictures of any size. Name their side with --size. Many use {USUAL_SIDE}."
        )
    if recipe.scaling is None:
        rows = "".join(f"\n  {x:<6}  if trained with {USUAL[x]}" for x in recipe.layout.scalings)
        raise InputError(
            "the model's file does not say how pixels were scaled in its training, and a wrong scaling "
            f"spoils its features. Name it with --scale:{rows}"
        )
    return replace(recipe, dtype=FLOAT32)


def _before_classifier(graph: Graph) -> str | None:
    """The layer whose output the old classifier takes, or None for a backbone that has none."""
    if len(graph.outputs) > 1:
        raise InputError(
            "the model has several outputs. Name the layer whose features to use with --layer: "
            "`kernlet info --nested` lists them."
        )
    head = ClassifierHead.of(graph)
    if head.output.size > max(head.output.shape):  # it gives maps
        return None
    if head.dense:
        # The old hidden layers go too, as they kept only what told the old classes apart.
        first = next((x for x in head.top if x.inputs[0].size <= MOST_FEATURES), head.dense[-1])
        node = head.pooling or _input_of(first)
    elif head.pooling and head.last_conv and not head.gives_logits:  # that conv scores the classes
        node = _input_of(head.last_conv)
    else:
        return None
    if not node.origin:
        raise InputError("nothing is left of the model without its classifier. Name a layer with --layer.")
    return node.origin


def _input_of(product: Node) -> Node:
    """Of the whole layer, which may pad or transpose first."""
    node = product
    while node.origin == product.origin and node.inputs:
        node = next(x for x in node.inputs if not x.static)
    return node


def _data_format(layout: Layout) -> str:
    return "channels_first" if layout.channel_axis == -3 else "channels_last"


def _scaling(recipe: Recipe) -> list[Saved]:
    """One that treats the colours apart is a fixed 1x1 conv, as `caffe` also swaps them."""
    assert recipe.scaling is not None
    if recipe.scaling is Scaling.RAW:
        return []
    if not recipe.scaling.needs_colour:
        black, white = scale(np.array([0, 255]), recipe.scaling, None).tolist()
        return [saved_layer("Rescaling", "scaling", scale=(white - black) / 255, offset=black)]
    pixels = np.eye(4, recipe.layout.channels, -1) * 255  # black, and then each colour
    scaled = scale(pixels, recipe.scaling, -1)
    weights = [((scaled[1:] - scaled[0]) / 255)[None, None], scaled[0]]
    window = {"kernel_size": [1, 1], "strides": [1, 1], "dilation_rate": [1, 1], "padding": "valid"}
    settings = {"filters": 3, "activation": "linear", "data_format": _data_format(recipe.layout)}
    return [saved_layer("Conv2D", "scaling", weights, trainable=False, **window, **settings)]


def _pooling(features: Node, layout: Layout) -> list[Saved]:
    match len(features.shape):
        case 2:
            return []
        case 3:
            return [saved_layer("GlobalAveragePooling1D", "pooling")]
        case 4:
            return [saved_layer("GlobalAveragePooling2D", "pooling", data_format=_data_format(layout))]
    return [saved_layer("Flatten", "pooling")]
