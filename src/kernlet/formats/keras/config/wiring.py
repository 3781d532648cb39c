"""Works out which layer feeds which, from each Keras version's way of saying so."""

from collections import Counter
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.formats.keras.structure import (
    Call,
    Key,
    Layer,
    Reference,
    Wiring,
    flatten,
    map_references,
    references_in,
)
from kernlet.formats.keras.versions import KerasVersion


def chain(model: Layer) -> Wiring:
    """A Sequential. Its calls are numbered by position, as it may hold one layer twice."""
    layers = [layer for layer in model.members if layer.kind != "InputLayer"]
    if not layers:
        raise damaged(f"model {model.name!r} has no layers")
    first = model.members[0]
    name = first.name if first.kind == "InputLayer" else f"{first.name}_input"
    source = latest = Reference(name, 0, None)
    calls = []
    for position, layer in enumerate(layers, start=1):
        calls.append(Call(layer, (layer.name, position), [latest], {}))
        latest = Reference(layer.name, position, None)
    declared = {name: first.settings} if first.kind == "InputLayer" else {}
    return Wiring({name: source}, calls, {latest.layer: latest}, declared)


def merge_branches(model: Layer) -> Wiring:
    """An old Sequential whose first members are branches, which the next one merges."""
    inputs: dict[str, Reference] = {}
    declared: dict[str, dict[str, Any]] = {}
    calls: list[Call] = []
    for position, member in enumerate(model.members):
        if member.is_branch:
            own = []
            for name, settings in _branch_inputs(member).items():
                name = f"{name}_{position}" if name in inputs else name
                inputs[name], declared[name] = Reference(name, -1, None), settings
                own.append(inputs[name])
            argument: Any = own if member.wiring else own[0]
        elif calls[-1].layer.is_branch:
            argument = [Reference(*call.key, None) for call in calls]
        else:
            argument = Reference(*calls[-1].key, None)
        calls.append(Call(member, (member.name, position), [argument], {}))
    return Wiring(inputs, calls, {calls[-1].layer.name: Reference(*calls[-1].key, None)}, declared)


def _branch_inputs(branch: Layer) -> dict[str, dict[str, Any]]:
    """With the settings that declare them."""
    if not (wiring := branch.wiring):
        return {f"{branch.name}_input": branch.settings}
    if not wiring.declared:
        return _branch_inputs(branch.members[0])
    return {name: wiring.declared[source.layer] for name, source in wiring.inputs.items()}


def connect(model: Layer, names: list[str | None], inbound: list[Any], version: KerasVersion) -> Wiring:
    """A functional model. For each member, its JSON gives the name that references use, and its calls."""
    layers = {name or layer.name: layer for name, layer in zip(names, model.members, strict=True)}
    if len(layers) != len(names):
        raise damaged(f"two layers of model {model.name!r} have the same name")
    nodes = {
        (name, index): _arguments(node, layer)
        for (name, layer), own_nodes in zip(layers.items(), inbound, strict=True)
        for index, node in enumerate(own_nodes)
        if layer.kind != "InputLayer"
    }
    inputs, outputs = (_parse_references(model.settings[key]) for key in ("input_layers", "output_layers"))

    # A nested model's calls may be counted from 1, its own construction being call 0. Keras 3 does so only
    # in the list of outputs. Keras 2 does so everywhere, but not for every Sequential.
    if version.counts_nested_calls_from_zero:
        outputs = _count_from_zero(
            outputs, {name for name in layers if layers[name].kind in ("Functional", "Model")}
        )
    else:
        from_zero = {item.layer for item in references_in([list(nodes.values()), outputs]) if item.call == 0}
        from_one = {name for name, layer in layers.items() if layer.wiring or layer.is_custom} - from_zero
        nodes, outputs = _count_from_zero([nodes, outputs], from_one)

    declared = {name: layer.settings for name, layer in layers.items() if layer.kind == "InputLayer"}
    sources = {item.key for item in flatten(inputs) if item.layer in declared}
    for item in references_in([inputs, list(nodes.values()), outputs]):
        if item.key not in nodes and item.key not in sources:
            raise damaged(f"model {model.name!r} uses an output of layer {item.layer!r}, which is missing")
    if len(sources) != len(flatten(inputs)) or not sources or not outputs:
        raise damaged(f"model {model.name!r} does not list its inputs and outputs properly")
    calls = [Call(layers[key[0]], key, *nodes[key]) for key in _in_order(nodes)]
    return Wiring(_named(inputs), calls, _named(outputs), declared)


def _arguments(node: Any, called: Layer) -> list[Any]:
    """A call's positional and keyword arguments."""
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"}:
        return [node["args"], node["kwargs"]]

    # Keras 2 lists the tensors of the first argument, and repeats all other arguments beside each.
    keywords: dict[str, Any] = {}

    def first_argument(item: Any) -> Any:
        match item:
            case [str(layer), int(call), output, *rest]:
                keywords.update(_parse_references(rest[0]) if rest else {})
                return output if layer == "_CONSTANT_VALUE" else Reference(layer, call, output)
            case dict():
                return {key: first_argument(value) for key, value in item.items()}
            case list():
                return [first_argument(value) for value in item]
        raise damaged(f"{item!r} does not name a layer's output")

    first = first_argument(node)
    # A layer's only input is put in a list too, but not an operation's.
    is_wrapped = isinstance(first, list) and len(first) == 1 and not called.kind.startswith("tf.")
    return [first if is_wrapped else [first], keywords]


def _parse_references(nested: Any) -> Any:
    match nested:
        case [str(layer), int(call), int(output)]:
            return Reference(layer, call, output)
        case dict():
            return {key: _parse_references(item) for key, item in nested.items()}
        case list():
            return [_parse_references(item) for item in nested]
    return nested


def _count_from_zero(nested: Any, layers: set[str]) -> Any:
    return map_references(lambda item: replace(item, call=item.call - (item.layer in layers)), nested)


def _in_order(nodes: dict[Key, Any]) -> list[Key]:
    needs = {key: [item.key for item in references_in(node)] for key, node in nodes.items()}
    try:
        return [key for key in TopologicalSorter(needs).static_order() if key in nodes]
    except CycleError as error:
        raise damaged(f"its layers form a cycle through {error.args[1][0][0]!r}") from None


def _named(nested: Any) -> dict[str, Reference]:
    """A dict's tensors go by their keys, others by their layers. A repeated name gets a number."""
    if isinstance(nested, dict) and all(isinstance(item, Reference) for item in nested.values()):
        return dict(sorted(nested.items()))
    named: dict[str, Reference] = {}
    repeats: Counter[str] = Counter()
    for item in flatten(nested):
        name = item.layer
        while name in named:
            repeats[item.layer] += 1
            name = f"{item.layer}_{repeats[item.layer]}"
        named[name] = item
    return named
