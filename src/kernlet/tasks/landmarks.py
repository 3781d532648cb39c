"""What faces and hands have in common: a detector finds regions, and a second model finds points in each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from kernlet.graph.core import Array
from kernlet.model.core import Model
from kernlet.pictures.reading import Picture, pixels_of
from kernlet.tasks.anchors import AnchorBox, AnchorDetector
from kernlet.tasks.geometry import Box, Region, box_around, overlap
from kernlet.tasks.models import checked_share, outputs_of, picture_size, wrong_kind
from kernlet.tasks.sampling import UNIT, Frame, Sampler

FRAMES_BETWEEN_SEARCHES = 5  # for newcomers, while tracking
SAME_OVERLAP = 0.8  # two regions can lead to one face or hand


@dataclass(frozen=True, eq=False)
class Landmarks:
    box: Box  # around the points
    score: float
    points: Array  # (count, 2)
    depths: Array  # smaller is nearer, in pixels of the model's own crop


Result = TypeVar("Result", bound=Landmarks)


class Landmarker(ABC, Generic[Result]):
    _NAME: ClassVar[str]
    _SIDE: ClassVar[int]
    _POINTS: ClassVar[int]
    _result: type[Result]

    def __init__(
        self, model: Model, detector: AnchorDetector, most: int, min_presence: float, track: bool
    ) -> None:
        self._model, self._detector, self._most, self._track = model, detector, most, track
        self._min_presence = checked_share("min_presence", min_presence)
        sizes = [spec.shape and spec.shape[-1] for spec in model.outputs]
        if picture_size(model) != (self._SIDE, self._SIDE) or not {1, 3 * self._POINTS} <= set(sizes):
            expected = f"{self._NAME}, which takes {(1, self._SIDE, self._SIDE, 3)} and gives"
            raise wrong_kind(model, type(self).__name__, f"{expected} (1, 1) and (1, {3 * self._POINTS})")
        self._places = sizes.index(1), sizes.index(3 * self._POINTS)
        self._sampler = Sampler(UNIT, model)
        self.reset()

    @abstractmethod
    def _first_region(self, find: AnchorBox, frame: Frame) -> Region: ...

    @abstractmethod
    def _next_region(self, points: Array) -> Region: ...

    def reset(self) -> None:
        """Forget what is being tracked, as at a cut in a video."""
        self._tracked: list[Region] = []
        self._size, self._frames = (0, 0), 0

    def __call__(self, picture: Picture) -> list[Result]:
        """The detector's surest first. With tracking, those of the last frame lead, in their order."""
        frame = Frame(pixels_of(picture), self._model)
        earlier = self._tracked if self._size == (frame.height, frame.width) else []
        found = self._add([], frame, earlier)
        frames = self._frames + 1
        is_due = not found or len(found) < len(earlier) or frames > FRAMES_BETWEEN_SEARCHES
        if is_due and len(found) < self._most:
            followed, frames = [result.box for result in found], 0
            finds = self._detector(frame, self._most)
            fresh = (find for find in finds if all(overlap(find.box, box) < 0.5 for box in followed))
            self._add(found, frame, (self._first_region(find, frame) for find in fresh))
        if self._track:
            self._tracked = [self._next_region(result.points) for result in found]
            self._size, self._frames = (frame.height, frame.width), frames
        return found

    def _add(self, found: list[Result], frame: Frame, regions: Iterable[Region]) -> list[Result]:
        for region in regions:
            if len(found) == self._most:
                break
            outputs = outputs_of(self._model, self._sampler.crop(frame, self._SIDE, region))
            presence = float(outputs[self._places[0]].item())
            coordinates = outputs[self._places[1]].reshape(-1, 3)
            points = region.place(coordinates[:, :2], self._SIDE)
            box = box_around(points)
            if presence >= self._min_presence and all(overlap(box, x.box) < SAME_OVERLAP for x in found):
                found.append(self._result(box, presence, points, coordinates[:, 2].copy()))
        return found
