"""The steps that all of Keras's formats share, from an architecture and stored weights to a Network."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.formats.agreement import agreed
from kernlet.formats.damage import blame_file
from kernlet.formats.keras import writers
from kernlet.formats.keras.assembly import assemble
from kernlet.formats.keras.config.parsing import parse_model
from kernlet.formats.keras.structure import Layer, Writer
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.weights import theano
from kernlet.formats.keras.weights.stored import StoredWeights, undecided
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options, parse_trained_with
from kernlet.support.errors import KernletError, UnsupportedError


def build_described(document: dict[str, Any], weights: StoredWeights, form: str, options: Options) -> Network:
    """For JSON that gives the version and backend itself, in the architecture or around it."""
    entry = document.get("model_config", document)
    if isinstance(entry, str):
        entry = parse_json(entry, "its architecture")
    version, backend = (document.get(key) or entry.get(key) or "" for key in ("keras_version", "backend"))
    network = build(entry, weights, form, options, version=version, backend=backend)
    return with_loss(network, document.get("training_config"))


def with_loss(network: Network, training: Any) -> Network:
    match training:
        case {
            "loss": {"class_name": "function", "config": str(name)} | {"class_name": str(name)} | str(name)
        }:
            return replace(network, loss=name)
        case {"loss": [only]}:
            return with_loss(network, {"loss": only})
        case {"loss": dict(by_output)} if len(by_output) == 1:
            return with_loss(network, {"loss": [*by_output.values()]})
    return network


def build(
    entry: Any, weights: StoredWeights, form: str, options: Options, *, version: str, backend: str = ""
) -> Network:
    """`form` names the format for people. `version` is empty if the file does not say."""
    if "class_name" not in entry and ("layers" in entry or "nodes" in entry):
        raise UnsupportedError("the model is from before Keras 1. Build it again in a later Keras.")
    told = parse_trained_with(options.trained_with)
    possible = writers.possible_writers(entry, weights, told, version, backend)
    saver = version if possible[0].backend == "tfjs" else f"Keras {version or possible[0].version[0]}"
    build_as = partial(_build_as, entry, weights, f"{saver} {form}", options)
    network = agreed({writer: partial(build_as, writer) for writer in possible}, writers.doubt)
    return with_loss(network, entry.get("compile_config"))


def _build_as(
    entry: Any, weights: StoredWeights, description: str, options: Options, writer: Writer
) -> Network:
    model = parse_model(entry, writer, options.custom)
    if refusal := find_refusal(model, writer, options):
        with suppress(KernletError):  # it is only described, for which its weights need not fit
            _load(model, writer, weights)
        return assemble(model, writer, description, options, refusal)
    models = _load(model, writer, weights)
    return agreed(
        {each: partial(assemble, each, writer, description, options, None) for each in models}, _doubt
    )


def _load(model: Layer, writer: Writer, weights: StoredWeights) -> list[Layer]:
    with blame_file("its weights do not fit its layers"):
        models = weights.load(model, writer)
        if writer.backend == "theano":
            for layer in (layer for loaded in models for layer in loaded.walk()):
                theano.flip_kernels(layer)
    return models


def _doubt(one: Layer, other: Layer) -> UnsupportedError:
    return undecided(one)
