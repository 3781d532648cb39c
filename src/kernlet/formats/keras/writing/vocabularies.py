"""What a preprocessing layer was adapted to, as settings. Keras's vocabulary.txt cannot hold every token."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernlet.formats.keras.layers.encoding import quantiles
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.vocabulary import as_token, idf_vector, read_vocabulary
from kernlet.formats.keras.writing.draft import InexpressibleError
from kernlet.graph.core import FLOAT32, Array


def with_adapted_settings(layer: Layer) -> Layer:
    settings = dict(layer.settings)
    if layer.kind == "Discretization":
        bins, given = settings.pop("num_bins", 1), settings["bin_boundaries"]
        given = quantiles(layer.weights["summary"], bins) if given is None else given
        settings["bin_boundaries"] = np.asarray(given, FLOAT32).tolist()  # as doubles were compared with them
        return replace(layer, settings=settings, weights={})
    if not traits_of(layer.kind).vocabulary_dtype:
        return layer
    if not all(settings.get(key) in known for key, known in traits_of(layer.kind).functions.items()):
        raise InexpressibleError("it holds a function of your own")
    settings["vocabulary"], unlisted = _tokens(layer)
    settings.pop("has_input_vocabulary", None)
    if settings.get("output_mode") == "tf_idf":
        size = len(settings["vocabulary"])
        idf_weights = idf_vector(settings["idf_weights"], size, unlisted, _depth(settings))
        settings["idf_weights"] = idf_weights[:size].tolist()
    return replace(layer, settings=settings)


def idf_arrays(layer: Layer) -> dict[str, Array]:
    """Keras looks for them among the weights too."""
    if not traits_of(layer.kind).vocabulary_dtype or layer.settings.get("output_mode") != "tf_idf":
        return {}
    given = layer.settings["idf_weights"]
    owners = ["", "_lookup_layer/"] if layer.kind == "TextVectorization" else [""]
    return {f"{x}vars/idf_weights": idf_vector(given, len(given), 0, _depth(layer.settings)) for x in owners}


def _depth(settings: dict[str, Any]) -> int:
    return settings["max_tokens"] if settings.get("pad_to_max_tokens") else len(settings["vocabulary"])


def _tokens(layer: Layer) -> tuple[list[Any], int]:
    """All of them, and how many special ones at their start the file had left out."""
    settings, is_integer = layer.settings, layer.kind == "IntegerLookup"
    mask = "" if layer.kind == "TextVectorization" else settings.get("mask_token")
    masks = [mask] if mask is not None and settings.get("output_mode", "int") == "int" else []
    specials = masks + [settings.get("oov_token", -1 if is_integer else "[UNK]")] * settings.get(
        "num_oov_indices", 1
    )
    if is_integer:
        tokens = np.asarray(settings["vocabulary"]).tolist()
        return (tokens, 0) if tokens[: len(specials)] == specials else (specials + tokens, len(specials))
    if None in specials:
        raise InexpressibleError("its token for unknown strings is None")
    described = settings.get("vocabulary_size"), settings.get("encoding")
    known = read_vocabulary(settings["vocabulary"], list(map(as_token, specials)), *described)
    return [token.decode() for token in known.entries], 0 if known.listed_specials else known.start
