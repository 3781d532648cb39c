"""Finds what computes the same in Keras 3 as one call of a layer.

The call is traced twice: as the Keras that saved it meant it, and as the newest reads its upgraded layer. So
every change that versions.py knows of shows as a difference between two small graphs. Where there is one, the
call is given its mask by name, or it is written as keras.ops. A layer with weights stays a layer even if its
steps differ. It is then among the `doubts`, which only a comparison of answers can settle.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.interpreter import Interpreter
from kernlet.formats.keras.layers.recurrent import bidirectional
from kernlet.formats.keras.masks import erase_mask
from kernlet.formats.keras.registry import BoundLayer, find_definition, is_operation, traits_of
from kernlet.formats.keras.structure import Call, Layer, Reference, flatten
from kernlet.formats.keras.support import has_training_mode, normalize_call
from kernlet.formats.keras.training import Pass, calling, note_model, passing
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.writing.draft import Draft, InexpressibleError
from kernlet.formats.keras.writing.lowering import Lowering
from kernlet.formats.keras.writing.splitting import with_masked_start, with_plain_padding, without_activation
from kernlet.formats.keras.writing.upgrading import upgraded, with_new_activations
from kernlet.formats.keras.writing.values import (
    Value,
    add_call,
    are_alike,
    masks_agree,
    values_in,
    with_copies,
    with_each,
    written_mask,
)
from kernlet.formats.masked import mask_of, with_mask
from kernlet.graph.core import INT32, Input
from kernlet.graph.extents import is_same_shape
from kernlet.graph.parameters import Variable
from kernlet.ops.math import astype
from kernlet.support.errors import KernletError

ATTENTION_INPUTS = ("query", "value", "key")


class CallWriter:
    def __init__(
        self,
        version: KerasVersion,
        custom_objects: CustomObjects,
        differing: Collection[str],
        write_step: Callable[[Call], Layer],
    ) -> None:
        """`differing` names layers that are known to differ. `write_step` writes a TimeDistributed's own."""
        self._version, self._custom_objects = version, custom_objects
        self._differing, self._write_step = differing, write_step
        self._written: dict[tuple[Draft, Any], Layer] = {}
        self.doubts: list[str] = []  # names of layers
        self.warnings: list[str] = []

    def write(self, draft: Draft, call: Call) -> list[Value]:
        """Its arguments hold Values."""
        given = with_copies(call)
        wanted = self._run(self._version, with_each(call, "old"))
        if self._custom_objects.function_for(call.layer):
            return self._lowered(draft, given, wanted)
        if steps := self._steps(given, wanted[0]):
            (x,) = values_in(given)
            for layer in steps:
                (x,) = self.write(draft, Call(layer, call.key, [x], {}))
            return [Value(with_mask(x.old, mask_of(wanted[0])), x.new, x.reference)]
        if call.layer.kind == "Bidirectional" and self._differs(call.layer):
            return self._lowered(draft, given, self._each_direction(draft, given))
        try:
            written, form, results = self._as_layer(draft, given, wanted)
        except InexpressibleError as problem:
            try:
                return self._lowered(draft, given, wanted)
            except InexpressibleError as other:
                raise (other if _is_code(call.layer) else problem) from None
        if not are_alike([astype(y, x.dtype) for y, x in zip(results, wanted, strict=True)], wanted):
            if self._differs(call.layer) or not (written.weights or written.wrapped):
                with suppress(InexpressibleError):
                    return self._lowered(draft, given, wanted)
            self.doubts.append(call.layer.name)
        elif call.layer.settings.get("stateful") and (
            form.keywords or mask_of(values_in(call)[0].old) is not None
        ):
            self.doubts.append(call.layer.name)  # only its second call shows what it does with its state
        if written.kind == "MultiHeadAttention":
            for x in values_in(call):
                erase_mask(x.new)
        values = add_call(
            draft, replace(form, layer=self.shared(draft, call.layer, written)), wanted, results
        )
        if self._differs(call.layer) and self._version.masked_step_repeats_state:
            values[0] = with_masked_start(draft, form, values[0])
        return values

    def shared(self, draft: Draft, source: Layer, written: Layer) -> Layer:
        """What was written for an earlier call of that layer, if there was one."""
        variables = tuple(variable for inner in source.walk() for variable in inner.variables.values())
        return self._written.setdefault((draft, (source.name, variables or id(source.settings))), written)

    def untied(self, model: Layer) -> list[str]:
        """The layers that have come to be in the written model twice, each time with weights of its own."""
        used = {layer for layer in model.walk() if any(inner.weights for inner in layer.walk())}
        counts = Counter(identity for (_, identity), layer in self._written.items() if layer in used)
        return [name for (name, _), count in counts.items() if count > 1]

    def mode(self, call: Call) -> dict[str, Any]:
        """The call's `training=False`, if its Keras heeded that."""
        predicts = call.keywords.get("training") is False and not self._version.predict_overrides_training
        return {"training": False} if predicts and any(map(has_training_mode, call.layer.walk())) else {}

    def _differs(self, layer: Layer) -> bool:
        return layer.name in self._differing or layer.name.rpartition("/")[0] in self._differing

    def _steps(self, call: Call, result: Tensor) -> list[Layer]:
        layer = call.layer
        if not layer.weights or layer.wrapped or "activation" not in layer.settings:
            return []
        if traits_of(layer.kind).recurrent or layer.kind.endswith("Cell") or layer.kind == "Highway":
            return []
        is_convolution = "conv" in layer.kind.lower()
        if is_convolution and (
            steps := with_plain_padding(layer, values_in(call)[0].old, result, self._version)
        ):
            return steps
        try:
            with_new_activations(layer, self._custom_objects.activation)
        except InexpressibleError:
            return without_activation(layer)
        return []

    def _each_direction(self, draft: Draft, call: Call) -> list[Tensor]:
        """Writes the two layers of a Bidirectional apart, as Keras 3's would zero their masked steps."""
        values = {x.old.node: x for x in values_in(call)}

        def direction(
            layer: Layer, x: Tensor, initial_state: list[Tensor], mask: Any, **settings: Any
        ) -> Any:
            own = replace(layer, name=f"{call.layer.name}/{layer.name}", settings=layer.settings | settings)
            own.trainable &= call.layer.trainable
            keywords = {"initial_state": [values[state.node] for state in initial_state] or None}
            sequence = replace(values[x.node], old=with_mask(x, mask))
            return [y.old for y in self.write(draft, Call(own, call.key, [sequence], keywords))]

        plain = with_each(normalize_call(call), "old")
        keywords: dict[str, Any] = {"mask": mask_of(flatten(plain.arguments)[0])} | plain.keywords
        keywords |= {slot: BoundLayer(x, partial(direction, x)) for slot, x in call.layer.wrapped.items()}
        merge_mode = call.layer.settings.get("merge_mode", "concat")
        return bidirectional(*plain.arguments, **keywords, version=self._version, merge_mode=merge_mode)

    def _as_layer(self, draft: Draft, call: Call, wanted: list[Tensor]) -> tuple[Layer, Call, list[Tensor]]:
        """The layer to write, the best way to call it, and what Keras 3 then computes."""
        source = call.layer
        if source.kind == "TimeDistributed":
            layer = upgraded(replace(source, wrapped={}), self._version, self.warnings.append)
            written, layer.wrapped = replace(layer, wrapped={"layer": self._write_step(call)}), source.wrapped
        else:
            layer = upgraded(source, self._version, self.warnings.append)
            written = with_new_activations(layer, self._custom_objects.activation)
        trials = []
        for form in self._forms(draft, call):
            with suppress(KernletError):
                results = self._run(NEWEST, with_each(with_copies(replace(form, layer=layer)), "new"))
                shapes = ([x.shape for x in each] for each in (results, wanted))
                if len(results) == len(wanted) and all(map(is_same_shape, *shapes)):
                    trials.append((written, form, results))
        if not trials:
            raise InexpressibleError("Keras 3's layer of that name gives results of other shapes")
        return next((trial for trial in trials if are_alike(trial[2], wanted)), trials[0])

    def _forms(self, draft: Draft, call: Call) -> Iterator[Call]:
        """With the masks that its inputs carried as arguments, and without."""
        plain = _in_keras_3_form(normalize_call(call), self.mode(call))
        if draft.names_masks or not masks_agree(values_in(plain)):
            with suppress(InexpressibleError):
                masks = map_leaves(lambda x: written_mask(draft, call.layer, mask_of(x.old)), _masked(plain))
                if masks := {key: mask for key, mask in masks.items() if any(flatten(mask))}:
                    yield replace(plain, keywords=masks | plain.keywords)
        yield plain

    def _lowered(self, draft: Draft, call: Call, wanted: list[Tensor]) -> list[Value]:
        layer = call.layer
        draft.references |= {x.old.node: x.reference for x in values_in(call)}
        count, lowering = len(draft.calls), Lowering(draft, layer, self._fixed_weights(call))
        references = [lowering.tensor(y.node) for y in wanted]
        if len(draft.calls) > count and references == [Reference(*draft.calls[-1].key, 0)]:
            references = [draft.rename_last(layer.name)]
        said = f"the layer {layer.name!r} ({layer.kind}) is saved as the operations of its prediction"
        if layer.kind != "Bidirectional" and self._trains_otherwise(call, wanted):
            self.warnings.append(
                f"{said}, without what it does only in training, such as dropout or a penalty."
            )
        elif lowering.holds_weights:
            self.warnings.append(f"{said}, with an Embedding to hold each weight.")
        return [
            Value(with_mask(y, mask_of(y)), with_mask(y, None), reference)
            for y, reference in zip(wanted, references, strict=True)
        ]

    def _fixed_weights(self, call: Call) -> set[Variable]:
        """Those that gradients must not change. For a class of the user's, only running it shows them."""
        with passing(Pass()) as current, suppress(KernletError):
            self._rehearse(call)
        return {variable for variable, role in current.roles.items() if role.is_frozen or not role.is_learned}

    def _trains_otherwise(self, call: Call, wanted: list[Tensor]) -> bool:
        layer = call.layer
        if (formula := traits_of(layer.kind).formula) and "stop_gradient" in formula(layer.settings):
            return True
        with passing(Pass(Tensor(Input((2,), INT32)()), training=True)) as current, suppress(KernletError):
            is_same = are_alike(self._rehearse(call), wanted)
            is_penalized = any(role.regularizer or role.constraint for role in current.roles.values())
            return (
                not is_same or is_penalized or bool(current.losses or current.activities or current.updates)
            )
        return has_training_mode(layer)

    def _rehearse(self, call: Call) -> list[Tensor]:
        note_model(call.layer)
        with calling(call.layer):
            return self._run(self._version, with_each(with_copies(call), "old"))

    def _run(self, version: KerasVersion, call: Call) -> list[Tensor]:
        return flatten(Interpreter(version, self._custom_objects).call(call))


