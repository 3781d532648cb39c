"""The shapes and dtypes of a model's inputs: as its file declares them, or else as its layers imply.

Early tf.keras saved no shape for a Sequential that was built by its first call.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.formats.keras.autocast import autocast_dtype
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import DTYPES, Layer, Reference, Wiring, dtype_name, references_in
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import FLOAT32, FLOAT64, STRING, DType
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import ModelFormatError


def declared_shape(settings: dict[str, Any]) -> Any:
    per_sample = settings.get("input_shape")  # which TF.js accepts
    return (
        settings.get("batch_shape")
        or settings.get("batch_input_shape")
        or (per_sample and [None, *per_sample])
    )


def declared_dtype(settings: dict[str, Any]) -> DType:
    name = dtype_name(settings.get("dtype"))
    return STRING if name == "string" else DTYPES.get(name, FLOAT32)


def input_specs(
    model: Layer, wiring: Wiring, version: KerasVersion, fixed_batch: bool
) -> tuple[TensorSpec, ...]:
    if lacks_input_shape(model) and not fixed_batch:
        if _takes_strings(model):
            return tuple(TensorSpec(name, None, STRING) for name in wiring.inputs)
        return tuple(TensorSpec(name, _inferred_shape(model), FLOAT32) for name in wiring.inputs)
    specs = {
        source: _input_spec(name, wiring.declared.get(source.layer) or _implied_input(model), fixed_batch)
        for name, source in wiring.inputs.items()
    }
    for call in wiring.calls:
        if call.arguments and isinstance(source := call.arguments[0], Reference) and source in specs:
            specs[source] = _narrowed(specs[source], call.layer)
            if _takes_strings(call.layer):
                specs[source] = specs[source]._replace(dtype=STRING)
    for source, spec in specs.items():
        if spec.dtype == FLOAT64 and _is_rounded_at_once(source, wiring, version):
            specs[source] = spec._replace(dtype=FLOAT32)
    return tuple(specs.values())


def _takes_strings(reader: Layer) -> bool:
    while reader.kind == "Sequential" and reader.wiring and reader.wiring.calls:
        reader = reader.wiring.calls[0].layer
    takes_strings = None if reader.is_custom else traits_of(reader.kind).takes_strings
    return bool(takes_strings and takes_strings(reader.settings))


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
    if not spec.shape or not (input_extents := traits_of(reader.kind).input_extents):
        return spec
    fixed = input_extents(reader, len(spec.shape))
    return spec._replace(shape=tuple(extent or fixed.get(axis) for axis, extent in enumerate(spec.shape)))


def lacks_input_shape(model: Layer) -> bool:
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


def _inferred_shape(model: Layer) -> tuple[int | None, ...] | None:
    """As much as the first layers and their weights fix. None if they take inputs of several ranks."""
    layers = [layer for layer in _in_turn(model) if not traits_of(layer.kind).keeps_shape]
    rank = _rank(layers)
    if not rank:
        return None
    shape: list[int | None] = [None] * rank
    first, traits = layers[0], traits_of(layers[0].kind)
    kernels = (array for inner in first.walk() for name, array in inner.weights.items() if "kernel" in name)
    if (
        (kernel := next(kernels, None)) is not None
        and kernel.ndim > 1
        and traits.kernel_input_axis is not None
    ):
        is_first = first.settings.get("data_format") == "channels_first"
        channels = kernel.shape[traits.kernel_input_axis] * first.settings.get("groups", 1)
        shape[1 + traits.recurrent if is_first else -1] = channels
    return tuple(shape)


def _in_turn(model: Layer) -> Iterator[Layer]:
    for member in model.members:
        yield from _in_turn(member) if member.kind == "Sequential" else [member]


def _rank(layers: Sequence[Layer]) -> int | None:
    added = 0
    for layer in layers:
        if layer.is_custom:
            break
        inner = layer.wrapped.get("forward_layer", layer)
        has_steps = traits_of(inner.kind).recurrent
        if spatial := re.search(r"([123])D(Transpose)?$", inner.kind):
            return int(spatial[1]) + 2 + has_steps - added
        if has_steps:
            return 3 - added
        if (added_axes := traits_of(layer.kind).added_axes) is None:
            break
        added += added_axes
    return None
