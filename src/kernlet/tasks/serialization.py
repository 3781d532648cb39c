"""Results as plain values, for JSON."""

import dataclasses
import math
from typing import Any

import numpy as np

from kernlet.graph.core import Array
from kernlet.tasks.bodies import Bodies
from kernlet.tasks.faces import Face
from kernlet.tasks.hands import Hand
from kernlet.tasks.poses import Pose


def as_json(result: Any) -> Any:
    """A task's result as lists, dicts and numbers, for `json.dumps`. `--json` gives the same."""
    match result:
        case Bodies():
            people = [{"box": x.box, "pose": as_json(x.pose), "mask": _runs(x.mask)} for x in result.people]
            maps = {"mask": _runs(result.mask), "parts": _runs(result.parts), "part_names": result.PARTS}
            return {**maps, "poses": as_json(result.poses), "people": people}
        case list() | tuple():
            return list(map(as_json, result))
        case np.ndarray():
            return as_json(result.tolist())
        case float():
            return float(f"{result:.7g}") if math.isfinite(result) else None
        case _ if dataclasses.is_dataclass(result):
            names = {"names": result.NAMES} if isinstance(result, Face | Hand | Pose) else {}
            return {
                field.name: as_json(getattr(result, field.name)) for field in dataclasses.fields(result)
            } | names
    return result


def _runs(values: Array) -> Any:
    """A map, row by row, as pairs of a value and how many times it comes."""
    flat = values.ravel().astype(np.int8)
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    return np.column_stack([flat[starts], np.diff(starts, append=len(flat))]).tolist()
