"""The steps that all of Keras's formats share, from an architecture and stored weights to a Network."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.formats.agreement import agreed
from kernlet.formats.damage import blame_file
from kernlet.formats.keras.config.parsing import parse_model
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.files import version_detection
from kernlet.formats.keras.network import to_network, trace_at_any_size
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.subclasses import subclass_network
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.keras1 import flip_theano_kernels
from kernlet.formats.keras.weights.stored import StoredWeights, undecided
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options, parse_trained_with
from kernlet.formats.widths import with_measures
from kernlet.support.errors import KernletError, UnsupportedError

TRAINED_FOR = "trained_for"  # Kernlet's note of the loss in a file that it saved, which Keras passes over


def build_described(document: dict[str, Any], weights: StoredWeights, form: str, options: Options) -> Network:
    """For JSON that gives the version and backend itself, in the architecture or around it."""
    entry = document.get("model_config", document)
    if isinstance(entry, str):
        entry = parse_json(entry, "its architecture")
    release, backend = (document.get(key) or entry.get(key) or "" for key in ("keras_version", "backend"))
    network = build(entry, weights, form, options, release=release, backend=backend)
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
    entry: Any, weights: StoredWeights, form: str, options: Options, *, release: str, backend: str = ""
) -> Network:
    """`form` names the format for people. `release` is empty if the file does not say."""
    if "class_name" not in entry and ("layers" in entry or "nodes" in entry):
        raise UnsupportedError("the model is from before Keras 1. Build it again in a later Keras.")
    told = parse_trained_with(options.trained_with)
    possible = version_detection.possible_versions(entry, weights, told, release, backend)
    saver = release if possible[0].backend == "tfjs" else f"Keras {release or possible[0].major}"
    build_as = partial(_build_as, entry, weights, f"{saver} {form}", options)
    network = agreed({version: partial(build_as, version) for version in possible}, version_detection.doubt)
    return with_loss(measured(network), entry.get("compile_config") or entry.get(TRAINED_FOR))


def measured(network: Network) -> Network:
    return (
        with_measures(network, trace_at_any_size) if network.takes_text and not network.refusal else network
    )


def _build_as(
    entry: Any, weights: StoredWeights, description: str, options: Options, version: KerasVersion
) -> Network:
    model = parse_model(entry, version, options.custom)
    if model.wiring is None and CustomObjects(options.custom, model, version).function_for(model):
        (model,) = with_weights(model, version, weights)
        return subclass_network(model, entry.get("build_config"), version, description, options)
    if refusal := find_refusal(model, version, options):
        with suppress(KernletError):  # it is only described, for which its weights need not fit
            with_weights(model, version, weights)
        return to_network(model, version, description, options, refusal)
    models = with_weights(model, version, weights)
    return agreed(
        {each: partial(to_network, each, version, description, options, None) for each in models}, _doubt
    )


def with_weights(model: Layer, version: KerasVersion, weights: StoredWeights) -> list[Layer]:
    with blame_file("its weights do not fit its layers"):
        models = weights.load(model, version)
        if version.backend == "theano":
            for layer in (layer for loaded in models for layer in loaded.walk()):
                flip_theano_kernels(layer)
    return models


def _doubt(one: Layer, other: Layer) -> UnsupportedError:
    return undecided(one)