def _in_keras_3_form(call: Call, mode: dict[str, Any]) -> Call:
    arguments, keywords, layer = call.arguments, call.keywords | mode, call.layer
    if (traits_of(layer.kind).recurrent or layer.kind == "Bidirectional") and isinstance(arguments[0], list):
        sequence, *states = flatten(arguments[0])  # as Keras 2 listed them
        arguments = [sequence, *arguments[1:]]
        keywords = {"initial_state": states} | keywords if states else keywords
    if layer.kind.endswith("Attention") and layer.settings.get("causal"):
        keywords["use_causal_mask"] = True
    return replace(call, arguments=arguments, keywords=keywords)


def _masked(call: Call) -> dict[str, Any]:
    """The inputs whose masks a layer takes, by the keywords for those."""
    definition = find_definition(call.layer.kind)
    assert definition
    if "value_mask" in definition.call_keywords:
        given = dict(zip(ATTENTION_INPUTS, call.arguments, strict=False)) | call.keywords
        return {f"{name}_mask": given[name] for name in ATTENTION_INPUTS if name in given}
    takes_mask = "mask" in definition.arguments[len(call.arguments) :] or definition.mask_is_for_training
    return {"mask": call.arguments[0]} if takes_mask and call.arguments else {}


def _is_code(layer: Layer) -> bool:
    return layer.is_custom or is_operation(layer.kind) or layer.kind in ("Lambda", "TensorFlowOpLayer")
