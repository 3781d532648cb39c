"""Cuts a model down to the calls between its inputs and its outputs, or the layers that the user named."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from kernlet.formats.cutting import check_are_read
from kernlet.formats.keras.structure import Call, Key, Reference, Wiring, flatten, references_in
from kernlet.formats.options import Options
from kernlet.support.errors import InputError

Path: TypeAlias = tuple[Key, ...]  # the calls of the nested models that lead to a call, then that call


@dataclass(frozen=True)
class Tap:
    """An output of a layer, which the caller gets, or gives."""

    path: Path
    output: int


class Selection(NamedTuple):
    wiring: Wiring
    starts: dict[str, Tap]  # what the caller gives, by name: the layers that were named, then inputs
    ends: list[Tap]  # in place of the model's outputs


def select(wiring: Wiring, options: Options) -> Selection:
    own = {name: Tap((source.key,), 0) for name, source in wiring.inputs.items()}
    if options.inputs is None and options.outputs is None:
        return Selection(_Pruner(()).pruned(wiring, (), [], keep_outputs=True), own, [])
    paths: dict[str, Path] = {}
    for path in sorted(_paths(wiring), key=lambda path: [call for _, call in path]):  # first calls first
        paths.setdefault("/".join(name for name, _ in path), path)
    starts = {name: own.get(name) or _find(name, paths) for name in options.inputs or ()}
    if len(set(starts.values())) < len(starts):
        raise InputError(f"the inputs {list(starts)} name one tensor twice.")
    ends = [_find(name, paths) for name in options.outputs or ()]
    pruner = _Pruner(starts.values())
    pruned = pruner.pruned(wiring, (), ends, keep_outputs=not ends)
    check_are_read([name for name, tap in starts.items() if tap not in pruner.read])
    others = {name: tap for name, tap in own.items() if tap in pruner.read and tap not in starts.values()}
    return Selection(pruned, starts | others or own, ends)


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


class _Pruner:
    def __init__(self, given: Collection[Tap]) -> None:
        self._given = set(given)
        self.read: set[Tap] = set()

    def pruned(self, wiring: Wiring, path: Path, ends: Sequence[Tap], keep_outputs: bool) -> Wiring:
        """In the order of Keras, furthest from the outputs first: attention erases masks as it goes."""
        outputs = wiring.outputs if keep_outputs else {}
        needed: set[Key] = set()

        def read(taps: Iterable[Tap]) -> None:
            self.read.update(taps := list(taps))
            needed.update(tap.path[-1] for tap in taps if tap not in self._given)

        read([*_taps(path, outputs), *(tap for tap in ends if tap.path[:-1] == path)])
        depths = {source.key: 0 for source in references_in(wiring.outputs)}
        calls: list[Call] = []
        for call in reversed(wiring.calls):
            for source in references_in([call.arguments, call.keywords]):
                depths[source.key] = max(depths.get(source.key, 0), depths.get(call.key, 0) + 1)
            here = (*path, call.key)
            if call.key in needed or any(tap.path[:-1][: len(here)] == here for tap in ends):
                calls.append(
                    self._nested(call, here, ends, call.key in needed) if call.layer.wiring else call
                )
                read(_taps(path, [calls[-1].arguments, call.keywords]))
        calls.sort(key=lambda call: depths.get(call.key, 0))
        return replace(wiring, calls=calls[::-1], outputs=outputs)

    def _nested(self, call: Call, path: Path, ends: Sequence[Tap], keep_outputs: bool) -> Call:
        """With None for each input that the model no longer reads."""
        assert call.layer.wiring
        wiring = self.pruned(call.layer.wiring, path, ends, keep_outputs)
        arguments, taps = call.arguments, list(_taps(path, list(wiring.inputs.values())))
        if (self._given or ends) and len(given := flatten(arguments[:1])) == len(taps):
            wanted = self.read - self._given
            arguments = [
                [x if tap in wanted else None for x, tap in zip(given, taps, strict=True)],
                *arguments[1:],
            ]
        return replace(call, layer=replace(call.layer, wiring=wiring), arguments=arguments)


def tap_of(path: Path, reference: Reference) -> Tap:
    return Tap((*path, reference.key), reference.output or 0)


def _taps(path: Path, nested: object) -> Iterator[Tap]:
    return (tap_of(path, reference) for reference in references_in(nested))
