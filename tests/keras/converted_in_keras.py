"""The half of converted.py that runs in real Keras 3, which opens each file in its safe mode."""

import sys
import warnings
from pathlib import Path

import keras
import numpy as np


def predictions(path):
    model = keras.saving.load_model(path)
    with np.load(path.with_suffix(".in.npz")) as given:
        inputs = [x.astype(object) if x.dtype.kind in "SU" else x for x in given.values()]
    batch, inputs = len(inputs[0]), list(map(keras.ops.convert_to_tensor, inputs))
    x = keras.tree.pack_sequence_as(model.input, inputs) if len(inputs) > 1 else inputs[0]
    has_doubles = '"float64"' in model.to_json()  # which `predict` rounds
    results = model(x) if has_doubles else model.predict(x, batch_size=batch, verbose=0)
    outputs = map(np.asarray, keras.tree.flatten(results))
    return [np.strings.decode(y.astype(bytes)) if y.dtype == object else y for y in outputs]


warnings.filterwarnings("ignore", ".*does not support masking")
warnings.filterwarnings("error", "Skipping")  # weights that it did not find
for file in map(Path, sys.argv[1:]):
    try:
        np.savez(file.with_suffix(".out.npz"), *predictions(file))
    except Exception as problem:
        text = " ".join(str(problem).split())
        np.savez(
            file.with_suffix(".out.npz"), error=f"{type(problem).__name__}: {text[:100]} ... {text[-300:]}"
        )
