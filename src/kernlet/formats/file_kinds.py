"""What part of a model a file holds."""

from enum import Enum, auto
from typing import Any

from kernlet.formats.files import File
from kernlet.formats.keras.files import archive, h5
from kernlet.formats.signatures import Container, container


class Role(Enum):
    MODEL = auto()  # with its weights, or with the names of their files
    ARCHITECTURE = auto()
    WEIGHTS = auto()  # or an index of them


def role(file: File) -> Role | None:
    match container(file.start()):
        case Container.HDF5:
            return Role.MODEL if h5.is_whole(file) else Role.WEIGHTS
        case Container.ZIP:
            return Role.MODEL if archive.is_zipped(file) else None
        case Container.KERAS_JS:
            return Role.MODEL
        case Container.JSON:
            return json_role(file.json())
    return None


def json_role(document: Any) -> Role | None:
    match document:
        case {"modelTopology": dict(), "weightsManifest": [_, *_]}:
            return Role.MODEL
        case {"modelTopology": {"node": _}}:
            return Role.MODEL
        case {"class_name": _, "config": _} | {"model_config": _} | {"modelTopology": dict()}:
            return Role.ARCHITECTURE
        case {"name": "Sequential", "layers": _} | {"name": "Graph", "nodes": _}:  # from before Keras 1
            return Role.ARCHITECTURE
        case {"weightsManifest": _} | {"weight_map": _} | [{"weight_name": _} | {"paths": _}, *_]:
            return Role.WEIGHTS
    return None
