"""The steps that all of Keras's formats share, from an architecture and stored weights to a Network."""

import warnings
from contextlib import nullcontext, suppress
from typing import Any

from kernlet.errors import KernletError, UnsupportedError
from kernlet.formats.damage import blame_file
from kernlet.formats.keras import dialects, theano
from kernlet.formats.keras.assembly import assemble
from kernlet.formats.keras.config import parse_model
from kernlet.formats.keras.structure import Layer, Writer
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.weights.stored import StoredWeights
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options


def build_described(document: dict[str, Any], weights: StoredWeights, form: str, options: Options) -> Network:
    """For JSON that gives the version and backend itself, in the architecture or around it."""
    entry = document.get("model_config", document)
    if isinstance(entry, str):
        entry = parse_json(entry, "its architecture")
    version, backend = (document.get(key) or entry.get(key) or "" for key in ("keras_version", "backend"))
    return build(entry, weights, form, options, version=version, backend=backend)


def build(
    entry: Any, weights: StoredWeights, form: str, options: Options, *, version: str, backend: str = ""
) -> Network:
    """`form` names the format for people. `version` is empty if the file does not say."""
    if "class_name" not in entry and ("layers" in entry or "nodes" in entry):
        raise UnsupportedError("the model is from before Keras 1. Build it again in a later Keras.")
    writer = Writer.parse(version or dialects.likely_version(entry), weights.backend or backend)
    model = parse_model(entry, writer, options.custom)
    writer = theano.with_backend(model, writer, weights, options.trained_with)
    if not version and writer.is_keras_3:
        _warn_of_masks(model, writer)
    refusal = find_refusal(model, writer, options)
    # A model that cannot run is only described, for which its weights need not fit.
    with suppress(KernletError) if refusal else nullcontext():
        _load(model, writer, weights)

    saver = version if writer.backend == "tfjs" else f"Keras {version or writer.version[0]}"
    return assemble(model, writer, f"{saver} {form}", options, refusal)


def _load(model: Layer, writer: Writer, weights: StoredWeights) -> None:
    with blame_file("its weights do not fit its layers"):
        weights.load(model, writer)
        if writer.backend == "theano":
            for layer in model.walk():
                theano.flip_kernels(layer)


def _warn_of_masks(model: Layer, writer: Writer) -> None:
    if any(layer.kind == "Masking" or layer.settings.get("mask_zero") for layer in model.walk()):
        warnings.warn(
            "this architecture does not say which Keras 3 saved it, and they carry masks differently. "
            f"Kernlet assumes 3.{writer.version[1]}. To say which, add an entry such as "
            '"keras_version": "3.16.0" at the top of the JSON.',
            stacklevel=2,
        )
