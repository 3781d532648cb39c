"""A Keras 3 config with its weights, and the .keras file that holds them."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kernlet.formats.keras.files.archive import CONFIG, METADATA, NOTES, WEIGHTS
from kernlet.formats.keras.versions import NEWEST
from kernlet.graph.core import Array


class Saved(NamedTuple):
    """A layer or a model."""

    entry: dict[str, Any]  # as `keras.saving.serialize_keras_object` gives it
    weights: dict[str, Array]  # by their paths inside it: "vars/0", "layers/dense/vars/0"
    notes: bytes | None = None  # of `kernlet train`, for a whole model

    def weights_under(self, group: str) -> dict[str, Array]:
        return {f"{group}/{path}": array for path, array in self.weights.items()}


def entry_of(module: str, kind: str, config: dict[str, Any]) -> dict[str, Any]:
    return {"module": module, "class_name": kind, "config": config, "registered_name": None}


def saved_layer(kind: str, name: str, weights: Sequence[Array] = (), **settings: Any) -> Saved:
    """`weights` are its own, in Keras's order."""
    arrays = {f"vars/{place}": array for place, array in enumerate(weights)}
    return Saved(entry_of("keras.layers", kind, {"name": name, **settings}), arrays)


def saved_sequential(name: str, shape: Sequence[int | None] | None, members: Sequence[Saved]) -> Saved:
    """`shape` is that of a batch of float32 inputs. Without it, the first member may be an InputLayer."""
    if shape is not None:
        first = saved_layer("InputLayer", f"{name}_input", batch_shape=list(shape), dtype="float32")
        members = [first, *members]
    entry = entry_of("keras", "Sequential", {"name": name, "layers": [x.entry for x in members]})
    if built_for := members[0].entry["config"].get("batch_shape"):
        entry["build_config"] = {"input_shape": built_for}
    return Saved(entry, listed_weights("layers", members))


def listed_weights(attribute: str, members: Sequence[Saved]) -> dict[str, Array]:
    """Keras files the layers of a list by their classes and a counter."""
    groups = _numbered(_snake_case(x.entry["class_name"]) for x in members)
    return {
        path: array
        for member, group in zip(members, groups, strict=True)
        for path, array in member.weights_under(f"{attribute}/{group}").items()
    }


def _numbered(names: Iterable[str]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for name in names:
        yield f"{name}_{counts[name]}" if counts[name] else name
        counts[name] += 1


def _snake_case(kind: str) -> str:
    """As in Keras: conv2d, p_re_lu and conv2d_transpose."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()


def archive_bytes(model: Saved) -> bytes:
    import h5py

    weights, result = io.BytesIO(), io.BytesIO()
    with h5py.File(weights, "w") as file:
        file.create_group("vars")
        for path, array in model.weights.items():
            file[path] = array
    metadata = {"keras_version": NEWEST.release, "date_saved": f"{datetime.now():%Y-%m-%d@%H:%M:%S}"}
    with zipfile.ZipFile(result, "w") as archive:
        archive.writestr(METADATA, json.dumps(metadata))
        archive.writestr(CONFIG, json.dumps(model.entry))
        archive.writestr(WEIGHTS, weights.getbuffer())
        if model.notes is not None:
            archive.writestr(NOTES, model.notes)
    return result.getvalue()
