"""What the demo page needs to know: the labels, and how the model wants its pictures."""

from typing import Any

import numpy as np

from kernlet.errors import InputError
from kernlet.formats.network import Network
from kernlet.graph.core import Graph
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout
from kernlet.pictures.recipe import Wishes, choose_recipe
from kernlet.pictures.scaling import Scaling, scale


def demo_settings(network: Network, graph: Graph, labels: Labels, scaling: Scaling | None) -> dict[str, Any]:
    counts = [node.shape[1] for node in graph.outputs if len(node.shape) == 2]
    names = labels.names if len(labels.names) in counts else labels.by_class(None)
    return {"labels": names, "picture": _picture(network, labels, scaling)}


def _picture(network: Network, labels: Labels, scaling: Scaling | None) -> dict[str, Any] | None:
    try:
        (spec,) = network.inputs
        layout = Layout.of(spec, may_lack_batch=not network.independent_samples)
    except (ValueError, InputError):
        return None
    recipe = choose_recipe(network, spec, labels, Wishes(scaling))
    offered = dict.fromkeys([*layout.scalings, *filter(None, [recipe.scaling])])
    return {
        "width": layout.width,
        "height": layout.height,
        "channels": layout.channels,
        "channelsFirst": layout.channel_axis == -3,
        "resize": recipe.resizer.fit,
        "scaling": recipe.scaling,
        "reason": recipe.reason,
        "scalings": {item: _ends(item, layout.channels) for item in offered},
    }


def _ends(scaling: Scaling, channels: int) -> dict[str, Any]:
    """What black and white become in each channel."""
    black, white = scale(np.array([[0] * channels, [255] * channels]), scaling, -1).tolist()
    return {"black": black, "white": white, "reversed": scaling is Scaling.CAFFE}
