"""People, their body parts and their poses, by BodyPix."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np

from kernlet.graph.core import Array
from kernlet.model.core import executables_of
from kernlet.model.loading import Source
from kernlet.pictures.reading import Picture, pixels_of
from kernlet.pictures.scaling import BODYPIX_MEAN
from kernlet.support.errors import InputError
from kernlet.tasks.geometry import Box
from kernlet.tasks.models import (
    Loading,
    checked_most,
    checked_share,
    open_model,
    outputs_of,
    picture_size,
    sigmoid,
    wrong_kind,
)
from kernlet.tasks.poses import Fields, Pose, find_poses
from kernlet.tasks.sampling import SYMMETRIC, Frame, Levels, Sampler
from kernlet.tasks.upsampling import Side, upsampled

_CHANNELS = {
    "person": 1,
    "parts": 24,
    "heatmaps": 17,
    "offsets": 34,
    "long_offsets": 34,
    "forward": 32,
    "backward": 32,
    "part_offsets": 48,
}
# The order of the outputs is all that tells MobileNet from ResNet50.
_MOBILENET = "offsets", "person", "parts", "long_offsets", "heatmaps", "forward", "backward", "part_offsets"
_RESNET = "backward", "forward", "heatmaps", "long_offsets", "offsets", "parts", "person", "part_offsets"
_ARCHITECTURES = {_MOBILENET: SYMMETRIC, _RESNET: Levels(1, tuple(-mean for mean in BODYPIX_MEAN))}
PROBED_SIDE = 129  # one more than a multiple of every stride

# A pixel belongs to the pose whose face its long offsets lead to.
FACE_KEYPOINTS, LEAST_FACE_SCORE, LONG_STEPS = 5, 0.3, 11


def _limb(name: str) -> list[str]:
    return [f"{side}_{name}_{face}" for side in ("left", "right") for face in ("front", "back")]


@dataclass(frozen=True, eq=False)
class Person:
    box: Box  # around the mask
    pose: Pose
    mask: Array
    parts: Array


class Bodies:
    """Everyone in a picture. Maps are (height, width). `parts` and `people` are made when first read."""

    PARTS = (
        *("left_face", "right_face", *_limb("upper_arm"), *_limb("lower_arm"), "left_hand", "right_hand"),
        *("torso_front", "torso_back", *_limb("upper_leg"), *_limb("lower_leg"), "left_feet", "right_feet"),
    )

    def __init__(
        self,
        mask: Array,
        poses: list[Pose],
        maps: dict[str, Array],
        sides: tuple[Side, Side],
        stride: int,
        min_score: float,
    ) -> None:
        self.mask, self.poses = mask, poses
        self._maps, self._sides, self._stride, self._min_score = maps, sides, stride, min_score

    def __repr__(self) -> str:
        return f"<Bodies: {self.mask.mean():.0%} of the pixels, {len(self.poses)} poses>"

    @cached_property
    def parts(self) -> Array:
        """Each pixel's number in `PARTS`, or -1 outside the mask."""
        parts = upsampled(
            self._maps["parts"], self._sides, self._stride, lambda x: x.argmax(-1).astype(np.int8)
        )
        return np.where(self.mask, parts, np.int8(-1))

    @cached_property
    def people(self) -> list[Person]:
        """The mask, shared out among the poses that reach `min_score` and have a face."""
        poses = [pose for pose in self.poses if pose.score >= self._min_score]
        owners, people = self._owners(poses), []
        for number, pose in enumerate(poses):
            if (mask := owners == number).any():
                ys, xs = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
                box = Box(xs[0], ys[0], xs[-1] + 1, ys[-1] + 1)
                people.append(Person(box, pose, mask, np.where(mask, self.parts, np.int8(-1))))
        return people

    def _owners(self, poses: list[Pose]) -> Array:
        ys, xs = np.nonzero(self.mask)
        seen = [pose.keypoint_scores[:FACE_KEYPOINTS] > LEAST_FACE_SCORE for pose in poses]
        distances = np.zeros((len(poses), len(ys)), np.float32)
        for part in range(FACE_KEYPOINTS):
            y, x = self._follow(ys, xs, part)
            for total, pose, visible in zip(distances, poses, seen, strict=True):
                if visible[part]:
                    across, down = x - pose.keypoints[part, 0], y - pose.keypoints[part, 1]
                    total += (across**2 + down**2) / visible.sum()
        owners, has_face = np.full(self.mask.shape, -1, np.int16), np.flatnonzero([x.any() for x in seen])
        if has_face.size:
            owners[ys, xs] = has_face[distances[has_face].argmin(0)]
        return owners

    def _follow(self, y: Array, x: Array, part: int) -> tuple[Array, Array]:
        (rows, columns), field = self._sides, self._maps["long_offsets"]
        downs, acrosses = field[..., part].ravel(), field[..., part + len(Pose.NAMES)].ravel()
        for _ in range(LONG_STEPS):
            y, x = np.minimum(y, rows.extent - 1, dtype="f4"), np.minimum(x, columns.extent - 1, dtype="f4")
            cells = rows.cells(y, self._stride) * field.shape[1] + columns.cells(x, self._stride)
            y, x = y + downs[cells], x + acrosses[cells]
        return y, x


