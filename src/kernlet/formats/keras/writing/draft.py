"""A Keras 3 model while its calls are being added."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kernlet.formats.keras.structure import Call, Layer, Reference
from kernlet.graph.core import Node, Shape
from kernlet.graph.extents import is_symbolic


class InexpressibleError(Exception):
    """Keras 3 has no way to say something. The message follows "cannot be saved, as"."""


def static_shape(shape: Shape) -> list[int | None]:
    return [None if is_symbolic(extent) else extent for extent in shape]


class Draft:
    def __init__(self, reserved: set[str], names_masks: bool) -> None:
        self._reserved = reserved  # the names of layers that may be yet to come
        # Keras makes each mask that a layer gets an argument of its call, which changes the order of the
        # layers and so of their weights. Naming them all keeps that order known. A Sequential's is fixed.
        self.names_masks = names_masks
        self.calls: list[Call] = []  # with some that nothing reads
        self.inputs: dict[Reference, Layer] = {}
        self.references: dict[Node, Reference] = {}  # to the tensors that it has so far
        self.nodes: dict[Reference, Node] = {}
        self._names: dict[Layer, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[Layer] = Counter()

    def add_input(self, name: str, shape: Sequence[int | None], node: Node) -> Reference:
        dtype = "string" if node.dtype == object else node.dtype.name
        layer = Layer(name, "InputLayer", {"batch_shape": list(shape), "dtype": dtype})
        source = Reference(self._name(layer), 0, 0)
        self.inputs[source] = layer
        return self.note(node, source)

    def add_call(self, layer: Layer, arguments: list[Any], keywords: dict[str, Any]) -> Reference:
        """Gives its first output."""
        key = self._name(layer), self._counts[layer]
        self._counts[layer] += 1
        self.calls.append(Call(layer, key, arguments, keywords))
        return Reference(*key, 0)

    def rename_last(self, name: str) -> Reference:
        """The operation that ends what a layer computed takes its name, unless an earlier call has."""
        call = self.calls[-1]
        old = Reference(*call.key, 0)
        if name.replace("/", "_") in self._taken:
            return old
        new = self.add_call(replace(self.calls.pop().layer, name=name), call.arguments, call.keywords)
        self.references |= {node: new for node, reference in self.references.items() if reference == old}
        self.nodes[new] = self.nodes[old]
        return new

    def note(self, node: Node, reference: Reference) -> Reference:
        self.references[node], self.nodes[reference] = reference, node
        return reference

    def unused_name(self, stem: str) -> str:
        name, number = stem, 0
        while name in self._taken or name in self._reserved:
            number += 1
            name = f"{stem}_{number}"
        return name

    def _name(self, layer: Layer) -> str:
        """Keras 3 allows no slash in one."""
        if layer not in self._names:
            name = layer.name.replace("/", "_")
            self._names[layer] = layer.name = self.unused_name(name) if name in self._taken else name
            self._taken.add(layer.name)
        return self._names[layer]
