"""The picture of a training: its loss and accuracy by epoch, and the held-out confusion matrix."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kernlet.support.text import printable
from kernlet.tasks.teaching.results import Results

# In pixels of the result. It is drawn larger and then shrunk, as Pillow's lines are jagged.
SIDE, MARGIN, NAMES, LETTER = 320, 56, 70, 13
OVERSAMPLING = 2
TRAINING, VALIDATION, INK, GRID = "#0072b2", "#d55e00", "#222222", "#dddddd"
MOST_TICKS, LONGEST_NAME = 6, 14

Point = tuple[float, float]


class _Panel:
    """A square, whose points go from (0, 0) at its bottom left to (1, 1)."""

    def __init__(self, image: Image.Image, left: int, title: str, below: str) -> None:
        self._pen, self._left = ImageDraw.Draw(image), left
        self._font = ImageFont.load_default(LETTER * OVERSAMPLING)
        self.text((0.5, 1.11), title, "mm")
        self.text((0.5, -0.11), below, "mm")

    def _pixel(self, point: Point) -> Point:
        return (self._left + point[0] * SIDE) * OVERSAMPLING, (MARGIN + (1 - point[1]) * SIDE) * OVERSAMPLING

    def text(self, point: Point, text: str, anchor: str, colour: str = INK) -> None:
        self._pen.text(self._pixel(point), text, colour, self._font, anchor)

    def line(self, points: Sequence[Point], colour: str, width: int = 1) -> None:
        self._pen.line(list(map(self._pixel, points)), colour, width * OVERSAMPLING, "curve")

    def square(self, centre: Point, side: float, colour: str | tuple[int, ...]) -> None:
        (x, y), half = centre, side / 2
        self._pen.rectangle((self._pixel((x - half, y + half)), self._pixel((x + half, y - half))), colour)


def plot(results: Results) -> Image.Image:
    step = SIDE + MARGIN
    size = (3 * step + NAMES + MARGIN // 2) * OVERSAMPLING, (step + MARGIN) * OVERSAMPLING
    image = Image.new("RGB", size, "white")
    loss, accuracy, val_loss, val_accuracy = np.array(results.epochs).T.tolist()
    highest = max(filter(math.isfinite, loss + val_loss), default=0) or 1
    _curves(_Panel(image, MARGIN, "Loss", "Epoch"), results, loss, val_loss, highest)
    _curves(_Panel(image, MARGIN + step, "Accuracy", "Epoch"), results, accuracy, val_accuracy, 1)
    title = f"Held out: {results.accuracy:.1%} of {results.confusion.sum():,} pictures"
    _matrix(_Panel(image, MARGIN + 2 * step + NAMES, title, "The model's answer"), results)
    return image.reduce(OVERSAMPLING)


def _tick_step(highest: float) -> float:
    power = 10.0 ** math.floor(math.log10(highest / MOST_TICKS))
    return next(power * x for x in (1, 2, 5, 10) if highest / (power * x) <= MOST_TICKS)


def _curves(
    panel: _Panel, results: Results, training: Sequence[float], validation: Sequence[float], highest: float
) -> None:
    count, step = len(training), _tick_step(highest)
    rows = math.ceil(highest / step)
    for row in range(rows + 1):
        panel.line([(0, row / rows), (1, row / rows)], GRID)
        panel.text((-0.02, row / rows), f"{row * step:.3g}", "rm")
    for epoch in range(every := math.ceil(_tick_step(count)), count + 1, every):
        panel.text(((epoch - 0.5) / count, -0.02), str(epoch), "mt")
    if results.head_epochs < count:
        panel.line([(results.head_epochs / count, 0), (results.head_epochs / count, 1)], "grey")
        panel.text((results.head_epochs / count - 0.01, 0.03), "head only", "rm", "grey")
    for left, name, colour, values in (
        (0, "training", TRAINING, training),
        (0.2, "validation", VALIDATION, validation),
    ):
        points = [((at + 0.5) / count, min(1, value / (rows * step))) for at, value in enumerate(values)]
        panel.line(points, colour, 2)
        panel.square(points[results.best], 0.025, colour)
        panel.text((left, 1.04), name, "lm", colour)
    panel.square((0.76, 1.04), 0.025, INK)
    panel.text((0.79, 1.04), "kept epoch", "lm")


def _matrix(panel: _Panel, results: Results) -> None:
    """Each cell is as dark as its share of its row. With many classes, only some rows are named."""
    count = len(results.labels)
    cell, shares = 1 / count, results.confusion / results.confusion.sum(1, keepdims=True)
    room = cell * SIDE / LETTER  # in letters' heights
    panel.line([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], GRID)
    for row, column in np.argwhere(shares).tolist():
        centre, darkness = ((column + 0.5) * cell, 1 - (row + 0.5) * cell), 0.1 + 0.9 * shares[row, column]
        panel.square(centre, cell, tuple(round(255 - darkness * x) for x in (255, 141, 77)))
        if room > 1.5:
            panel.text(centre, str(results.confusion[row, column]), "mm", "white" if darkness > 0.6 else INK)
    for index in range(0, count, math.ceil(1.5 / room)):
        name = printable(results.labels[index])[:LONGEST_NAME]
        panel.text((-0.02, 1 - (index + 0.5) * cell), f"{name}  ({index})", "rm")
        panel.text(((index + 0.5) * cell, -0.02), str(index), "mt")
