"""Objects, by CocoSSD or by a model from TensorFlow's Object Detection API that has its own suppression."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from kernlet.graph.core import Array
from kernlet.model.core import Model
from kernlet.model.loading import Source
from kernlet.ops.image.nms import suppress
from kernlet.pictures.reading import Picture, pixels_of
from kernlet.support.errors import InputError
from kernlet.support.settings import checked_count
from kernlet.tasks.geometry import Box
from kernlet.tasks.models import (
    Loading,
    checked_most,
    checked_share,
    labels_for,
    open_model,
    outputs_of,
    picture_size,
    wrong_kind,
)
from kernlet.tasks.sampling import RAW, Frame, Sampler

# By id, from 1. Ten ids have no pictures in the COCO data set.
COCO = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,"
    "laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,"
    "scissors,teddy bear,hair drier,toothbrush"
)
_EXPECTED = (
    "CocoSSD, which takes pictures and gives scores (1, n, classes) and boxes (1, n, 1, 4), or a model from "
    "the Object Detection API, which gives boxes (1, n, 4), and classes and scores (1, n)"
)


@dataclass(frozen=True)
class Detection:
    box: Box
    label: str  # the id as text, if it has no name
    score: float
    id: int  # from 1


class ObjectDetector:
    def __init__(
        self,
        source: Source | None = None,
        *,
        labels: Sequence[str] | None = None,
        max_objects: int | None = 20,
        min_score: float = 0.5,
        max_overlap: float = 0.5,
        size: int | None = None,
        **options: Unpack[Loading],
    ) -> None:
        """`labels` start at id 1. `size` stretches every picture to that square, to compile only once."""
        self._most = checked_most("max_objects", max_objects)
        self._limits = checked_share("max_overlap", max_overlap), checked_share("min_score", min_score)
        self._model = model = open_model(source, "CocoSSD", options)
        fixed, self._places = picture_size(model), _places(model)
        if fixed is None or self._places is None:
            raise wrong_kind(model, "ObjectDetector", _EXPECTED)
        self._size = [extent or checked_count("size", size) for extent in fixed]
        self._sampler = Sampler(RAW, model)
        is_export, coco = len(self._places) == 3, COCO.split(",")
        classes = _class_count(model, is_export=is_export)
        # A retrained export often keeps COCO's count of classes, so only CocoSSD's proves the names.
        is_coco = classes == len(coco) and not is_export
        self._labels = labels_for(source, model, labels).by_id(classes) or (coco if is_coco else ())

    def __call__(self, picture: Picture) -> list[Detection]:
        """The surest first."""
        pixels = pixels_of(picture)
        height, width, _ = pixels.shape
        size, batch = (self._size[0] or height, self._size[1] or width), pixels[None]
        if size != (height, width):
            batch = np.rint(self._sampler.stretch(Frame(pixels, self._model), size))
        outputs = outputs_of(self._model, batch)
        boxes, ids, scores = self._decode([outputs[place] for place in self._places or ()])
        boxes = boxes[:, [1, 0, 3, 2]] * (width, height, width, height)
        return [
            Detection(Box(*box), self._label(id), score, id)
            for box, id, score in zip(boxes.tolist(), ids.tolist(), scores.tolist(), strict=True)
        ]

    def _decode(self, outputs: list[Array]) -> tuple[Array, Array, Array]:
        if len(outputs) == 2:
            scores, boxes = outputs[0].max(1), outputs[1][:, 0]
            kept = suppress(boxes, scores, self._most, *self._limits)[0]
            return boxes[kept], outputs[0][kept].argmax(1) + 1, scores[kept]
        boxes, ids, scores = outputs
        whole = np.rint(ids)  # quantised weights can make 5.988 of 6
        if not ((scores >= 0) & (scores <= 1) & (abs(ids - whole) < 0.25)).all():
            raise InputError(
                f"ObjectDetector needs {_EXPECTED}. This model's are not ids and scores from 0 to 1."
            )
        ranked = np.argsort(-scores, kind="stable")
        kept = ranked[scores[ranked] > self._limits[1]][: self._most]
        return boxes[kept], whole[kept].astype(int), scores[kept]

    def _label(self, id: int) -> str:
        return (self._labels[id - 1] if 0 < id <= len(self._labels) else "") or str(id)


def _class_count(model: Model, *, is_export: bool) -> int | None:
    """From the scores of every class. An export may lack those, and counts the background among them."""
    extents = {spec.shape[-1] for spec in model.outputs if spec.shape and len(spec.shape) == 3}
    counts = [extent - is_export for extent in extents if extent and not (is_export and extent == 4)]
    return max(counts, default=None)


def _places(model: Model) -> list[int] | None:
    """Which outputs are the scores and the boxes, or else the boxes, the classes and the scores."""
    shapes, names = [spec.shape or () for spec in model.outputs], [spec.name for spec in model.outputs]
    match shapes:
        case [(_, _, int()), (_, _, 1, 4)]:
            return [0, 1]
        case [(_, _, 1, 4), (_, _, int())]:
            return [1, 0]
    wanted = [f"detection_{part}" for part in ("boxes", "classes", "scores")]
    plain = [name.removesuffix(":0") for name in names]
    if set(wanted) <= set(plain):
        return list(map(plain.index, wanted))
    # A converter that drops those names numbers the outputs in their alphabetical order.
    order = sorted(range(len(names)), key=lambda place: int(re.sub(r"\D", "", plain[place]) or 0))
    for position, boxes in enumerate(order):
        if len(shapes[boxes]) == 3 and shapes[boxes][-1] == 4:
            rows = [place for place in order[position:] if shapes[place] == shapes[boxes][:2]]
            return [boxes, *rows] if len(rows) == 2 else None
    return None
