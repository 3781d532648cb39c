"""Tiny models with the shapes of the tasks' own, whose outputs follow from a picture by arithmetic."""

import base64
from itertools import count

import numpy as np

from tests.tfjs.writing import node, placeholder, write_model

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
UPRIGHT_FACE = [(-4, -4), (4, -4), (0, 0), (0, 4), (-8, 0), (8, 0)]
UPRIGHT_PALM = [(0, 8), (-8, -8), (0, -8), (4, -8), (8, -8), (-4, 4), (-6, 0)]
# Of a landmark model's points, from the middle of what is red. The others are in the middle.
FACE_PATTERN = {0: (-64, -64), 1: (64, 64), 13: (0, 32), 168: (0, -32)}
HAND_PATTERN = {0: (0, 70), 1: (-70, -70), 2: (70, 70), 9: (0, -30)}
MIDDLE = 20
BOXES = [(0.1, 0.2, 0.5, 0.6), (0.1, 0.2, 0.5, 0.7), (0.6, 0, 1, 0.25)]  # top, left, bottom, right


def painted(height, width, *patches):
    """Black, with patches of (left, top, right, bottom, colour)."""
    pixels = np.zeros((height, width, 3), np.uint8)
    for left, top, right, bottom, colour in patches:
        pixels[top:bottom, left:right] = colour
    return pixels


def plain(colour, height=8, width=8):
    return np.full((height, width, len(colour)), colour, np.uint8)


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x, float)))


def numbers(*values):
    return {"list": {"i": list(map(str, values))}}


def text(value):
    return {"s": base64.b64encode(value.encode()).decode()}


class Writer:
    """Each method adds nodes and gives the last one's name. The input is "image"."""

    def __init__(self, height, width, channels=3, kind="f"):
        self.nodes, self.weights = [placeholder("image", (1, height, width, channels), kind)], {}
        self.names = (f"n{number}" for number in count())

    def __call__(self, op, *inputs, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(name := next(self.names), op, inputs, **attributes))
        return name

    def constant(self, value):
        self.weights[name := self("Const")] = value
        return name

    def pool(self, x, size, stride):
        window = {"ksize": numbers(1, size, size, 1), "strides": numbers(1, stride, stride, 1)}
        return self("AvgPool", x, padding=text("VALID"), **window)

    def mix(self, x, weights, bias=0.0):
        """Of each pixel's channels."""
        kernel = np.array(weights, float)[None, None]
        mixed = self("Conv2D", x, kernel, strides=numbers(1, 1, 1, 1), padding=text("VALID"))
        return self("AddV2", mixed, np.array(bias, float))

    def dense(self, x, weights, bias=0.0):
        return self("AddV2", self("MatMul", x, np.array(weights, float)), np.array(bias, float))

    def save(self, folder, *outputs, names=None):
        names = names or [f"out{number}" for number in range(len(outputs))]
        ends = [node(name, "Identity", [x]) for name, x in zip(names, outputs, strict=True)]
        folder.mkdir(parents=True, exist_ok=True)
        return write_model(folder, {"node": self.nodes + ends}, self.weights)


def _detector(folder, side, layers, keypoints):
    """A red cell of the finest grid fires its first anchor, with a logit of 5. A blue one of the coarsest
    fires its last, with 3. Boxes are 32 by 24, and their centres (1, -2) from the anchor."""
    graph, row, parts = Writer(side, side), [-15, 1, -2, 32, 24, *np.ravel(keypoints)], []
    for stride, anchors in layers:
        weights = np.zeros((3, anchors, len(row)))
        if stride == layers[0][0]:
            weights[:, 0, 0] = 10, -10, 0
        if stride == layers[-1][0]:
            weights[:, -1, 0] = 0, -9, 9
        cells = graph.mix(graph.pool("image", stride, stride), weights.reshape(3, -1), row * anchors)
        parts.append(graph("Reshape", cells, [1, -1, len(row)]))
    return graph.save(folder, graph("ConcatV2", *parts, 1, N={"i": str(len(parts))}))


def face_detector(folder, keypoints=UPRIGHT_FACE):
    return _detector(folder, 128, [(8, 2), (16, 6)], keypoints)


