"""What part of a model a file holds."""

from dataclasses import replace
from enum import Enum, auto
from typing import Any

from kernlet.formats.files import File
from kernlet.formats.keras.files import archive, h5
from kernlet.formats.signatures import Container, container


class FileKind(Enum):
    MODEL = auto()  # with its weights, or with the names of their files
    GRAPH = auto()  # a frozen one, which is often kept beside the model that it was made from
    ARCHITECTURE = auto()
    WEIGHTS = auto()  # or an index of them


def file_kind(file: File) -> FileKind | None:
    file = replace(file, is_glanced_at=True)
    match container(file.start()):
        case Container.HDF5:
            return FileKind.MODEL if h5.is_whole(file) else FileKind.WEIGHTS
        case Container.ZIP:
            return FileKind.MODEL if archive.is_zipped(file) else None
        case Container.KERAS_JS:
            return FileKind.MODEL
        case Container.GRAPH | Container.GRAPH_TEXT:
            return FileKind.GRAPH
        case Container.JSON:
            return json_kind(file.json())
    return None


def json_kind(document: Any) -> FileKind | None:
    match document:
        case {"modelTopology": dict(), "weightsManifest": [_, *_]}:
            return FileKind.MODEL
        case {"modelTopology": {"node": _}}:
            return FileKind.MODEL
        case {"class_name": _, "config": _} | {"model_config": _} | {"modelTopology": dict()}:
            return FileKind.ARCHITECTURE
        case {"name": "Sequential", "layers": _} | {"name": "Graph", "nodes": _}:  # from before Keras 1
            return FileKind.ARCHITECTURE
        case {"weightsManifest": _} | {"weight_map": _} | [{"weight_name": _} | {"paths": _}, *_]:
            return FileKind.WEIGHTS
    return None
