"""The half of converted.py that runs in real Keras 3, which opens each file in its safe mode."""

import sys
from pathlib import Path

import keras
import numpy as np


def predictions(path):
    model = keras.saving.load_model(path)
    with np.load(path.with_suffix(".in.npz")) as given:
        inputs = [x.astype(object) if x.dtype.kind in "SU" else x for x in given.values()]
    inputs = list(map(keras.ops.convert_to_tensor, inputs))
    if len(inputs) > 1:
        inputs = [keras.tree.pack_sequence_as(model.input, inputs)]
    outputs = (np.asarray(y) for y in keras.tree.flatten(model(inputs[0], training=False)))
    return [np.strings.decode(y.astype(bytes)) if y.dtype == object else y for y in outputs]


for file in map(Path, sys.argv[1:]):
    try:
        np.savez(file.with_suffix(".out.npz"), *predictions(file))
    except Exception as problem:
        text = " ".join(str(problem).split())
        np.savez(
            file.with_suffix(".out.npz"), error=f"{type(problem).__name__}: {text[:100]} ... {text[-300:]}"
        )
