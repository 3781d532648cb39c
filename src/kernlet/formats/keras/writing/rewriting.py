"""Walks through a model and those inside it, and builds each again from what Keras 3 has."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.config.parsing import CHAINS
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.data_format import noting_formats
from kernlet.formats.keras.input_specs import declared_shape
from kernlet.formats.keras.interpreter import conformed
from kernlet.formats.keras.structure import Call, Layer, Reference, Wiring, flatten, map_references
from kernlet.formats.keras.subgraph import Path, Tap, select, tap_of
from kernlet.formats.keras.support import has_training_mode, normalize_call
from kernlet.formats.keras.writing.calls import CallWriter
from kernlet.formats.keras.writing.draft import Draft, InexpressibleError, static_shape
from kernlet.formats.keras.writing.entries import finished
from kernlet.formats.keras.writing.lowering import Lowering
from kernlet.formats.keras.writing.upgrading import rearranged
from kernlet.formats.keras.writing.values import Value, add_call, masks_agree, values_in, written_mask
from kernlet.formats.masked import mask_of, with_mask
from kernlet.formats.network import Network
from kernlet.graph.core import Input
from kernlet.support.errors import UnsupportedError


class Rewriter:
    """For one trace. `differing` names the layers with weights that must not stay layers."""

    def __init__(self, network: Network, differing: Collection[str] = ()) -> None:
        self._network, (self._root, version) = network, network.saved
        self._custom_objects = CustomObjects(network.options.custom, self._root, version)
        self._writer = CallWriter(version, self._custom_objects, differing, self._step)
        self._rearranged, self._thaws_in_part = cache(rearranged), version.saves_keras_3_config
        self._taps: list[Tap] = []  # at which the model is cut
        self._given: dict[Tap, Value] = {}
        self._results: dict[Path, list[Value]] = {}
        self.doubts, self.warnings = self._writer.doubts, self._writer.warnings

    def model(self, tensors: Sequence[Tensor]) -> Layer:
        """From the network's inputs."""
        wiring, starts, ends = select(self._root.wiring, self._network.options)
        own = [Tap((source.key,), 0) for source in wiring.inputs.values()]
        self._taps = [*starts.values(), *ends]

        def build(draft: Draft) -> Layer:
            inputs = {
                spec.name: _input(draft, spec.name, spec.shape or (), x)
                for spec, x in zip(self._network.inputs, tensors, strict=True)
            }
            self._given = dict(zip(starts.values(), inputs.values(), strict=True))
            results = self._calls(draft, self._root, wiring, (), [self._given.pop(tap, None) for tap in own])
            results = [self._given.get(tap) or self._results[tap.path][tap.output] for tap in ends] or results
            outputs = dict(zip(self._network.output_names, results, strict=True))
            return _finished(draft, self._root, inputs, outputs)

        with noting_formats(self._root):
            model = _as_chain_or_graph(self._root, build)
        self.warnings += [
            f"the shared layer {name!r} is saved as separate copies, which further training would set apart."
            for name in self._writer.untied(model)
        ]
        self.warnings += _leaking_modes(model)
        return model

    def _calls(
        self, draft: Draft, model: Layer, wiring: Wiring, path: Path, inputs: Sequence[Value | None]
    ) -> list[Value]:
        """Adds those of a model to a draft, which may be that of the model around it."""

        def look_up(reference: Reference) -> Value:
            given = self._given.get(tap_of(path, reference))
            return given or self._results[(*path, reference.key)][reference.output or 0]

        for source, x in zip(wiring.inputs.values(), inputs, strict=True):
            if x is not None:
                if (y := conformed(x.old, wiring.declared.get(source.layer))).node is not x.old.node:
                    x = Value(
                        with_mask(y, mask_of(x.old)), Tensor(y.node), Lowering(draft, model).tensor(y.node)
                    )
                self._results[(*path, source.key)] = [x]
        for call in wiring.calls:
            layer, here = self._rearranged(call.layer), (*path, call.key)
            layer = layer if model.trainable else replace(layer, trainable=False)
            if layer.wiring and model.trainable and self._thaws_in_part and not layer.trainable:
                # Keras would freeze all its layers again on loading it.
                layer = replace(layer, trainable=any(x.trainable and x.variables for x in layer.walk()))
            given = Call(layer, call.key, *map_references(look_up, [call.arguments, call.keywords]))
            try:
                if layer.wiring and not self._custom_objects.function_for(layer):
                    self._results[here] = self._nested(draft, given, here)
                else:
                    self._results[here] = self._writer.write(draft, given)
            except InexpressibleError as problem:
                raise UnsupportedError(
                    f"the layer {layer.name!r} ({layer.kind}) cannot be saved for Keras 3, as {problem}."
                ) from None
        return [look_up(reference) for reference in wiring.outputs.values()]

    def _nested(self, draft: Draft, call: Call, path: Path) -> list[Value]:
        """It stays a model, unless something has to cross its border. Then its layers join the outer one."""
        model, normal = call.layer, normalize_call(call)
        assert model.wiring
        wiring, inputs, mode = model.wiring, flatten(normal.arguments[0]), self._writer.mode(call)
        for place, mask in enumerate(flatten(normal.keywords.get("mask"))):
            if mask is not None and (x := inputs[place]) is not None:
                inputs[place] = replace(x, old=with_mask(x.old, mask.old))
        is_cut = None in inputs or any(tap.path[:-1][: len(path)] == path for tap in self._taps)
        if not is_cut and masks_agree(inputs) and not self._shares_layers(model):
            doubts, is_masked = len(self.doubts), any(mask_of(x.old) is not None for x in inputs)
            with suppress(UnsupportedError):
                written, results = self._inner_model(model, wiring, path, inputs)
                if not (is_masked and self.doubts[doubts:]):  # for lack of a mask that only the outer one has
                    first = self._writer.shared(draft, model, written)
                    if (
                        first.members[0].settings != written.members[0].settings
                        and first.kind == "Sequential"
                    ):
                        # It declared no input, and is called on several shapes.
                        first.members = [x for x in first.members if x.kind != "InputLayer"]
                    return self._model_call(draft, call, first, inputs, results)
            del self.doubts[doubts:]
        calls = [
            replace(x, keywords=x.keywords | mode) if any(map(has_training_mode, x.layer.walk())) else x
            for x in wiring.calls
        ]
        return self._calls(draft, model, replace(wiring, calls=calls), path, inputs)

    def _model_call(
        self, draft: Draft, call: Call, written: Layer, inputs: list[Value], results: list[Value]
    ) -> list[Value]:
        def laid_out(items: list[Any]) -> Any:
            if isinstance(structure := written.settings["input_layers"], dict):
                return dict(zip(sorted(structure), items, strict=True))
            return items if isinstance(structure, list) else items[0]

        keywords = self._writer.mode(call)
        with suppress(InexpressibleError):
            if draft.names_masks and any(
                masks := [written_mask(draft, written, mask_of(x.new)) for x in inputs]
            ):
                keywords["mask"] = laid_out(masks)
        given = Call(written, call.key, [laid_out(inputs)], keywords)
        return add_call(draft, given, [x.old for x in results], [x.new for x in results])

    def _inner_model(
        self, model: Layer, wiring: Wiring, path: Path, inputs: Sequence[Value]
    ) -> tuple[Layer, list[Value]]:
        results: list[Value] = []
        is_stateful = any(inner.settings.get("stateful") for inner in model.walk())

        def build(draft: Draft) -> Layer:
            own = {}
            for (name, source), x in zip(wiring.inputs.items(), inputs, strict=True):
                declared = wiring.declared.get(source.layer) or {}
                y = conformed(x.old, declared)
                batch, *shape = declared_shape(declared) or static_shape(y.shape)
                own[name] = _input(draft, name, [batch if is_stateful else None, *shape], y, mask_of(x.old))
            results[:] = self._calls(draft, model, wiring, path, list(own.values()))
            return _finished(draft, model, own, dict(zip(wiring.outputs, results, strict=True)))

        return _as_chain_or_graph(model, build), results

    def _step(self, call: Call) -> Layer:
        """What a TimeDistributed wraps. If that takes several layers, they become a model."""
        inner, (x, *others) = call.layer.wrapped["layer"], values_in(replace(call, keywords={}))
        if others:
            raise InexpressibleError("Keras 3's TimeDistributed takes only one input")
        step = Tensor(Input(x.old[:, 0].shape, x.old.dtype)())
        start, end = Reference(f"{inner.name}_step", 0, 0), Reference(inner.name, 0, 0)
        wiring = Wiring({start.layer: start}, [Call(inner, end.key, [start], {})], {inner.name: end}, {})
        holder = Layer(f"{inner.name}_steps", "Sequential", {}, members=[inner])
        model, _ = self._inner_model(holder, wiring, (("", 0), call.key), [Value(step, step, start)])
        return model.members[1] if len(model.members) == 2 and model.kind == "Sequential" else model

    def _shares_layers(self, model: Layer) -> bool:
        """With a model outside it. Keras 3 would mix up such a layer's calls in the two models."""

        def counts(top: Layer) -> Counter[Any]:
            return Counter(variable for layer in top.walk() for variable in layer.variables.values())

        everywhere = counts(self._root)
        return any(everywhere[variable] > count for variable, count in counts(model).items())


