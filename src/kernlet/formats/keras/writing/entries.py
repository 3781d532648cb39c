"""The config that Keras 3 saves for a layer or a model, and the paths at which it looks for the weights."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from kernlet.formats.keras.config.parsing import CHAINS
from kernlet.formats.keras.registry import is_operation, traits_of
from kernlet.formats.keras.structure import Call, Key, Layer, Reference, Wiring, map_references, references_in
from kernlet.formats.keras.writing.archive import Saved, entry_of, listed_weights, saved_sequential
from kernlet.formats.keras.writing.draft import Draft, static_shape
from kernlet.formats.keras.writing.modules import module_of
from kernlet.formats.keras.writing.vocabularies import idf_arrays
from kernlet.graph.core import Array


def finished(draft: Draft, source: Layer, inputs: Any, outputs: Any) -> Layer:
    """The model that gives these outputs. Each is a reference, or a list or a dict of them."""
    calls = {call.key: call for call in draft.calls}
    needed = set(_visits(calls, outputs)[1])
    kept = [call for call in draft.calls if call.key in needed]
    members = {x.name: x for x in (*draft.inputs.values(), *(call.layer for call in kept))}
    wiring = Wiring({x.layer: x for x in draft.inputs}, kept, _by_name(outputs), {})
    wiring.declared.update({layer.name: layer.settings for layer in draft.inputs.values()})
    order = dict.fromkeys([*_in_keras_order(calls, outputs), *members])  # with inputs that nothing reads
    is_sequential = source.kind in CHAINS and is_chain(wiring)
    return Layer(
        source.name,
        "Sequential" if is_sequential else "Functional",
        {"input_layers": inputs, "output_layers": outputs, "nodes": draft.nodes},
        source.trainable,
        members=[members[name] for name in order],
        wiring=wiring,
    )


def _by_name(outputs: Any) -> dict[str, Reference]:
    return {str(place): x for place, x in enumerate(references_in(outputs))}


def is_chain(wiring: Wiring) -> bool:
    """Whether a Sequential can hold it."""
    links = [*wiring.inputs.values(), *(Reference(call.layer.name, 0, 0) for call in wiring.calls)]
    return (
        len(wiring.inputs) == 1
        and list(wiring.outputs.values()) == links[-1:]
        and all(
            call.key[1] == 0
            and references_in(call.arguments) == call.arguments == [source]
            and not (call.keywords or is_operation(call.layer.kind))
            for call, source in zip(wiring.calls, links, strict=False)
        )
        and bool(wiring.calls)
    )


def _parents(calls: dict[Key, Call], key: Key) -> list[Key]:
    return [x.key for x in references_in([calls[key].arguments, calls[key].keywords])] if key in calls else []


def _visits(calls: dict[Key, Call], outputs: Any) -> tuple[list[Key], list[Key]]:
    """Depth first from the outputs: the calls as they are entered, and as they are left."""
    entered: dict[Key, None] = {}
    left = []
    stack = [(x.key, False) for x in reversed(references_in(outputs))]
    while stack:
        key, is_left = stack.pop()
        if is_left:
            left.append(key)
        elif key not in entered:
            entered[key] = None
            stack += [(key, True), *((parent, False) for parent in reversed(_parents(calls, key)))]
    return list(entered), left


def _in_keras_order(calls: dict[Key, Call], outputs: Any) -> list[str]:
    """Keras finds a layer's weights by its place in this order, whatever the order in the config."""
    entered, left = _visits(calls, outputs)
    depths = {name: 0 for name, _ in entered}
    least: defaultdict[Key, int] = defaultdict(int)
    for key in reversed(left):
        depth = depths[key[0]] = max(least[key], depths[key[0]])
        for parent in _parents(calls, key):
            least[parent] = max(least[parent], depth + 1)
    return sorted(depths, key=lambda name: -depths[name])


