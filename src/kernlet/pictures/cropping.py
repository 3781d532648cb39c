"""Which part of a picture is left by a model that crops it itself."""

import numpy as np

from kernlet.graph.core import Array, Graph, Node
from kernlet.graph.evaluator import evaluate
from kernlet.graph.movement import Pad
from kernlet.pictures.layout import Layout
from kernlet.pictures.preprocessing import prepared
from kernlet.pictures.resizing import Window
from kernlet.support.errors import UnsupportedError

_TOLERANCE = 0.05  # of a side. A resize bends the ends of a ramp, or makes stairs of it


def own_window(graph: Graph, layout: Layout, height: int, width: int) -> Window:
    """In shares of the input's sides. Ramps that go through the model's first steps show where each lands."""
    (picture,) = graph.inputs
    ends = tuple(_unpadded(graph, node) for node in prepared(graph, picture))

    def through(plane: Array | float) -> list[Array]:
        pixels = np.broadcast_to(plane, (height, width, layout.channels)).astype(picture.dtype)
        return [x.astype(float) for x in evaluate(Graph((picture,), ends), [layout.batch(pixels)])]

    def edges(places: Array) -> Array:
        ramps = zip(through(0), through(1), through(places), strict=True)
        found = np.array([_edges(*each, len(places.ravel())) for each in ramps])
        if not (np.ptp(found, axis=0) <= _TOLERANCE).all():
            raise UnsupportedError("the model crops the picture in a way that a map cannot be laid back on.")
        return np.asarray(found[0])

    left, right = edges(np.arange(width)[:, None])
    top, bottom = edges(np.arange(height)[:, None, None])
    return left, top, right, bottom


def _unpadded(graph: Graph, node: Node) -> Node:
    """A conv's own padding does not move its outputs."""
    is_own = isinstance(node.op, Pad) and all(x.origin == node.origin for x in graph.users[node])
    return node.inputs[0] if is_own else node


def _edges(zeros: Array, ones: Array, ramp: Array, extent: int) -> tuple[float, float]:
    """Where the axis that the ramp now runs along starts and ends. NaN if it is no longer straight."""
    gains = np.ma.masked_equal(ones - zeros, 0)  # padding has none
    places = ((ramp - zeros) / gains + 0.5) / extent
    profiles = (np.moveaxis(places, axis, 0).reshape(n, -1).mean(1) for axis, n in enumerate(places.shape))
    profile = max(profiles, key=np.ma.ptp)
    (inside,) = profile.nonzero()
    if len(inside) < 2:
        return np.nan, np.nan
    centres, values = (inside + 0.5) / len(profile), profile.data[inside]
    slope, start = np.polyfit(centres, values, 1)
    is_straight = abs(start + slope * centres - values).max() <= _TOLERANCE
    return (start, start + slope) if is_straight else (np.nan, np.nan)
