"""Faces, by BlazeFace, and their meshes, by FaceMesh."""

from dataclasses import dataclass
from typing import Unpack

from kernlet.graph.core import Array
from kernlet.model.loading import Source
from kernlet.pictures.reading import Picture, pixels_of
from kernlet.tasks.anchors import AnchorBox, AnchorDetector, AnchorSpec
from kernlet.tasks.geometry import Box, Named, Region, box_around, rotation, square_around, tilt
from kernlet.tasks.landmarks import Landmarker, Landmarks
from kernlet.tasks.models import Loading, checked_most, for_detector, open_model
from kernlet.tasks.sampling import Frame

BLAZEFACE = AnchorSpec("BlazeFace", 128, ((8, 2), (16, 6)), keypoints=6)
NOSE, MOUTH = 2, 3  # among its keypoints
UPPER_LIP, BETWEEN_EYES = 13, 168  # in the mesh
GROWTH = 1.5  # from a face to the crop that the mesh wants


@dataclass(frozen=True, eq=False)
class Face(Named):
    NAMES = ("right_eye", "left_eye", "nose", "mouth", "right_ear", "left_ear")

    box: Box
    score: float
    keypoints: Array  # (6, 2)

    @property
    def named(self) -> dict[str, tuple[float, float]]:
        return self._by_name(self.keypoints)


class FaceMesh(Landmarks):
    """468 points, numbered as in MediaPipe."""


class FaceDetector:
    def __init__(
        self,
        source: Source | None = None,
        *,
        max_faces: int | None = 10,
        min_score: float = 0.75,
        max_overlap: float = 0.3,
        **options: Unpack[Loading],
    ) -> None:
        self._most = checked_most("max_faces", max_faces)
        self._model = open_model(source, BLAZEFACE.name, options)
        self._detector = AnchorDetector(self._model, BLAZEFACE, "FaceDetector", min_score, max_overlap)

    def __call__(self, picture: Picture) -> list[Face]:
        """The surest first."""
        return [Face(*find) for find in self._detector(Frame(pixels_of(picture), self._model), self._most)]


class FaceLandmarker(Landmarker[FaceMesh]):
    _NAME, _SIDE, _POINTS, _result = "FaceMesh", 192, 468, FaceMesh

    def __init__(
        self,
        source: Source | None = None,
        detector: Source | None = None,
        *,
        max_faces: int | None = 10,
        min_score: float = 0.75,
        max_overlap: float = 0.3,
        min_presence: float = 0.5,
        track: bool = False,
        **options: Unpack[Loading],
    ) -> None:
        model = open_model(source, self._NAME, options)
        first = open_model(detector, BLAZEFACE.name, for_detector(options))
        finder = AnchorDetector(first, BLAZEFACE, "FaceLandmarker's detector", min_score, max_overlap)
        super().__init__(model, finder, checked_most("max_faces", max_faces), min_presence, track)

    def _first_region(self, find: AnchorBox, frame: Frame) -> Region:
        # The package takes the tilt in the detector's own square, and so must we, to give its points.
        mouth, nose = find.keypoints[[MOUTH, NOSE]] / (frame.width, frame.height)
        return Region(square_around(find.box, GROWTH), rotation(tilt(mouth, nose), find.box.centre))

    def _next_region(self, points: Array) -> Region:
        return Region.around(
            points, tilt(points[UPPER_LIP], points[BETWEEN_EYES]), box_around(points).centre, GROWTH
        )