def _leaking_modes(model: Layer) -> Iterator[str]:
    """A file has no way to end a call's `training=False`, which Keras 3.16 lets hold for the later calls."""
    for wiring in filter(None, (inner.wiring for inner in model.walk())):
        calls = list(dropwhile(lambda call: "training" not in call.keywords, wiring.calls))
        later = (inner for call in calls if "training" not in call.keywords for inner in call.layer.walk())
        if reached := [x.name for x in later if x.trainable and has_training_mode(x)]:
            yield (
                f"{calls[0].layer.name!r} is called with training=False. In Keras 3.16 that also reaches "
                f"{reached[0]!r} and the other layers after it, which then train as they predict."
            )


def _input(
    draft: Draft, name: str, shape: Sequence[int | None], x: Tensor, mask: Tensor | None = None
) -> Value:
    return Value(with_mask(x, mask), with_mask(x, mask), draft.add_input(name, shape, x.node))


def _as_chain_or_graph(source: Layer, build: Callable[[Draft], Layer]) -> Layer:
    names = {x.name for x in source.members}
    if source.kind in CHAINS and (model := build(Draft(names, names_masks=False))).kind == "Sequential":
        return model
    return build(Draft(names, names_masks=True))


def _finished(
    draft: Draft, source: Layer, inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> Layer:
    def laid_out(values: Mapping[str, Value], key: str) -> Any:
        references = {name: x.reference for name, x in values.items()}
        if isinstance(old := source.settings.get(key), dict) and sorted(old) == list(values):
            return references
        return list(references.values()) if len(references) > 1 else next(iter(references.values()))

    return finished(draft, source, laid_out(inputs, "input_layers"), laid_out(outputs, "output_layers"))
