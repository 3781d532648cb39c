"""Turns a model whose weights are loaded into a Network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.formats.custom import CustomFunctionError
from kernlet.formats.cutting import spec_at
from kernlet.formats.keras.custom_objects import CustomObjects, check_masks_are_known
from kernlet.formats.keras.data_format import noting_formats
from kernlet.formats.keras.input_specs import input_specs, lacks_input_shape
from kernlet.formats.keras.interpreter import Interpreter
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer, Wiring, references_in
from kernlet.formats.keras.subgraph import Tap, select
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.training import PASS, add_loss, note_masks, note_model
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.network import LayerInfo, Network
from kernlet.formats.options import Options
from kernlet.graph.core import FLOAT32, DType, Shape
from kernlet.graph.parameters import Variable
from kernlet.ops.math import astype
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError, ModelFormatError, UnsupportedError
from kernlet.support.text import printable

# A stateful model is traced at this length, if its file gives none, to learn the shapes of its states.
ANY_EXTENT = 384


def to_network(
    model: Layer, version: KerasVersion, description: str, options: Options, refusal: UnsupportedError | None
) -> Network:
    network = Network(
        printable(description), _describe(model), (), (), list, saved=(model, version), refusal=refusal
    )
    if model.wiring is None:  # a subclass of Model
        return network
    wiring, starts, taps = select(model.wiring, options)
    own = [Tap((source.key,), 0) for source in wiring.inputs.values()]

    def specs(fixed_batch: bool) -> tuple[TensorSpec, ...]:
        declared = dict(zip(own, input_specs(model, wiring, version, fixed_batch), strict=True))
        return tuple(
            declared[tap]._replace(name=name)
            if tap in declared
            else _inner_spec(model, version, options, name)
            for name, tap in starts.items()
        )

    network = replace(network, output_names=options.outputs or tuple(wiring.outputs))
    if refusal:
        with suppress(ModelFormatError):
            return replace(network, inputs=specs(fixed_batch=False))
        return network

    kept = Options(inputs=options.inputs, outputs=options.outputs, custom=options.custom)
    network = replace(network, variables=_variables(model), options=kept)
    custom_objects = CustomObjects(options.custom, model, version)
    is_stateful = any(layer.settings.get("stateful") for layer in model.walk())
    inputs = specs(fixed_batch=is_stateful)
    state: dict[Layer, list[TensorSpec]] = {}

    def start(tensors: Sequence[Tensor]) -> tuple[Interpreter, list[Tensor]]:
        run, states = Interpreter(version, custom_objects), iter(tensors[len(inputs) :])
        for layer, specs in state.items():
            run.layer_states[layer].states = list(islice(states, len(specs)))
        # Integers come as int32 wherever their values allow it.
        given = [astype(x, spec.dtype) for x, spec in zip(tensors, inputs, strict=False)]
        run.given = dict(zip(starts.values(), given, strict=True))
        note_model(model, version)
        used = None if taps else _with_losses(model, version, options)
        with noting_formats(model):
            outputs = run.model(used or wiring, (), [run.given.pop(tap, None) for tap in own])
        add_loss(outputs[len(wiring.outputs) :])
        return run, [run.tapped(tap) for tap in taps] or outputs[: len(wiring.outputs)]

    def function(*tensors: Tensor) -> list[Tensor]:
        run, outputs = start(tensors)
        note_masks(outputs)
        outputs = [Tensor(x.node) for x in outputs] + [
            x for layer in state for x in run.layer_states[layer].states
        ]
        if options.custom:
            check_masks_are_known(outputs)
        return outputs

    if is_stateful:
        state |= _state_specs(model, inputs, lambda tensors: start(tensors)[0])
    is_unshaped = lacks_input_shape(model) or any(spec.shape is None for spec in inputs)
    return replace(
        network,
        inputs=inputs,
        function=_blaming_input(function) if is_unshaped else function,
        state=tuple(spec for specs in state.values() for spec in specs),
    )


def _with_losses(model: Layer, version: KerasVersion, options: Options) -> Wiring | None:
    """For training, if Keras 2 saved a `model.add_loss`: the wiring, with those tensors after the outputs."""
    assert model.wiring
    losses = references_in([call.arguments for call in model.wiring.calls if call.layer.kind == "AddLoss"])
    if not (losses and PASS.get()):
        return None
    wiring = replace(
        model.wiring, outputs=model.wiring.outputs | {f"/{at}": x for at, x in enumerate(losses)}
    )
    if refusal := find_refusal(replace(model, wiring=wiring), version, options):
        raise refusal
    return select(wiring, options).wiring


def _inner_spec(model: Layer, version: KerasVersion, options: Options, name: str) -> TensorSpec:
    before = replace(options, inputs=None, outputs=(name,))
    return spec_at(
        name, lambda: to_network(model, version, "", before, find_refusal(model, version, before)), FLOAT32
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


def _variables(model: Layer) -> dict[str, Variable]:
    """Named as "dense/kernel". One that several layers share has the first of its names."""
    found: dict[int, Variable] = {}
    names: dict[Variable, str] = {}  # here. Another model that shares a layer may have named it first
    for layer, path in _full_names(model, ""):
        for name, array in layer.weights.items():
            if array.dtype.kind == "f":
                variable = (
                    layer.variables.get(name) or found.get(id(array)) or Variable(f"{path}/{name}", array)
                )
                layer.variables[name] = found[id(array)] = variable
                names.setdefault(variable, f"{path}/{name}")
    return {name: variable for variable, name in names.items()}


def _full_names(model: Layer, prefix: str) -> Iterator[tuple[Layer, str]]:
    for name, layer in [*model.wrapped.items(), *((member.name, member) for member in model.members)]:
        yield layer, prefix + name
        yield from _full_names(layer, f"{prefix}{name}/")


def _blaming_input(function: Callable[..., list[Tensor]]) -> Callable[..., list[Tensor]]:
    """Where the file gives no shape, weights that do not fit are the input's fault."""

    def checked(*tensors: Tensor) -> list[Tensor]:
        try:
            return function(*tensors)
        except ModelFormatError as problem:
            raise InputError(
                f"the model's weights do not fit an input of shape {tensors[0].shape}. Its file does not "
                "give the shape: use the one that it was trained on."
            ) from problem

    return checked


def _describe(layer: Layer) -> LayerInfo:
    sizes = {id(array): array.size for inner in layer.walk() for array in inner.weights.values()}
    members = tuple(_describe(member) for member in layer.members if member.kind != "InputLayer")
    return LayerInfo(layer.name, layer.kind, sum(sizes.values()), members, _formula(layer))


def _formula(layer: Layer) -> str:
    """A wrapper shows that of its layer."""
    if not layer.is_custom and (formula := traits_of(layer.kind).formula):
        return formula(layer.settings)
    return next(filter(None, map(_formula, layer.wrapped.values())), "")
