"""`save_weights`: the arrays as they are, at the paths where Keras 3 looks for them."""

import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernlet.formats.keras import structure
from kernlet.formats.keras.registry import is_operation
from kernlet.formats.keras.source.built_in import is_built_in
from kernlet.formats.keras.source.holding import variable_in
from kernlet.formats.keras.source.layers import Layer, layers_in
from kernlet.formats.keras.source.models import Model, class_name, is_connected
from kernlet.formats.keras.source.weights import children_of, place_in, slots_as_made
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.keras.writing.archive import Saved, listed_weights
from kernlet.graph.core import Array
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.files import replacing

SUFFIX = ".weights.h5"


def check_may_write(filepath: Any, overwrite: bool) -> None:
    if not overwrite and Path(filepath).exists():
        raise InputError(f"{filepath} exists, and overwrite is False.")


def write_weights(model: Saved, version: KerasVersion, filepath: Any, overwrite: bool) -> None:
    """Keras's own files do not say which release they are for. This one does, if that is a Keras 3."""
    import h5py

    if not str(filepath).endswith(SUFFIX):
        raise InputError(f"weights are saved under a name that ends in {SUFFIX}, got {filepath!r}.")
    check_may_write(filepath, overwrite)
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.create_group("vars").attrs.update(
            {"keras_version": version.release} if version.saves_keras_3_config else {}
        )
        file.update(model.weights)
    with replacing(Path(filepath)) as stream:
        stream.write(content.getbuffer())


def _numbered(arrays: dict[str, Array]) -> dict[str, Array]:
    """The second of "cell/kernel" and "cell/bias" is at "cell/vars/1"."""
    counts, found = Counter[str](), {}
    for name, array in arrays.items():
        owner = name[: name.rfind("/") + 1]
        found[f"{owner}vars/{counts[owner]}"] = array
        counts[owner] += 1
    return found


def of_loaded(
    layer: structure.Layer, array: Callable[[structure.Layer, str], Array] = structure.Layer.array
) -> Saved:
    if is_opaque(layer) and not all(name.rpartition("/")[2].isdecimal() for name in layer.weights):
        raise UnsupportedError(
            f"the file does not show where Keras 3 would look for the weights of {layer.name!r}."
        )
    weights = _numbered(
        {name: array(layer, name) for name in (layer.weights if is_opaque(layer) else weight_names(layer))}
    )
    members = [of_loaded(x, array) for x in layer.members if not is_operation(x.kind)]
    weights |= listed_weights("layers", members)
    weights |= listed_weights(
        "cells", [of_loaded(x, array) for slot, x in layer.wrapped.items() if "/" in slot]
    )
    for slot, inner in layer.wrapped.items():
        weights |= {} if "/" in slot else of_loaded(inner, array).weights_under(slot)
    return Saved({"class_name": "Functional" if layer.kind == "Model" else layer.kind}, weights)


def of_built(value: Any, seen: set[int]) -> Saved:
    """A layer or a container of them. Keras files each under the first attribute that leads to it."""
    if not isinstance(value, Layer):
        items = value.values() if isinstance(value, dict) else value
        members = [of_built(x, seen) for x in items if isinstance(x, Layer | list | tuple | dict)]
        return Saved(
            {"class_name": "container"}, {path[1:]: x for path, x in listed_weights("", members).items()}
        )
    saved = Saved({"class_name": class_name(value)}, {})
    if id(value) in seen:
        return saved
    seen.add(id(value))
    owner = value._kernlet.base or value
    own = {slot: variable_in(slot) for slot in slots_as_made(owner) if slot.owner is owner}
    arrays = {slot: variable.content.array for slot, variable in own.items() if variable}
    if is_built_in(owner):
        places = {place_in(owner.described, slot): array for slot, array in arrays.items()}
        saved.weights.update(
            of_loaded(owner.described, lambda *place: places[place]).weights if places else {}
        )
    else:
        saved.weights.update(_numbered({slot.key: array for slot, array in arrays.items()}))
    attributes = dict(value.wrapped_layers if is_built_in(value) else vars(value))
    if isinstance(value, Model):
        attributes["layers"] = value.layers if is_connected(value) else children_of(value, NEWEST)

    def rank(name: str) -> Any:
        return not (name == "layers" and is_connected(value)), name.startswith("_"), name

    for name in sorted(attributes, key=rank):
        if next(layers_in(attributes[name]), None):
            saved.weights.update(of_built(attributes[name], seen).weights_under(name))
    return saved