class BodySegmenter:
    def __init__(
        self,
        source: Source | None = None,
        *,
        resolution: float = 0.5,
        threshold: float = 0.7,
        max_people: int | None = 10,
        min_score: float = 0.4,
        **options: Unpack[Loading],
    ) -> None:
        """The model sees the picture at `resolution` times its size. Above `threshold` is a person."""
        if not (isinstance(resolution, int | float) and 0 < resolution <= 2):
            raise InputError(f"resolution must be a number above 0 and up to 2, got {resolution!r}.")
        self._resolution, self._threshold = float(resolution), checked_share("threshold", threshold)
        self._most = checked_most("max_people", max_people)
        self._min_score = checked_share("min_score", min_score)
        self._model = model = open_model(source, "BodyPix", options)
        channels = [spec.shape and spec.shape[-1] for spec in model.outputs]
        fitting = [names for names in _ARCHITECTURES if [_CHANNELS[name] for name in names] == channels]
        if picture_size(model) != (None, None) or not fitting:
            expected = f"BodyPix, which takes any size and gives {sorted(_CHANNELS.values())} channels"
            raise wrong_kind(model, "BodySegmenter", expected)
        self._output_names, self._sampler = fitting[0], Sampler(_ARCHITECTURES[fitting[0]], model)
        cells = executables_of(model).trace([(1, PROBED_SIDE, PROBED_SIDE, 3)]).outputs[0].shape[1]
        self._stride = (PROBED_SIDE - 1) // (cells - 1)

    def __call__(self, picture: Picture) -> Bodies:
        frame, stride = Frame(pixels_of(picture), self._model), self._stride
        sides = rows, columns = self._sides(frame.height, frame.width)
        batch = self._sampler.stretch(frame, (rows.inner, columns.inner), (rows.margin, columns.margin))
        maps = dict(zip(self._output_names, outputs_of(self._model, batch), strict=True))
        mask = upsampled(maps["person"], sides, stride, lambda x: x[..., 0] > self._threshold)
        fields = Fields(sigmoid(maps["heatmaps"]), maps["offsets"], maps["forward"], maps["backward"], stride)
        poses = [
            replace(
                pose, keypoints=pose.keypoints / (columns.scale, rows.scale) - (columns.margin, rows.margin)
            )
            for pose in find_poses(fields, self._most, self._min_score)
        ]
        return Bodies(mask, poses, maps, sides, stride, self._min_score)

    def _sides(self, height: int, width: int) -> tuple[Side, Side]:
        """Each is one more than a multiple of the stride. Margins keep the proportions."""
        rows, columns = (
            max(int(x * self._resolution) // self._stride, 1) * self._stride + 1 for x in (height, width)
        )
        top, left = (
            max(0, math.floor(missing / 2 + 0.5))
            for missing in (width * rows / columns - height, height * columns / rows - width)
        )
        return Side(height, top, rows), Side(width, left, columns)