def palm_detector(folder, keypoints=UPRIGHT_PALM):
    return _detector(folder, 256, [(8, 2), (16, 2), (32, 6)], keypoints)


def _landmarks(folder, side, points, pattern):
    """Its score is the reddest pixel's redness. Each point's depth is its number."""
    graph, offsets = Writer(side, side), np.c_[np.zeros((points, 2)), np.arange(points)]
    offsets[list(pattern), :2] = list(pattern.values())
    red = graph("Reshape", graph("Relu", graph.mix("image", [[1], [-1], [0]])), [1, -1])
    moments = graph.dense(red, np.indices((side, side))[::-1].reshape(2, -1).T)
    middle = graph("RealDiv", moments, graph.dense(red, np.ones((side * side, 1)), 1e-6))
    coordinates = graph.dense(middle, np.tile(np.eye(2, 3), points), offsets.ravel())
    return graph.save(folder, graph("Max", red, [1], keep_dims={"b": True}), coordinates)


def face_mesh(folder):
    return _landmarks(folder, 192, 468, FACE_PATTERN)


def hand_skeleton(folder):
    return _landmarks(folder, 256, 21, HAND_PATTERN)


def _mean_colour():
    graph = Writer(None, None, kind="i")
    return graph, graph(
        "Mul", graph("Mean", graph("Cast", "image", DstT={"type": "DT_FLOAT"}), [1, 2]), 1 / 255
    )


def _fixed(graph, colour, values):
    return graph(
        "Reshape",
        graph.dense(colour, np.zeros((3, np.size(values))), np.ravel(values)),
        [1, *np.shape(values)],
    )


def coco_ssd(folder, ids=(1, 18, 90), classes=90):
    """The mean red, green and blue are the scores of `ids`, in the three `BOXES`."""
    (graph, colour), weights = _mean_colour(), np.zeros((3, 3, classes))
    weights[range(3), range(3), np.subtract(ids, 1)] = 1
    scores = graph("Reshape", graph.dense(colour, weights.reshape(3, -1)), [1, 3, classes])
    return graph.save(folder, scores, _fixed(graph, colour, np.array(BOXES)[:, None]))


def exported_ssd(
    folder, names=("detection_scores", "detection_boxes", "detection_classes"), ids=(1, 1.99, 7)
):
    """The same, as the Object Detection API gives it."""
    graph, colour = _mean_colour()
    return graph.save(folder, colour, _fixed(graph, colour, BOXES), _fixed(graph, colour, ids), names=names)


def body_pix(folder, stride=16, long_offset=0, resnet=False):
    """Red is part 12 of a person, and blue is part 3. Every keypoint is (-3, 2) from a green cell.
    Long offsets lead sideways."""
    graph = Writer(None, None)
    cells = graph.pool("image", 1, stride)
    levels = (np.eye(3) / 255, np.divide((123.15, 115.90, 103.06), 255)) if resnet else (np.eye(3) / 2, 0.5)
    unit, parts = graph.mix(cells, *levels), np.zeros((3, 24))
    parts[0, 12] = parts[2, 3] = 4
    maps = {
        "offsets": (np.zeros((3, 34)), np.repeat([2, -3], 17)),
        "person": ([[8], [0], [8]], -4),
        "parts": (parts, -2),
        "long": (np.zeros((3, 34)), np.repeat([0, long_offset], 17)),
        "heatmaps": (np.outer([0, 8, 0], np.ones(17)), -5),
        "forward": (np.zeros((3, 32)), 0),
        "backward": (np.zeros((3, 32)), 0),
        "part_offsets": (np.zeros((3, 48)), 0),
    }
    order = ("backward", "forward", "heatmaps", "long", "offsets", "parts", "person", "part_offsets")
    return graph.save(folder, *(graph.mix(unit, *maps[name]) for name in (order if resnet else maps)))


def classifier(folder, head=None, side=8, channels=3):
    """The pixels are its feature maps. `head` takes the writer and their average, and is else a softmax."""
    graph = Writer(side, side, channels)
    pooled = graph("Mean", "image", [1, 2])
    output = head(graph, pooled) if head else graph("Softmax", graph.dense(pooled, 2 * np.eye(channels)))
    return graph.save(folder, output)
