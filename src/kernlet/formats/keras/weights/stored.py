"""What all ways of storing weights have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from kernlet.formats.keras.structure import Layer, Writer
from kernlet.graph.core import FLOAT32, Array


class StoredWeights(ABC):
    version = ""  # of the Keras that saved them, where their file says
    backend = ""

    @abstractmethod
    def names(self) -> Iterable[str]: ...

    @abstractmethod
    def load(self, model: Layer, writer: Writer) -> None:
        """Gives every layer its weights, and leaves none over."""


def as_weight(array: Array) -> Array:
    """Floats of any width and byte order become float32."""
    return array.astype(FLOAT32, copy=False) if array.dtype.kind == "f" else array


def give_unnamed(layer: Layer, arrays: Iterable[Array]) -> None:
    layer.weights = {str(position): as_weight(array) for position, array in enumerate(arrays)}
