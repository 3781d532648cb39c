"""Cuts a model down to the calls that its outputs, or the layers that the user named, depend on."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from kernlet.formats.keras.structure import Call, Key, Wiring, references_in
from kernlet.support.errors import InputError

Path: TypeAlias = tuple[Key, ...]  # the calls of the nested models that lead to a call, then that call


@dataclass(frozen=True)
class Tap:
    """An output of a layer, to be returned in place of the model's."""

    path: Path
    output: int


def select(wiring: Wiring, names: Sequence[str] | None) -> tuple[Wiring, list[Tap]]:
    if names is None:
        return _pruned(wiring, [], keep_outputs=True), []
    paths: dict[str, Path] = {}
    for path in sorted(_paths(wiring), key=lambda path: [call for _, call in path]):  # first calls first
        paths.setdefault("/".join(name for name, _ in path), path)
    taps = [_find(name, paths) for name in names]
    return _pruned(wiring, [tap.path for tap in taps], keep_outputs=False), taps


def _paths(wiring: Wiring) -> Iterator[Path]:
    yield from ((source.key,) for source in wiring.inputs.values())
    for call in wiring.calls:
        yield (call.key,)
        if call.layer.wiring:
            yield from ((call.key, *path) for path in _paths(call.layer.wiring))


def _find(name: str, paths: dict[str, Path]) -> Tap:
    """A name is "layer", or "model/layer" in a nested model, with ":1" for the layer's second output."""
    stem, _, number = name.rpartition(":")
    layer, output = (stem, int(number)) if stem and number.isdecimal() and name not in paths else (name, 0)
    found = [layer] if layer in paths else [full for full in paths if full.endswith(f"/{layer}")]
    if len(found) > 1:
        raise InputError(f"several layers are named {layer!r}. Choose one of {found}.")
    if not found:
        known = list(dict.fromkeys(path[-1][0] for path in paths.values()))
        similar = difflib.get_close_matches(layer, known)
        hint = f"Similar names: {similar}." if similar else f"The last layers are {known[-3:]}."
        raise InputError(f"the model has no layer {layer!r}. {hint}")
    return Tap(paths[found[0]], output)


def _pruned(wiring: Wiring, paths: list[Path], keep_outputs: bool) -> Wiring:
    """Orders the calls as Keras does, furthest from the outputs first: attention erases masks as it goes."""
    outputs = wiring.outputs if keep_outputs else {}
    needed = {*_reads(outputs), *(path[0] for path in paths if len(path) == 1)}
    depths = dict.fromkeys(_reads(wiring.outputs), 0)
    calls: list[Call] = []
    for call in reversed(wiring.calls):
        sources = _reads([call.arguments, call.keywords])
        for source in sources:
            depths[source] = max(depths.get(source, 0), depths.get(call.key, 0) + 1)
        inside = [path[1:] for path in paths if path[0] == call.key and len(path) > 1]
        if call.key in needed or inside:
            nested = call.layer.wiring and _pruned(call.layer.wiring, inside, call.key in needed)
            calls.append(replace(call, layer=replace(call.layer, wiring=nested)) if nested else call)
            needed.update(sources)
    calls.sort(key=lambda call: depths.get(call.key, 0))
    return replace(wiring, calls=calls[::-1], outputs=outputs)


def _reads(nested: object) -> list[Key]:
    return [item.key for item in references_in(nested)]
