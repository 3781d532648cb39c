"""`adapt`, by which a layer learns its statistics or its vocabulary from data."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernlet.formats.keras.layers.text import SPLITTERS, STANDARDIZERS, UNKNOWN_TOKEN
from kernlet.formats.keras.source.built_in import BuiltIn
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.structure import flatten
from kernlet.graph.core import FLOAT32, Array
from kernlet.graph.parameters import Variable, assign
from kernlet.ops.strings.tokenizer import Tokenizer
from kernlet.runtime.model.strings import encoded
from kernlet.support.errors import InputError, UnsupportedError


def _batches(data: Any, dtype: Any) -> Iterator[Array]:
    is_one = isinstance(data, list | tuple) or hasattr(data, "shape")
    return (np.asarray(x, dtype) for x in ([data] if is_one else data))


def _adapt_statistics(layer: BuiltIn, data: Any) -> None:
    if layer.mean is not None:
        raise InputError("a Normalization that was given its mean and variance cannot adapt.")
    counts, means, variances = [], [], []
    for x in _batches(data, np.float64):
        kept = [axis % x.ndim for axis in flatten(layer.axis) if axis is not None]
        axes = tuple(axis for axis in range(x.ndim) if axis not in kept)
        means.append(x.mean(axes))
        variances.append(x.var(axes))
        counts.append(x.size)
    mean = np.average(means, 0, counts)
    variance = np.average(np.array(variances) + (np.array(means) - mean) ** 2, 0, counts)
    for name, value in ("mean", mean), ("variance", variance), ("count", 0):
        array = np.asarray(value, FLOAT32)
        if (variable := layer._kernlet.variables.get(key := f"0 {name}")) is None and layer._kernlet.loaded:
            raise UnsupportedError("a Normalization that has loaded its statistics cannot adapt.")
        if variable and variable.content.array.shape != array.shape:
            raise InputError(
                f"its {name} has shape {variable.content.array.shape}, and the data gives {array.shape}."
            )
        assign({layer._kernlet.variables.setdefault(key, Variable(f"{layer.name}/{name}", array)): array})


def _adapt_vocabulary(layer: BuiltIn, data: Any) -> None:
    """The most frequent tokens come first, and of equal ones the last in the alphabet."""
    if callable(layer.standardize) or layer.split not in SPLITTERS or layer.output_mode == "tf_idf":
        raise UnsupportedError(
            "adapt is implemented for Keras's own `standardize` and `split`, without tf_idf."
        )
    widths = range(1, layer.ngrams + 1) if isinstance(layer.ngrams, int) else layer.ngrams
    tokenizer = Tokenizer(STANDARDIZERS[layer.standardize], SPLITTERS[layer.split], widths, True)
    counts = Counter(
        token
        for x in _batches(data, object)
        for row in tokenizer.one_by_one(encoded(x).reshape(-1, 1))
        for token in row
    )
    specials = [b"", UNKNOWN_TOKEN] if layer.output_mode == "int" else [UNKNOWN_TOKEN]
    ranked = sorted(counts.keys() - {b"", UNKNOWN_TOKEN}, key=lambda x: (counts[x], x), reverse=True)
    vocabulary = [x.decode() for x in [*specials, *ranked][: layer.max_tokens]]
    if layer._kernlet.nodes and (layer.output_mode != "int" and not layer.pad_to_max_tokens):
        raise InputError("the layer's width follows its vocabulary, so adapt it before it is in a model.")
    assert layer._kernlet.recipe
    for settings in layer._given[1], layer._kernlet.recipe.keywords, layer._settings:
        settings["vocabulary"] = vocabulary
    Record.edits += 1


def adapt(layer: BuiltIn, data: Any, batch_size: int | None = None) -> None:
    """`data` is an array, or an iterable of batches."""
    kinds = {"Normalization": _adapt_statistics, "TextVectorization": _adapt_vocabulary}
    if type(layer).__name__ not in kinds or not layer._kernlet.recipe or layer._kernlet.recipe.is_inner:
        raise UnsupportedError(
            f"adapt is implemented only for {' and '.join(kinds)}, outside your own layers."
        )
    kinds[type(layer).__name__](layer, data)
