"""Turns a model whose weights are loaded into a Network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.formats.custom import CustomFunctionError
from kernlet.formats.damage import damaged
from kernlet.formats.keras.custom_objects import CustomObjects, check_masks_are_known
from kernlet.formats.keras.input_specs import blaming_input, implied_shape
from kernlet.formats.keras.interpreter import Interpreter, declared_dtype, declared_shape
from kernlet.formats.keras.precision import autocast_dtype
from kernlet.formats.keras.structure import Layer, Reference, Wiring, flatten, references_in
from kernlet.formats.keras.subgraph import select
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.network import LayerInfo, Network, TensorSpec
from kernlet.formats.options import Options
from kernlet.graph.core import FLOAT32, FLOAT64, DType, Shape
from kernlet.ops.math import astype
from kernlet.support.errors import InputError, ModelFormatError, UnsupportedError
from kernlet.support.text import printable

# A stateful model is traced at this length, if its file gives none, to learn the shapes of its states.
ANY_EXTENT = 384


def to_network(
    model: Layer, version: KerasVersion, description: str, options: Options, refusal: UnsupportedError | None
) -> Network:
    network = Network(printable(description), _describe(model), (), (), list, refusal=refusal)
    if model.wiring is None:  # a subclass of Model
        return network
    wiring, taps = select(model.wiring, options.outputs)
    network = replace(network, output_names=options.outputs or tuple(wiring.outputs))
    if refusal:
        with suppress(ModelFormatError):
            return replace(network, inputs=_input_specs(model, wiring, version, fixed_batch=False))
        return network

    custom_objects = CustomObjects(options.custom, model, version)
    is_stateful = any(layer.settings.get("stateful") for layer in model.walk())
    inputs = _input_specs(model, wiring, version, fixed_batch=is_stateful)
    state: dict[Layer, list[TensorSpec]] = {}

    def start(tensors: Sequence[Tensor]) -> tuple[Interpreter, list[Tensor]]:
        run, states = Interpreter(version, custom_objects), iter(tensors[len(inputs) :])
        for layer, specs in state.items():
            run.layer_states[layer].states = list(islice(states, len(specs)))
        # Integers come as int32 wherever their values allow it.
        given = [astype(x, spec.dtype) for x, spec in zip(tensors, inputs, strict=False)]
        outputs = run.model(wiring, (), given)
        return run, [run.tapped(tap) for tap in taps] or outputs

    def function(*tensors: Tensor) -> list[Tensor]:
        run, outputs = start(tensors)
        outputs = [Tensor(x.node) for x in outputs] + [
            x for layer in state for x in run.layer_states[layer].states
        ]
        if options.custom:
            check_masks_are_known(outputs)
        return outputs

    if is_stateful:
        state |= _state_specs(model, inputs, lambda tensors: start(tensors)[0])
    return replace(
        network,
        inputs=inputs,
        function=blaming_input(function) if _lost_its_input(model) else function,
        state=tuple(spec for specs in state.values() for spec in specs),
    )


def trace_at_any_size(network: Network) -> None:
    """Raises if the weights do not fit the layers."""
    trace(network.function, _any_size([*network.inputs, *network.state]))


def _any_size(specs: Sequence[TensorSpec]) -> list[tuple[Shape, DType]]:
    shapes = (enumerate(spec.shape or (None, None)) for spec in specs)
    sized = (tuple(extent or (ANY_EXTENT if axis else 1) for axis, extent in shape) for shape in shapes)
    return [(shape, spec.dtype) for shape, spec in zip(sized, specs, strict=True)]


def _state_specs(
    model: Layer, inputs: Sequence[TensorSpec], start: Callable[[Sequence[Tensor]], Interpreter]
) -> dict[Layer, list[TensorSpec]]:
    """Named after their layers, as "lstm:0" and "lstm:1"."""
    names = dict(_full_names(model, ""))
    found: dict[Layer, list[TensorSpec]] = {}

    def note_states(*tensors: Tensor) -> list[Tensor]:
        for layer, layer_state in start(tensors).layer_states.items():
            found[layer] = [
                TensorSpec(f"{names[layer]}:{index}", x.shape, x.dtype)
                for index, x in enumerate(layer_state.states)
            ]
        return []

    try:
        trace(note_states, _any_size(inputs))
    except CustomFunctionError:
        raise
    except InputError as problem:
        raise ModelFormatError(f"the model's layers do not fit together: {problem}") from problem
    return found


def _full_names(model: Layer, prefix: str) -> Iterator[tuple[Layer, str]]:
    for name, layer in [*model.wrapped.items(), *((member.name, member) for member in model.members)]:
        yield layer, prefix + name
        yield from _full_names(layer, f"{prefix}{name}/")


def _input_specs(
    model: Layer, wiring: Wiring, version: KerasVersion, fixed_batch: bool
) -> tuple[TensorSpec, ...]:
    if _lost_its_input(model) and not fixed_batch:
        return tuple(TensorSpec(name, implied_shape(model), FLOAT32) for name in wiring.inputs)
    specs = {
        source: _input_spec(name, wiring.declared.get(source.layer) or _implied_input(model), fixed_batch)
        for name, source in wiring.inputs.items()
    }
    for call in wiring.calls:
        if call.arguments and isinstance(source := call.arguments[0], Reference) and source in specs:
            specs[source] = _narrowed(specs[source], call.layer)
    for source, spec in specs.items():
        if spec.dtype == FLOAT64 and _is_rounded_at_once(source, wiring, version):
            specs[source] = replace(spec, dtype=FLOAT32)
    return tuple(specs.values())


def _is_rounded_at_once(source: Reference, wiring: Wiring, version: KerasVersion) -> bool:
    """A float64 input before float32 layers is common, as tables have that type."""
    readers = [
        call.layer for call in wiring.calls if source in references_in([call.arguments, call.keywords])
    ]
    return source not in wiring.outputs.values() and all(
        not layer.wiring and autocast_dtype(layer, version) is FLOAT32 for layer in readers
    )


def _narrowed(spec: TensorSpec, reader: Layer) -> TensorSpec:
    """Keras 2's `adapt` leaves every extent of the input free, though the statistics fix some."""
    while reader.kind == "Sequential" and reader.wiring:
        reader = reader.wiring.calls[0].layer
    if reader.kind != "Normalization" or "mean" not in reader.weights or not spec.shape:
        return spec
    axes = sorted(axis % len(spec.shape) for axis in flatten(reader.settings["axis"] or []))
    fixed = dict(zip(axes, reader.weights["mean"].shape, strict=False))
    return replace(spec, shape=tuple(extent or fixed.get(axis) for axis, extent in enumerate(spec.shape)))


