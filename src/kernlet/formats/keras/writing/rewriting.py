"""Traces a model, and finds for each of its calls what computes the same in Keras 3.

A call is traced twice: as the Keras that saved it meant it, and as the newest reads its upgraded layer. So
every change that versions.py knows of shows as a difference between two small graphs. Where there is one, the
call is given its mask by name, or it is written as keras.ops. A layer with weights stays a layer even if its
steps differ, and is listed among the `doubts`, which only a comparison of answers can settle.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.agreement import are_same
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.data_format import channels_last, noting_formats
from kernlet.formats.keras.input_specs import declared_shape
from kernlet.formats.keras.interpreter import Interpreter, conformed
from kernlet.formats.keras.layers.convolution import conv_padding
from kernlet.formats.keras.registry import find_definition, is_operation, traits_of
from kernlet.formats.keras.structure import Call, Layer, Reference, Wiring, flatten, map_references
from kernlet.formats.keras.subgraph import Path, Tap, select, tap_of
from kernlet.formats.keras.support import has_training_mode, normalize_call
from kernlet.formats.keras.training import Pass, passing
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.writing.draft import Draft, InexpressibleError, static_shape
from kernlet.formats.keras.writing.entries import finished
from kernlet.formats.keras.writing.lowering import Lowering, operation
from kernlet.formats.keras.writing.upgrading import upgraded, with_new_activations, without_cudnn
from kernlet.formats.masked import mask_of, with_mask
from kernlet.formats.network import Network
from kernlet.graph.core import INT32, Input
from kernlet.graph.extents import is_same_shape
from kernlet.ops.math import astype
from kernlet.support.errors import KernletError, UnsupportedError

ATTENTION_INPUTS = ("query", "value", "key")


@dataclass(frozen=True, eq=False)
class Value:
    """One tensor, with the mask that it carried and with the one that it carries in Keras 3."""

    old: Tensor
    new: Tensor
    reference: Reference


@dataclass
class Scope:
    """One model of the file that is being written."""

    draft: Draft
    # Keras makes each mask that a layer gets an argument of its call, which changes the order of the layers
    # and so of their weights. Naming them all keeps that order known. A Sequential's order is fixed anyway.
    names_masks: bool


class Rewriter:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._root: Layer = network.saved[0]
        self._version: KerasVersion = network.saved[1]
        self._custom_objects = CustomObjects(network.options.custom, self._root, self._version)
        self._layers: dict[Any, Layer] = {}  # as they are written, so that a shared one stays one
        self._given: dict[Tap, Value] = {}
        self._results: dict[Path, list[Value]] = {}
        self._taps: list[Tap] = []
        self.doubts: dict[str, None] = {}  # names of layers
        self.warnings: dict[str, None] = {}

    def model(self, tensors: Sequence[Tensor], shapes: Sequence[Sequence[int | None]]) -> Layer:
        """From the network's inputs, and the shapes to declare for them."""
        assert self._root.wiring
        wiring, starts, ends = select(self._root.wiring, self._network.options)
        own = [Tap((source.key,), 0) for source in wiring.inputs.values()]
        self._taps = [*starts.values(), *ends]

        def written(scope: Scope) -> Layer:
            inputs = {
                spec.name: self._input(scope, spec.name, shape, astype(x, spec.dtype))
                for spec, shape, x in zip(self._network.inputs, shapes, tensors, strict=True)
            }
            self._given = dict(zip(starts.values(), inputs.values(), strict=True))
            results = self._calls(scope, self._root, wiring, (), [self._given.pop(tap, None) for tap in own])
            results = [self._given.get(tap) or self._results[tap.path][tap.output] for tap in ends] or results
            outputs = dict(zip(self._network.output_names, results, strict=True))
            return self._finished(scope, self._root, inputs, outputs, is_whole=not ends)

        with noting_formats(self._root):
            return self._as_chain_or_graph(self._root, written)

    def _as_chain_or_graph(self, source: Layer, written: Any) -> Layer:
        for names_masks in (False, True) if source.kind in ("Sequential", "Pipeline") else (True,):
            draft = Draft()
            draft.reserved = {x.name for x in source.members}
            model: Layer = written(Scope(draft, names_masks))
            if model.kind == "Sequential":
                break
        return model

    def _input(self, scope: Scope, name: str, shape: Sequence[int | None], x: Any) -> Value:
        old, new = (x.old, x.new) if isinstance(x, Value) else (x, x)
        return Value(old, new, scope.draft.add_input(name, shape, old.node))

    def _finished(
        self, scope: Scope, source: Layer, inputs: dict[str, Value], outputs: dict[str, Value], is_whole: bool
    ) -> Layer:
        def laid_out(values: dict[str, Value], key: str) -> Any:
            references = {name: x.reference for name, x in values.items()}
            old = source.settings.get(key)
            if is_whole and isinstance(old, dict) and old.keys() == values.keys():
                return references
            return list(references.values()) if len(references) > 1 else next(iter(references.values()))

        return finished(
            scope.draft, source, laid_out(inputs, "input_layers"), laid_out(outputs, "output_layers")
        )

    def _calls(
        self, scope: Scope, model: Layer, wiring: Wiring, path: Path, inputs: Sequence[Value | None]
    ) -> list[Value]:
        """Adds those of a model to a scope, which may be that of the model around it."""

        def look_up(reference: Reference) -> Value:
            given = self._given.get(tap_of(path, reference))
            return given or self._results[(*path, reference.key)][reference.output or 0]

        for source, x in zip(wiring.inputs.values(), inputs, strict=True):
            if x is not None:
                self._results[(*path, source.key)] = [self._conformed(scope, model, x, wiring, source)]
        for call in wiring.calls:
            layer = call.layer if model.trainable else replace(call.layer, trainable=False)
            arguments, keywords = map_references(look_up, [call.arguments, call.keywords])
            given = Call(layer, call.key, arguments, keywords)
            try:
                self._results[(*path, call.key)] = self._call(scope, given, (*path, call.key))
            except InexpressibleError as problem:
                raise UnsupportedError(
                    f"the layer {layer.name!r} ({layer.kind}) cannot be saved for Keras 3, as {problem}."
                ) from None
        return [look_up(reference) for reference in wiring.outputs.values()]

    def _conformed(self, scope: Scope, model: Layer, x: Value, wiring: Wiring, source: Reference) -> Value:
        if (y := conformed(x.old, wiring.declared.get(source.layer))).node is x.old.node:
            return x
        return Value(
            with_mask(y, mask_of(x.old)), Tensor(y.node), Lowering(scope.draft, model).tensor(y.node)
        )

    def _call(self, scope: Scope, call: Call, path: Path) -> list[Value]:
        if self._custom_objects.function_for(call.layer):
            return self._lowered(scope, call, self._run(self._version, call, "old"))
        if call.layer.wiring:
            return self._nested(scope, call, path)
        return self._layer(scope, replace(call, layer=without_cudnn(call.layer)), path)

    def _nested(self, scope: Scope, call: Call, path: Path) -> list[Value]:
        """It stays a model, unless something has to cross its border."""
        model, normal = call.layer, normalize_call(call)
        assert model.wiring
        wiring, inputs = model.wiring, flatten(normal.arguments[0])
        for place, mask in enumerate(flatten(normal.keywords.get("mask"))):
            if mask is not None and (x := inputs[place]) is not None:
                inputs[place] = Value(with_mask(x.old, mask.old), x.new, x.reference)
        is_cut = None in inputs or any(tap.path[:-1][: len(path)] == path for tap in self._taps)
        masks_agree = not is_cut and all(_are_same([mask_of(x.old)], [mask_of(x.new)]) for x in inputs)
        if masks_agree and not self._shares_layers(model):
            with suppress(UnsupportedError, InexpressibleError):
                written, results = self._inner_model(model, wiring, path, inputs)
                written = self._layers.setdefault((scope.draft, _identity(model)), written)
                given = _laid_out_as(written.settings["input_layers"], [x.reference for x in inputs])
                keywords = self._mode(call)
                if scope.names_masks and any(mask_of(x.new) is not None for x in inputs):
                    with suppress(InexpressibleError):
                        masks = [self._mask(scope, model, mask_of(x.new)) for x in inputs]
                        named = list(map(_reference, masks))
                        keywords["mask"] = _laid_out_as(written.settings["input_layers"], named)
                first = scope.draft.add_call(written, [given], keywords)
                return self._values(scope, first, [x.old for x in results], [x.new for x in results])
        if mode := self._mode(call):
            calls = [
                replace(x, keywords=x.keywords | mode) if _has_mode(x.layer) else x for x in wiring.calls
            ]
            wiring = replace(wiring, calls=calls)
        return self._calls(scope, model, wiring, path, inputs)

    def _inner_model(
        self, model: Layer, wiring: Wiring, path: Path, inputs: Sequence[Value]
    ) -> tuple[Layer, list[Value]]:
        results: list[Value] = []

        def written(scope: Scope) -> Layer:
            own = {}
            for (name, source), x in zip(wiring.inputs.items(), inputs, strict=True):
                declared = wiring.declared.get(source.layer) or {}
                y = conformed(x.old, declared)
                shape = declared_shape(declared) or static_shape(y.shape)
                pair = Value(with_mask(y, mask_of(x.old)), with_mask(y, mask_of(x.new)), x.reference)
                is_stateful = any(inner.settings.get("stateful") for inner in model.walk())
                own[name] = self._input(scope, name, [shape[0] if is_stateful else None, *shape[1:]], pair)
            results[:] = self._calls(scope, model, wiring, path, list(own.values()))
            return self._finished(scope, model, own, dict(zip(wiring.outputs, results, strict=True)), True)

        return self._as_chain_or_graph(model, written), results

    def _shares_layers(self, model: Layer) -> bool:
        """With a model outside it. Keras 3 would mix up such a layer's calls in the two models."""

        def counts(top: Layer) -> Counter[Any]:
            return Counter(variable for layer in top.walk() for variable in layer.variables.values())

        everywhere = counts(self._root)
        return any(everywhere[variable] > count for variable, count in counts(model).items())

    def _mode(self, call: Call) -> dict[str, Any]:
        """The call's `training=False`, if its Keras heeded that."""
        predicts = call.keywords.get("training") is False and not self._version.predict_overrides_training
        return {"training": False} if predicts and _has_mode(call.layer) else {}

    def _layer(self, scope: Scope, call: Call, path: Path) -> list[Value]:
        before = map_leaves(_copied, [call.arguments, call.keywords])  # as attention erases its inputs' masks
        wanted = self._run(self._version, call, "old")
        call, source = replace(call, arguments=before[0], keywords=before[1]), call
        if steps := self._in_steps(call):
            results = [flatten(normalize_call(call).arguments)[0]]
            for layer in steps:
                step = Call(layer, call.key, results, self._mode(call) if _has_mode(layer) else {})
                results = self._layer(scope, step, path)
            return [
                Value(with_mask(x.old, mask_of(y)), x.new, x.reference)
                for x, y in zip(results, wanted, strict=True)
            ]
        try:
            layer, written = self._upgraded(scope, call, path)
            forms = list(self._forms(scope, replace(call, layer=layer), wanted))
            if not forms:
                raise InexpressibleError("Keras 3's layer of that name gives another result")
        except InexpressibleError as problem:
            try:
                return self._lowered(scope, call, wanted)
            except InexpressibleError as other:
                raise (other if _is_code(call.layer) else problem) from None
        form, results = next((pair for pair in forms if _are_same(pair[1], wanted)), forms[0])
        if not _are_same(results, wanted):
            if not any(inner.weights or inner.wrapped for inner in layer.walk()):
                with suppress(InexpressibleError):
                    return self._lowered(scope, call, wanted)
            self.doubts[layer.name] = None
        for theirs, ours in zip(_values_in(source), _values_in(call), strict=True):
            if mask_of(ours.new) is not None and layer.kind == "MultiHeadAttention":
                theirs.new.mask = None  # type: ignore[attr-defined]
        written = self._layers.setdefault((scope.draft, _identity(source.layer)), written)
        arguments, keywords = map_leaves(_reference, [form.arguments, form.keywords])
        return self._values(scope, scope.draft.add_call(written, arguments, keywords), wanted, results)

    def _in_steps(self, call: Call) -> list[Layer]:
        """A layer as several, where Keras 3 lacks its padding or its activation. Empty if it stays one."""
        layer, settings = call.layer, call.layer.settings
        if layer.is_custom or not layer.weights or traits_of(layer.kind).recurrent or "Cell" in layer.kind:
            return []
        if "Conv" in layer.kind and "Transpose" not in layer.kind:
            x = channels_last(flatten(normalize_call(call).arguments)[0].old, settings.get("data_format"))
            window = settings["kernel_size"], settings["strides"], settings.get("dilation_rate", 1)
            widths = conv_padding(x, *window, settings["padding"], self._version)
            usual = conv_padding(x, *window, settings["padding"], NEWEST)
            if not isinstance(widths, str) and (usual != "same" or not _is_centred(*window[:2])):
                amounts = list(widths[0]) if x.ndim == 3 else list(map(list, widths))
                own = {"padding": amounts, "data_format": settings.get("data_format")}
                padding = Layer(f"{layer.name}_padding", f"ZeroPadding{x.ndim - 2}D", own)
                return [padding, replace(layer, settings=settings | {"padding": "valid"})]
        if "activation" in settings and not layer.wrapped:
            try:
                with_new_activations(layer, self._custom_objects.activation)
            except InexpressibleError:
                activation = Layer(
                    f"{layer.name}_activation", "Activation", {"activation": settings["activation"]}
                )
                return [replace(layer, settings=settings | {"activation": "linear"}), activation]
        return []

    def _upgraded(self, scope: Scope, call: Call, path: Path) -> tuple[Layer, Layer]:
        """The layer to trace, whose activations have their old names, and the one to write."""
        source = call.layer
        if source.kind == "tf.stop_gradient":
            return (layer := operation("StopGradient", source.name)), layer
        if source.kind != "TimeDistributed":
            layer = upgraded(source, self._version, self.warnings.setdefault)
            return layer, with_new_activations(layer, self._custom_objects.activation)
        # Its inner layer is written as a model of one call, on any one step.
        inner, inputs = source.wrapped["layer"], flatten(normalize_call(call).arguments[0])
        if len(inputs) > 1:
            raise InexpressibleError("Keras 3's TimeDistributed takes one input")
        step = Tensor(Input(inputs[0].old[:, 0].shape, inputs[0].old.dtype)())
        start, end = Reference(f"{inner.name}_step", 0, 0), Reference(inner.name, 0, 0)
        wiring = Wiring({start.layer: start}, [Call(inner, end.key, [start], {})], {inner.name: end}, {})
        holder = Layer(f"{inner.name}_steps", "Sequential", {}, source.trainable, members=[inner])
        model, _ = self._inner_model(holder, wiring, path, [Value(step, step, start)])
        layer = upgraded(replace(source, wrapped={}), self._version, self.warnings.setdefault)
        written = model.members[1] if len(model.members) == 2 and model.kind == "Sequential" else model
        return replace(layer, wrapped=source.wrapped), replace(layer, wrapped={"layer": written})

    def _forms(self, scope: Scope, call: Call, wanted: list[Tensor]) -> Iterator[tuple[Call, list[Tensor]]]:
        """The ways to call the upgraded layer that give results of the right shapes, the best first."""
        plain = _in_keras_3_form(normalize_call(call), self._mode(call))
        forms = [plain]
        with suppress(InexpressibleError):
            if masks := self._masks(scope, plain):
                forms.insert(0 if scope.names_masks else 1, replace(plain, keywords=plain.keywords | masks))
        if not scope.names_masks and self._needs_named_masks(plain):
            forms.reverse()
        for form in forms:
            with suppress(KernletError):
                copies = map_leaves(_copied, [form.arguments, form.keywords])
                results = self._run(NEWEST, Call(form.layer, form.key, *copies), "new")
                shapes = ([x.shape for x in each] for each in (results, wanted))
                if len(results) == len(wanted) and all(map(is_same_shape, *shapes)):
                    yield form, results

    def _needs_named_masks(self, call: Call) -> bool:
        values = _values_in(call)
        return not _are_same([mask_of(x.old) for x in values], [mask_of(x.new) for x in values])

    def _masks(self, scope: Scope, call: Call) -> dict[str, Any]:
        """The keywords that give a layer the masks that its inputs carried."""
        definition = find_definition(call.layer.kind)
        assert definition
        if "value_mask" in definition.call_keywords:
            given = dict(zip(ATTENTION_INPUTS, call.arguments, strict=False)) | call.keywords
            inputs = {f"{name}_mask": given[name] for name in ATTENTION_INPUTS if name in given}
        elif ("mask" in definition.arguments or definition.mask_is_for_training) and call.arguments:
            inputs = {"mask": call.arguments[0]}
        else:
            return {}
        masks = map_leaves(lambda x: self._mask(scope, call.layer, mask_of(x.old)), inputs)
        return {key: mask for key, mask in masks.items() if key not in call.keywords and any(flatten(mask))}

    def _mask(self, scope: Scope, layer: Layer, mask: Tensor | None) -> Value | None:
        if mask is None:
            return None
        lowering = Lowering(scope.draft, Layer(f"{layer.name}_mask", "", {}), may_hold_weights=False)
        return Value(mask, mask, lowering.tensor(mask.node))

    def _lowered(self, scope: Scope, call: Call, wanted: list[Tensor]) -> list[Value]:
        layer, draft = call.layer, scope.draft
        if not _is_code(layer) and traits_of(layer.kind).uses_training and not layer.weights:
            raise InexpressibleError("Keras 3 has no layer that does the same in training and outside it")
        draft.references |= {x.old.node: x.reference for x in _values_in(call)}
        count, lowering = len(draft.calls), Lowering(draft, layer)
        references = [lowering.tensor(y.node) for y in wanted]
        if len(draft.calls) > count and references == [Reference(*draft.calls[-1].key, 0)]:
            references = [draft.rename_last(layer.name)]
        if self._trains_otherwise(call, wanted) or lowering.holds_weights:
            self.warnings.setdefault(
                f"the layer {layer.name!r} ({layer.kind}) is saved as the operations of its prediction, "
                "without any dropout, noise, regularizer or constraint that it has in training."
            )
        return [Value(y, Tensor(y.node), reference) for y, reference in zip(wanted, references, strict=True)]

    def _trains_otherwise(self, call: Call, wanted: list[Tensor]) -> bool:
        if is_operation(call.layer.kind) or not _is_code(call.layer):
            return False
        with suppress(KernletError), passing(Pass(Tensor(Input((2,), INT32)()), training=True)):
            return not _are_same(self._run(self._version, call, "old"), wanted)
        return True

    def _values(self, scope: Scope, first: Reference, old: list[Tensor], new: list[Tensor]) -> list[Value]:
        """The outputs of a call, in the types that they had."""
        values = []
        for output, (x, y) in enumerate(zip(old, new, strict=True)):
            reference = replace(first, output=output)
            if x.dtype != y.dtype:
                scope.draft.nodes[reference] = y.node
                cast = operation("Cast", scope.draft.unused_name(f"{first.layer}_cast"), dtype=x.dtype.name)
                reference, y = scope.draft.add_call(cast, [reference], {}), Tensor(y.node)
            values.append(Value(x, with_mask(x, mask_of(y)), scope.draft.note(x.node, reference)))
        return values

    def _run(self, version: KerasVersion, call: Call, side: str) -> list[Tensor]:
        def tensor(x: Any) -> Any:
            return getattr(x, side) if isinstance(x, Value) else x

        given = Call(call.layer, call.key, *map_leaves(tensor, [call.arguments, call.keywords]))
        return flatten(Interpreter(version, self._custom_objects).call(given))


