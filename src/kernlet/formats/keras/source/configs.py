"""A model that a script has built, in the form in which Keras saves one."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras import structure
from kernlet.formats.keras.config.parsing import parse_layer, parse_model
from kernlet.formats.keras.custom_objects import SuppliedClass
from kernlet.formats.keras.source.built_in import custom_entry, is_built_in
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.models import Model, Sequential, class_name, declared, is_connected
from kernlet.formats.keras.source.supplying import UserClass, as_user_code
from kernlet.formats.keras.source.symbolic import (
    InputLayer,
    Node,
    Operation,
    Symbolic,
    evaluate,
    in_keras_order,
    nodes_of,
    substituted,
)
from kernlet.formats.keras.source.tensors import call_in_run
from kernlet.formats.keras.structure import Reference, flatten
from kernlet.formats.keras.training import rehearsing
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import InputError


class Description:
    def __init__(self, model: Layer, version: KerasVersion, entries: Mapping[Layer, Any] = {}) -> None:
        """`entries` has the configs that stand for some of its layers."""
        self._model, self._version, self._entries = model, version, entries
        self.functions: dict[str, Any] = {}  # as `custom` takes them
        self.root = (parse_layer if is_built_in(model) else parse_model)(self._entry(model), version)

    def leaves(self) -> Iterator[tuple[Layer, structure.Layer]]:
        """Each with its description."""
        return (pair for pair in self._pairs() if isinstance(pair[0], Layer) and not _parts(pair[0]))

    def follow_trainable(self) -> None:
        for layer, described in self._pairs():
            described.made_by = layer if isinstance(layer, Layer) else None
            if is_built_in(layer) and len(inner := list(layer._inner_layers())) in (
                1,
                len(described.wrapped),
            ):
                for child, maker in zip(described.wrapped.values(), itertools.cycle(inner)):
                    child.made_by, child.trainable = maker, maker.trainable

    def name_subclasses(self) -> None:
        """For finding weights alone: Keras files those of a subclass of Sequential under its own name."""
        for layer, described in self._pairs():
            if is_connected(layer):
                described.kind = class_name(layer)

    def _pairs(self) -> list[tuple[Any, structure.Layer]]:
        pairs = [(self._model, self.root)]
        for layer, described in pairs:
            if parts := _parts(layer):
                pairs += zip(parts, described.children, strict=True)
        return pairs

    def _entry(self, layer: Any) -> dict[str, Any]:
        if isinstance(layer, InputLayer):
            return {"class_name": "InputLayer", "config": {"name": layer.name, **declared(layer)}}
        if isinstance(layer, Operation):
            self.functions["Operation"] = _Operation()
            return custom_entry("Operation", layer.name, operation=layer)
        if layer in self._entries:
            entry: dict[str, Any] = copy.deepcopy(self._entries[layer])
        elif is_built_in(layer):
            entry = layer.entry(self._version, self.functions, self._entry)
        elif not is_connected(layer):
            self.functions[kind := "Part" if layer._kernlet.owner else class_name(layer)] = _Remade()
            entry = custom_entry(kind, layer.name, made=lambda: layer)
        elif isinstance(layer, Sequential):
            entry = {
                "class_name": "Sequential",
                "config": {"layers": list(map(self._entry, members_of(layer)))},
            }
        else:
            entry = {"class_name": "Functional", "config": self._graph(layer)}
        entry["config"] |= {"name": layer.name, "trainable": layer.trainable}
        return {"module": "keras.layers"} | entry

    def _graph(self, model: Model) -> dict[str, Any]:
        assert model._kernlet.graph
        inputs, outputs = model._kernlet.graph
        members, counts = members_of(model), Counter[Any]()
        names = {
            x: f"operation_{place}" if isinstance(x, Operation) else x.name for place, x in enumerate(members)
        }
        for place, x in enumerate(members):
            if isinstance(x, Layer) and x._kernlet.may_be_renamed and [*names.values()].count(x.name) > 1:
                names[x] = f"{x.name}_{place}"
        if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
            raise InputError(f"the model has two layers named {repeated[0]!r}.")
        numbers: dict[Node, int] = {}
        calls: dict[Any, list[Any]] = {member: [] for member in members}

        def references(nested: Any, ahead: Callable[[Any], bool] = lambda callee: False) -> Any:
            def reference(x: Symbolic) -> Reference:
                return Reference(names[x.node.callee], numbers[x.node] + ahead(x.node.callee), x.index)

            return _with_lists(substituted(nested, reference))

        for node in nodes_of([inputs, outputs]):
            numbers[node] = counts[node.callee]
            counts[node.callee] += 1
            calls[node.callee].append(
                {"args": references(node.arguments), "kwargs": references(node.keywords)}
            )

        def counts_from_one(callee: Any) -> bool:
            is_functional = is_connected(callee) and not isinstance(callee, Sequential)
            is_functional |= self._entries.get(callee, {}).get("class_name") == "Functional"
            return is_functional and self._version.counts_nested_calls_from_zero

        entries: list[Any] = [self._entry(member) | {"inbound_nodes": calls[member]} for member in members]
        for entry, member in zip(entries, members, strict=True):
            entry["config"]["name"] = names[member]
        return {
            "layers": entries,
            "input_layers": references(inputs),
            "output_layers": references(outputs, counts_from_one),
        }


def leaves_of(layer: Any) -> list[Layer]:
    """The script's layers in it that are not made of others."""
    parts = _parts(layer)
    if not parts:
        return [layer] * isinstance(layer, Layer)
    return list(dict.fromkeys(leaf for part in parts for leaf in leaves_of(part)))


