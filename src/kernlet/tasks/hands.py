"""Hands, by HandPose's palm detector and skeleton."""

from typing import Unpack

from kernlet.graph.core import Array
from kernlet.model.loading import Source
from kernlet.tasks.anchors import AnchorBox, AnchorDetector, AnchorSpec
from kernlet.tasks.geometry import Named, Region, box_around, tilt
from kernlet.tasks.landmarks import Landmarker, Landmarks
from kernlet.tasks.models import Loading, checked_most, for_detector, open_model
from kernlet.tasks.sampling import Frame

PALMS = AnchorSpec("HandPose's palm detector", 256, ((8, 2), (16, 2), (32, 6)), keypoints=7)
FINGERS = ("index", "middle", "ring", "pinky")


class Hand(Landmarks, Named):
    """The joints have their anatomical abbreviations, from the wrist outwards."""

    NAMES = (
        "wrist",
        *(f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")),
        *(f"{finger}_{joint}" for finger in FINGERS for joint in ("mcp", "pip", "dip", "tip")),
    )

    @property
    def named(self) -> dict[str, tuple[float, float]]:
        return self._by_name(self.points)


class HandLandmarker(Landmarker[Hand]):
    _NAME, _SIDE, _POINTS, _result = "HandPose's skeleton", 256, 21, Hand

    def __init__(
        self,
        source: Source | None = None,
        detector: Source | None = None,
        *,
        max_hands: int | None = None,
        min_score: float = 0.5,
        max_overlap: float = 0.3,
        min_presence: float = 0.8,
        track: bool = False,
        **options: Unpack[Loading],
    ) -> None:
        model = open_model(source, self._NAME, options)
        first = open_model(detector, PALMS.name, for_detector(options))
        finder = AnchorDetector(first, PALMS, "HandLandmarker's detector", min_score, max_overlap)
        super().__init__(model, finder, checked_most("max_hands", max_hands), min_presence, track)

    def _first_region(self, find: AnchorBox, frame: Frame) -> Region:
        wrist, _, knuckle, *_ = find.keypoints
        return Region.around(find.keypoints, tilt(wrist, knuckle), find.box.centre, growth=3, rise=0.4)

    def _next_region(self, points: Array) -> Region:
        angle = tilt(points[0], points[Hand.NAMES.index("middle_mcp")])
        return Region.around(points, angle, box_around(points).centre, growth=1.65, rise=0.1)
