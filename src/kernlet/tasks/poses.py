"""Poses from PersonLab's fields, as BodyPix gives them: strong keypoints first, then along the skeleton."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array
from kernlet.tasks.geometry import Named

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# The tree whose edges the displacements follow, as (parent, child), in the model's order.
EDGES = (
    *((0, 1), (1, 3), (0, 2), (2, 4)),
    *((0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    *((0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)
SAME_RADIUS = 20  # in the model's pixels: a keypoint this near another pose's is that one
REFINEMENTS = 2


@dataclass(frozen=True, eq=False)
class Pose(Named):
    NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))

    score: float
    keypoints: Array  # (17, 2)
    keypoint_scores: Array  # low for one that is hidden, whose place is then a guess

    @property
    def named(self) -> dict[str, tuple[float, float]]:
        return self._by_name(self.keypoints)


class Fields(NamedTuple):
    """Each is (rows, columns, channels). A field of vectors has all their ys, and then all their xs."""

    scores: Array
    offsets: Array  # from a cell to a keypoint in it
    forward: Array  # from a keypoint to its child
    backward: Array
    stride: int

    def cell(self, point: Array) -> tuple[int, int]:
        row, column = (
            min(max(math.floor(value / self.stride + 0.5), 0), extent - 1)
            for value, extent in zip(point.tolist()[::-1], self.scores.shape, strict=False)
        )
        return row, column

    def keypoint(self, cell: tuple[int, int], part: int) -> Array:
        point: Array = _vector(self.offsets, cell, part) + np.array(cell[::-1]) * self.stride
        return point

    def follow(self, start: Array, field: Array, edge: int, part: int) -> tuple[Array, float]:
        point = start + _vector(field, self.cell(start), edge)
        for _ in range(REFINEMENTS):
            point = self.keypoint(self.cell(point), part)
        return point, self.scores[(*self.cell(point), part)]


def _vector(field: Array, cell: tuple[int, int], number: int) -> Array:
    return field[cell[0], cell[1], number :: field.shape[-1] // 2][::-1]


def find_poses(fields: Fields, most: int, min_score: float) -> list[Pose]:
    """In the model's pixels."""
    poses: list[Pose] = []
    for row, column, part in _peaks(fields.scores, min_score).tolist():
        if len(poses) == most:
            break
        root = fields.keypoint((row, column), part)
        if any(math.dist(root, pose.keypoints[part]) <= SAME_RADIUS for pose in poses):
            continue
        points, scores = _grow(fields, part, root, fields.scores[row, column, part])
        is_own = np.ones(len(points), bool)
        for pose in poses:
            is_own &= np.hypot(*(points - pose.keypoints).T) > SAME_RADIUS
        poses.append(Pose(float(np.mean(scores * is_own)), points, scores))
    return poses


def _peaks(scores: Array, min_score: float) -> Array:
    """Where a score is the highest among its neighbours, the highest first."""
    padded = np.pad(scores, [(1, 1), (1, 1), (0, 0)])
    down = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    highest = np.maximum(np.maximum(down[:, :-2], down[:, 1:-1]), down[:, 2:])
    is_peak = (scores >= min_score) & (scores >= highest)
    return np.argwhere(is_peak)[np.argsort(-scores[is_peak], kind="stable")]


def _grow(fields: Fields, part: int, root: Array, score: float) -> tuple[Array, Array]:
    known = {part: (root, score)}
    upward = [(edge, child, parent, fields.backward) for edge, (parent, child) in enumerate(EDGES)]
    downward = [(edge, parent, child, fields.forward) for edge, (parent, child) in enumerate(EDGES)]
    for edge, source, target, field in (*reversed(upward), *downward):
        if source in known and target not in known:
            known[target] = fields.follow(known[source][0], field, edge, target)
    points, scores = zip(*(known[number] for number in sorted(known)), strict=True)
    return np.array(points), np.array(scores)
