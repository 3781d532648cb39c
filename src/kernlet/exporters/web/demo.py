"""What the demo page needs to know: the labels, and how the model wants its pictures."""

from typing import Any

import numpy as np

from kernlet.formats.network import Network
from kernlet.graph.core import Graph
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout
from kernlet.pictures.recipe import PictureOptions, choose_recipe
from kernlet.pictures.scaling import USUAL, Scaling, scale
from kernlet.support.errors import InputError


def demo_settings(
    network: Network, graph: Graph, labels: Labels, picture_options: PictureOptions
) -> dict[str, Any]:
    picture = _picture(network, labels, picture_options) if _takes_one_picture(network) else None
    if picture is None and picture_options != PictureOptions():
        raise InputError(
            "a scaling, resize or interpolation is for the demo page's pictures, and this model does not "
            "take just one picture. Leave it out: a bundle runs on the numbers that it is given."
        )
    return {"labels": _class_names(graph, labels), "picture": picture}


def _class_names(graph: Graph, labels: Labels) -> tuple[str, ...]:
    """None where they suit several outputs, as they may be those of either."""
    counts = [node.shape[1] for node in graph.outputs if len(node.shape) == 2]
    suited = [names for count in counts if len(names := labels.by_class(count)) == count]
    if len(suited) > 1:
        return ()
    return suited[0] if suited else labels.by_class(None)


def _takes_one_picture(network: Network) -> bool:
    try:
        (spec,) = network.inputs
        Layout.of(spec, may_lack_batch=not network.independent_samples)
    except (ValueError, InputError):
        return False
    return True


def _picture(network: Network, labels: Labels, picture_options: PictureOptions) -> dict[str, Any]:
    recipe = choose_recipe(network, network.inputs[0], labels, picture_options)
    layout, resizer = recipe.layout, recipe.resizer
    names = [*layout.scalings, *filter(None, [recipe.scaling])]
    offered = {name: _described(name, layout.channels) for name in names}
    return {
        "width": layout.width,
        "height": layout.height,
        "channels": layout.channels,
        "channelsFirst": layout.channel_axis == -3,
        "resize": resizer.fit,
        "interpolation": resizer.interpolation,
        "splitsPixels": resizer.splits_pixels,
        "scaling": recipe.scaling,
        "reason": recipe.reason,
        # An earlier page, from a cache or edited by the user, would take the first of `scalings` unasked.
        "scalings": offered if recipe.scaling else {},
        "candidates": {} if recipe.scaling else offered,
    }


def _described(scaling: Scaling, channels: int) -> dict[str, Any]:
    """What black and white become in each channel, and the sign that a model was trained so."""
    black, white = scale(np.array([[0] * channels, [255] * channels]), scaling, -1).tolist()
    return {
        "black": black,
        "white": white,
        "reversed": scaling is Scaling.CAFFE,
        "sign": USUAL.get(scaling, ""),
    }
