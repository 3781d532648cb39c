"""A task's result, drawn on its picture."""

import colorsys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kernlet.graph.core import Array
from kernlet.pictures.reading import Picture, image_of
from kernlet.support.errors import InputError
from kernlet.support.text import printable
from kernlet.tasks.bodies import Bodies
from kernlet.tasks.classification import Category
from kernlet.tasks.faces import Face, FaceMesh
from kernlet.tasks.geometry import Box
from kernlet.tasks.hands import Hand
from kernlet.tasks.objects import Detection
from kernlet.tasks.poses import Pose

Colour = tuple[int, ...]

HAND_BONES = [(0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21)]
POSE_BONES = [
    (5, 6),
    (11, 12),
    (5, 11),
    (6, 12),
    *((joint, joint + 2) for joint in (5, 6, 7, 8, 11, 12, 13, 14)),
]
LEAST_DRAWN_SCORE = 0.3
GOLDEN_TURN = 0.618  # between hues, so that no two come close
WHITE = (255, 255, 255)


def draw(picture: Picture, *results: Any) -> Image.Image:
    """A copy of the picture with what tasks gave for it, or with an activation map."""
    canvas = _Canvas(image_of(picture, 3).copy())
    for result in results:
        for number, item in enumerate(result if isinstance(result, list) else [result]):
            canvas.show(item, number)
    return canvas.image


def _colour(number: int) -> Colour:
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb((0.36 + number * GOLDEN_TURN) % 1, 0.75, 1))


class _Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image, self.pen = image, ImageDraw.Draw(image)
        self.stroke = max(1, round(max(image.size) / 300))
        text_scale = max(2, self.stroke)
        self.font, self.line_height = ImageFont.load_default(7 * text_scale), 9 * text_scale

    def show(self, item: Any, number: int) -> None:
        colour = _colour(number)
        match item:
            case Face():
                self.box(item.box, f"{item.score:.0%}", colour)
                self.dots(item.keypoints, 1.2 * self.stroke, colour)
            case FaceMesh():
                self.dots(item.points, item.box.width / 220, colour)
            case Hand():
                self.bones(item.points, HAND_BONES, colour)
                self.dots(item.points, self.stroke, WHITE)
            case Detection():
                self.box(item.box, f"{item.label}: {item.score:.0%}", _colour(item.id))
            case Category():
                self.tag(0, number * self.line_height, f"{item.label}: {item.score:.1%}", WHITE)
            case Bodies():
                self.tint(np.array(list(map(_colour, range(len(item.PARTS)))))[item.parts], item.mask * 0.55)
                for pose in item.poses:
                    if pose.score >= LEAST_DRAWN_SCORE:
                        self.show(pose, 0)
            case Pose():
                is_seen = item.keypoint_scores >= LEAST_DRAWN_SCORE
                self.bones(item.keypoints, [bone for bone in POSE_BONES if is_seen[list(bone)].all()], WHITE)
                self.dots(item.keypoints[is_seen], 1.5 * self.stroke, WHITE)
            case np.ndarray() if item.shape == self.image.size[::-1]:
                self.tint(np.dstack([np.full(item.shape, 255), item * 220, item * 0]), item * 0.7)
            case _:
                raise InputError(f"draw takes a task's result for this picture, got {type(item).__name__}.")

    def tint(self, colours: Array, strength: Array) -> None:
        layer, mask = (Image.fromarray(x.clip(0, 255).astype(np.uint8)) for x in (colours, strength * 255))
        self.image.paste(layer, mask=mask)

    def box(self, box: Box, text: str, colour: Colour) -> None:
        (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
        self.pen.rectangle((left, top, right, bottom), outline=colour, width=self.stroke)
        self.tag(left, top - self.line_height, text, colour)

    def tag(self, x: float, y: float, text: str, colour: Colour) -> None:
        text = f" {printable(text)} "
        width = self.font.getlength(text)
        x, y = max(0, min(x, self.image.width - width)), max(0, y)
        self.pen.rectangle((x, y, x + width, y + self.line_height), colour)
        self.pen.text((x, y), text, "black", self.font)

    def dots(self, points: Array, radius: float, colour: Colour) -> None:
        for x, y in points.tolist():
            self.pen.point((x, y), colour)
            self.pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    def bones(self, points: Array, pairs: Iterable[Sequence[int]], colour: Colour) -> None:
        for pair in pairs:
            self.pen.line(points[list(pair)].ravel().tolist(), colour, self.stroke + 1)