def _lost_its_input(model: Layer) -> bool:
    return not (model.wiring and model.wiring.declared) and not declared_shape(_implied_input(model))


def _implied_input(model: Layer) -> dict[str, Any]:
    """A Sequential without an InputLayer has its input described by its first layer, or by its build."""
    layer = model
    while layer.children:
        layer = layer.children[0]
        if declared_shape(layer.settings):
            return layer.settings
    return {"batch_shape": model.settings.get("build_input_shape")}


def _input_spec(name: str, settings: dict[str, Any], fixed_batch: bool) -> TensorSpec:
    if not (shape := declared_shape(settings)):
        raise ModelFormatError(
            f"the file does not give the shape of input {name!r}. "
            "Start the model with keras.Input(shape) and save it again."
        )
    if not all(extent is None or (type(extent) is int and extent > 0) for extent in shape):
        raise damaged(f"input {name!r} has shape {shape}")
    if fixed_batch and shape[0] is None:
        raise damaged(f"the model is stateful, but input {name!r} has no batch size")
    # Keras too takes any batch size, whichever was declared, unless the model has a state for each sample.
    return TensorSpec(name, (shape[0] if fixed_batch else None, *shape[1:]), declared_dtype(settings))


def _describe(layer: Layer) -> LayerInfo:
    sizes = {id(array): array.size for inner in layer.walk() for array in inner.weights.values()}
    members = tuple(_describe(member) for member in layer.members if member.kind != "InputLayer")
    return LayerInfo(layer.name, layer.kind, sum(sizes.values()), members)
