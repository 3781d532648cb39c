"""What all ways of storing weights have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple, TypeAlias

from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import FLOAT32, FLOAT64, Array
from kernlet.support.errors import UnsupportedError


class StoredWeights(ABC):
    release = ""  # of the Keras that saved them, where their file says
    releases: Sequence[str] = ()  # those that may have, where only its form shows that
    backend = ""
    names_layers = False  # a .weights.h5 file does from some release on, which is all that it says of that

    def named_by(self) -> str:
        """The backend that their names point to, if any."""
        return "tensorflow"

    @abstractmethod
    def load(self, model: Layer, version: KerasVersion) -> list[Layer]:
        """The model with all the weights in its layers: several copies, if they may go in several ways."""


class Own(NamedTuple):
    """The weights of one layer."""

    arrays: dict[str, Array]
    in_order: bool


Assignment: TypeAlias = dict[Layer, Own]


def with_each(model: Layer, assignments: Sequence[Assignment]) -> list[Layer]:
    models = [model, *(deepcopy(model) for _ in assignments[1:])]
    for copy, assignment in zip(models, assignments, strict=True):
        for layer, twin in zip(model.walk(), copy.walk(), strict=True):
            if layer in assignment:
                twin.weights, twin.weights_in_order = assignment[layer]
    return models


def undecided(layer: Layer) -> UnsupportedError:
    return UnsupportedError(
        f"neither the names nor the shapes of the weights show which layer inside {layer.name!r} each "
        "belongs to, and their order depends on what was frozen. Save the model from the code that made it, "
        "as .keras or with its layers under their original, distinct names."
    )


def as_weight(array: Array) -> Array:
    """Floats get this machine's byte order, and at least 32 bits."""
    if array.dtype.kind != "f":
        return array
    return array.astype(FLOAT64 if array.itemsize > 4 else FLOAT32, copy=False)


def own_names(layer: Layer, stored: Sequence[str]) -> list[str]:
    """For a custom layer's weights, without its scope: "model/block_1/query/bias:0" becomes "query/bias"."""
    names = [name.removesuffix(":0") for name in stored]
    stem = re.escape(re.sub(r"_\d+$", "", layer.name))
    scope = re.compile(rf"^(?:.*?/)??(?:forward_|backward_)?{stem}(?:_\d+)*/")
    if any(map(scope.match, names)):
        names = [scope.sub("", name) for name in names]
    else:  # they are in the scope of a wrapper
        while all("/" in name for name in names) and len({name.partition("/")[0] for name in names}) == 1:
            names = [name.partition("/")[2] for name in names]
    return names if len(set(names)) == len(names) else [f"{name}_{at}" for at, name in enumerate(names)]
