"""A task's result, as lines of text and as JSON."""

import dataclasses
import math
from typing import Any

import numpy as np

from kernlet.graph.core import Array
from kernlet.tasks import Bodies, Box, Category, Detection, Face, Hand, Pose
from kernlet.text import printable


def as_text(result: Any) -> list[str]:
    if isinstance(result, Bodies):
        people = (f"person {person.pose.score:.1%}  {_corners(person.box)}" for person in result.people)
        return [f"people cover {result.mask.mean():.1%} of the picture", *people]
    return list(map(_line, result)) or ["nothing found"]


def _line(item: Any) -> str:
    if isinstance(item, Category):
        return f"{item.score:6.1%}  {printable(item.label)}"
    name = (
        printable(item.label) if isinstance(item, Detection) else "hand" if isinstance(item, Hand) else "face"
    )
    return f"{name} {item.score:.1%}  {_corners(item.box)}"


def _corners(box: Box) -> str:
    return "from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box)


def as_json(item: Any) -> Any:
    match item:
        case Bodies():
            people = [{"box": x.box, "pose": as_json(x.pose), "mask": _runs(x.mask)} for x in item.people]
            maps = {"mask": _runs(item.mask), "parts": _runs(item.parts), "part_names": item.PARTS}
            return {**maps, "poses": as_json(item.poses), "people": people}
        case list() | tuple():
            return list(map(as_json, item))
        case np.ndarray():
            return as_json(item.tolist())
        case float():
            return float(f"{item:.7g}") if math.isfinite(item) else None
        case _ if dataclasses.is_dataclass(item):
            names = {"names": item.NAMES} if isinstance(item, Face | Hand | Pose) else {}
            return {
                field.name: as_json(getattr(item, field.name)) for field in dataclasses.fields(item)
            } | names
    return item


def _runs(values: Array) -> Any:
    """A map, row by row, as pairs of a value and how many times it comes."""
    flat = values.ravel().astype(np.int8)
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    return np.column_stack([flat[starts], np.diff(starts, append=len(flat))]).tolist()
