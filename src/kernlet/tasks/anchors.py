"""MediaPipe's detectors. Each anchor has a row: a logit, then a box and keypoints relative to it."""

from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array
from kernlet.model.core import Model
from kernlet.ops.image.nms import suppress
from kernlet.tasks.geometry import Box
from kernlet.tasks.models import checked_share, outputs_of, picture_size, sigmoid, wrong_kind
from kernlet.tasks.sampling import SYMMETRIC, Frame, Sampler


class AnchorSpec(NamedTuple):
    name: str
    side: int  # of its square input
    layers: tuple[tuple[int, int], ...]  # each one's stride, and its anchors in a cell
    keypoints: int

    def anchors(self) -> Array:
        """The centres of the cells, row by row."""
        grids = [(np.arange(stride / 2, self.side, stride), count) for stride, count in self.layers]
        return np.concatenate(
            [np.dstack(np.meshgrid(x, x)).reshape(-1, 2).repeat(count, 0) for x, count in grids]
        )


class AnchorBox(NamedTuple):
    box: Box
    score: float
    keypoints: Array


class AnchorDetector:
    def __init__(
        self, model: Model, spec: AnchorSpec, task: str, min_score: float, max_overlap: float
    ) -> None:
        self._model, self._size, self._anchors = model, (spec.side, spec.side), spec.anchors()
        self._limits = checked_share("max_overlap", max_overlap), checked_share("min_score", min_score)
        rows = len(self._anchors), 5 + 2 * spec.keypoints
        if picture_size(model) != self._size or [x.shape and x.shape[1:] for x in model.outputs] != [rows]:
            expected = f"{spec.name}, which takes {(1, *self._size, 3)} and gives {(1, *rows)}"
            raise wrong_kind(model, task, expected)
        self._sampler = Sampler(SYMMETRIC, model)

    def __call__(self, frame: Frame, most: int) -> list[AnchorBox]:
        """The best first."""
        (rows,) = outputs_of(self._model, self._sampler.stretch(frame, self._size))
        scores = sigmoid(rows[:, 0])
        likely = np.flatnonzero(scores > self._limits[1])
        scale = np.array([frame.width, frame.height]) / self._size[0]
        pairs = rows[likely, 1:].reshape(len(likely), rows.shape[1] // 2, 2) * scale
        anchors = self._anchors[likely] * scale
        centres, halves = pairs[:, 0] + anchors, pairs[:, 1] / 2
        boxes = np.hstack([centres - halves, centres + halves])
        return [
            AnchorBox(
                Box(*boxes[best].tolist()), float(scores[likely[best]]), pairs[best, 2:] + anchors[best]
            )
            for best in suppress(boxes, scores[likely], most, *self._limits)[0]
        ]