def _parts(layer: Any) -> list[Any]:
    if is_connected(layer):
        return members_of(layer)
    return (
        list(layer.wrapped_layers.values()) if is_built_in(layer) and "layer" in layer.wrapped_layers else []
    )


def members_of(model: Model) -> list[Any]:
    """With its inputs and operations."""
    graph = model._kernlet.graph
    if isinstance(model, Sequential):
        return [*([graph[0].node.callee] if graph else []), *model.layers]
    assert graph
    return in_keras_order(*graph)


def _with_lists(nested: Any) -> Any:
    """As in JSON."""
    if isinstance(nested, dict):
        return {key: _with_lists(item) for key, item in nested.items()}
    return list(map(_with_lists, nested)) if isinstance(nested, list | tuple) else nested


class _Operation(SuppliedClass):
    def __call__(
        self, saved: structure.Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any
    ) -> Any:
        with as_user_code(saved.name):
            results = flatten(call_in_run(version, saved.settings["operation"], *arguments))
        return [Tensor(x.node) for x in results if isinstance(x, Tensor)]  # an operation drops masks

    def state_sizes(self, saved: structure.Layer, version: KerasVersion) -> list[Any]:
        raise InputError("an operation is no cell.")


class _Remade(UserClass):
    """A part of a subclass has its weights from the whole, which is made with it."""

    def _made(self, saved: structure.Layer) -> Layer:
        layer: Layer = saved.settings["made"]()
        return _remade(layer._kernlet.owner[0] if layer._kernlet.owner else layer, {})  # type: ignore[no-any-return]

    def _original(self, layer: Layer, saved: structure.Layer) -> Layer:
        made: Layer = saved.settings["made"]()
        return made._kernlet.owner[0] if made._kernlet.owner else made

    def _entry_point(self, layer: Layer, saved: structure.Layer) -> Callable[..., Any]:
        if not (owner := saved.settings["made"]()._kernlet.owner):
            return layer
        for node in owner[0]._kernlet.nodes[:1]:  # so that it makes all its weights
            arguments, keywords = substituted((node.arguments, node.keywords), lambda x: x.examples[0])
            with rehearsing():
                layer(*arguments, **keywords)
        return getattr(layer, owner[1])  # type: ignore[no-any-return]


def _remade(nested: Any, twins: dict[Any, Any]) -> Any:
    """With layers of the run that is under way in place of the script's."""

    def twin_of(x: Any) -> Any:
        if isinstance(x, InputLayer) and x not in twins:
            twins[x] = InputLayer(name=x.name, **declared(x))
        elif isinstance(x, Layer) and x not in twins:
            assert x._kernlet.recipe
            arguments, keywords = _remade(x._kernlet.recipe[:2], twins)
            twins[x] = type(x)(*arguments, **keywords)
            for method, given in x._kernlet.recipe.later:
                getattr(twins[x], method)(*_remade(given, twins))
        return twins[x] if isinstance(x, Layer | InputLayer) else x

    def call(node: Node, arguments: Any, keywords: Any) -> Any:
        if node not in twins:
            callee = twin_of(node.callee)
            twins[node] = callee.output if isinstance(callee, InputLayer) else callee(*arguments, **keywords)
        return twins[node]

    called = (node.callee for node in nodes_of(nested) if isinstance(node.callee, Layer))
    for layer in sorted(called, key=lambda layer: layer._kernlet.number):  # as the names in a file count
        twin_of(layer)
    return map_leaves(twin_of, evaluate(nested, {}, call))