def saved_form(layer: Layer, is_frozen: bool = False) -> Saved:
    """Of a layer in Keras 3's terms. `is_frozen` if one around it is."""
    is_frozen = is_frozen or not layer.trainable
    if layer.wiring:
        members = [saved_form(member, is_frozen) for member in layer.members]
        is_sequential = layer.kind == "Sequential"
        model = saved_sequential(layer.name, None, members) if is_sequential else _functional(layer, members)
        # Some releases pass the flag on to all the layers, which would thaw the frozen ones.
        model.entry["config"] |= {"trainable": False} if is_frozen else {}
        return model
    config = {"name": layer.name} | _encoded(layer.settings)
    if is_operation(layer.kind):
        kind = layer.kind.removeprefix("ops.")
        return Saved(entry_of(module_of(layer.kind), kind, config) | {"registered_name": kind}, {})
    config.pop("trainable", None)
    if is_frozen and not layer.kind.startswith(("InputLayer", "SpatialDropout")):  # which do not take it
        config["trainable"] = False
    weights, wrapped = (
        _own_weights(layer),
        {slot: saved_form(x, is_frozen) for slot, x in layer.wrapped.items()},
    )
    if layer.kind == "StackedRNNCells":
        config["cells"] = [cell.entry for cell in wrapped.values()]
        weights = listed_weights("cells", list(wrapped.values()))
    else:
        for slot, inner in wrapped.items():
            config["layer" if slot == "forward_layer" else slot] = inner.entry
            weights |= inner.weights_under(slot)
    return Saved(entry_of(module_of(layer.kind), layer.kind, config), weights)


def _own_weights(layer: Layer) -> dict[str, Array]:
    repeated = [(name, layer.children[0].weights[name]) for name in traits_of(layer.kind).repeated_weights]
    counts: Counter[str] = Counter()
    weights = idf_arrays(layer)
    for name, array in [*repeated, *layer.weights.items()]:
        owner = name[: name.rfind("/") + 1]
        if layer.kind == "GroupedQueryAttention" or owner == "gate_dense/":  # which have only private names
            owner = f"_{owner}"
        weights[f"{owner}vars/{counts[owner]}"] = array
        counts[owner] += 1
    return weights


def _functional(model: Layer, members: list[Saved]) -> Saved:
    assert model.wiring
    calls: dict[str, list[Call]] = {member.name: [] for member in model.members}
    numbers = {source.key: 0 for source in model.wiring.inputs.values()}
    for call in model.wiring.calls:
        numbers[call.key] = len(calls[call.layer.name])
        calls[call.layer.name].append(call)
    # Only in the list of outputs does a nested model's own construction count as its first call.
    nested = {member.name for member in model.members if member.kind == "Functional"}

    def history(x: Reference) -> list[Any]:
        return [x.layer, numbers[x.key], x.output]

    def tensor(x: Reference) -> dict[str, Any]:
        node = model.settings["nodes"][x]
        dtype = "string" if node.dtype == object else node.dtype.name
        config = {"shape": static_shape(node.shape), "dtype": dtype, "keras_history": history(x)}
        return {"class_name": "__keras_tensor__", "config": config}

    def inbound(call: Call) -> Any:
        return _encoded(map_references(tensor, {"args": call.arguments, "kwargs": call.keywords}))

    def end(x: Reference) -> list[Any]:
        return [x.layer, numbers[x.key] + (x.layer in nested), x.output]

    config = {
        "name": model.name,
        "layers": [
            saved.entry | {"name": member.name, "inbound_nodes": list(map(inbound, calls[member.name]))}
            for member, saved in zip(model.members, members, strict=True)
        ],
        **{key: map_references(end, model.settings[key]) for key in ("input_layers", "output_layers")},
    }
    entry = entry_of("keras.src.models.functional", "Functional", config) | {"registered_name": "Functional"}
    layers = [saved for x, saved in zip(model.members, members, strict=True) if not is_operation(x.kind)]
    return Saved(entry, listed_weights("layers", layers))


def _encoded(item: Any) -> Any:
    """With Keras's notation for the values that JSON lacks."""
    match item:
        case dict():
            return {key: _encoded(value) for key, value in item.items()}
        case list() | tuple():
            return list(map(_encoded, item))
        case np.ndarray():
            return {"class_name": "__numpy__", "config": {"value": item.tolist(), "dtype": item.dtype.name}}
        case np.generic():
            return item.item()
        case slice(start=start, stop=stop, step=step):
            return {
                "class_name": "__slice__",
                "config": _encoded({"start": start, "stop": stop, "step": step}),
            }
    return {"class_name": "__ellipsis__", "config": {}} if item is ... else item