def _in_keras_3_form(call: Call, mode: dict[str, Any]) -> Call:
    """Keras 2 listed a recurrent layer's initial states after its input."""
    arguments, keywords, layer = call.arguments, call.keywords | mode, call.layer
    if (traits_of(layer.kind).recurrent or layer.kind == "Bidirectional") and isinstance(arguments[0], list):
        sequence, *states = flatten(arguments[0])
        arguments, keywords = (
            [sequence, *arguments[1:]],
            ({"initial_state": states} if states else {}) | keywords,
        )
    return replace(call, arguments=arguments, keywords=keywords)


def _is_code(layer: Layer) -> bool:
    return layer.is_custom or is_operation(layer.kind) or layer.kind in ("Lambda", "TensorFlowOpLayer")


def _has_mode(layer: Layer) -> bool:
    return any(has_training_mode(inner) for inner in layer.walk())


def _is_centred(sizes: Any, strides: Any) -> bool:
    return all(size % 2 for size in sizes) and max(flatten(strides)) == 1


def _identity(layer: Layer) -> Any:
    """The same for all the copies of a shared layer."""
    variables = tuple(variable for inner in layer.walk() for variable in inner.variables.values())
    return layer.name, variables or id(layer.settings)


def _laid_out_as(structure: Any, items: list[Any]) -> Any:
    if isinstance(structure, dict):
        return dict(zip(sorted(structure), items, strict=True))
    return items if isinstance(structure, list) else items[0]


def _values_in(call: Call) -> list[Value]:
    return [x for x in flatten([call.arguments, call.keywords]) if isinstance(x, Value)]


def _reference(x: Any) -> Any:
    return x.reference if isinstance(x, Value) else x


def _copied(x: Any) -> Any:
    if not isinstance(x, Value):
        return x
    return Value(with_mask(x.old, mask_of(x.old)), with_mask(x.new, mask_of(x.new)), x.reference)


def _are_same(ones: Sequence[Tensor | None], others: Sequence[Tensor | None]) -> bool:
    if [x is None for x in ones] != [x is None for x in others]:
        return False
    left, right = ([x.node for x in each if x is not None] for each in (ones, others))
    return are_same(left, right)
