"""Records what real Keras saves and predicts, for the tests in this folder.

    python -m tests.keras.record keras FAMILY...       # Keras 3, or Keras 2.13 in an environment that has it
    python -m tests.keras.record tf_keras FAMILY...    # the last Keras 2

An earlier Keras 3, whose masks differ, adds its version to the names of the archive and of its cases.
Each family, a module of tests/keras/cases, becomes one archive. It holds NAME.keras and NAME.h5 for each
case, and NAME.npz with inputs and outputs, under Keras's names and in its order.
"""

import importlib
import os
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from tests.keras.cases import build, is_keras_3

LATEST_MINOR = 16  # of Keras 3


def coarse_noise(random, shape, low, high):
    """Never zero, and few distinct values, so that the archive compresses."""
    return (random.integers(low * 32, high * 32, shape) + 0.5).astype("float32") / 32


def randomise(model, random):
    for weight in model.weights:
        # An adapted vocabulary has no name, and what is counted for tf_idf has only the default one.
        if not re.search("count|^Variable:", getattr(weight, "name", "count")) and None not in weight.shape:
            weight.assign(
                coarse_noise(random, tuple(weight.shape), 0 if "variance" in weight.name else -1, 1)
            )
    for layer in model.layers:
        if hasattr(layer, "finalize_state"):  # Normalization keeps a copy of its weights
            layer.finalize_state()


def feedable(array):
    """Keras 3 takes strings only as TensorFlow's tensors."""
    return importlib.import_module("tensorflow").constant(array) if array.dtype == object else array


def storable(array, kind):
    """An array of objects would be pickled."""
    return array.astype(kind) if array.dtype == object else array


def predictions(model, random, given, is_called=False):
    """`given` holds the inputs that are not random, by name. They set the batch size."""
    inputs, batch = {}, max(map(len, given.values()), default=3)
    for tensor in model.inputs:
        name, shape = tensor.name, (batch, *(extent or 6 for extent in tuple(tensor.shape)[1:]))
        is_ids = "ids" in name or "int" in str(tensor.dtype)
        values = random.integers(0, 9, shape) if is_ids else coarse_noise(random, shape, -2, 2)
        dtype = getattr(tensor.dtype, "name", tensor.dtype)
        inputs[name] = np.array(given.get(name, values)).astype(object if dtype == "string" else dtype)
    fed = {name: feedable(array) for name, array in inputs.items()}
    arrays = list(fed.values())
    x = arrays[0] if len(arrays) == 1 else fed if isinstance(model.input, dict) else arrays
    results = model(x) if is_called else model.predict(x, batch_size=batch, verbose=0)
    is_stateful = any(getattr(layer, "stateful", False) for layer in model.layers)
    again = model.predict(x, batch_size=batch, verbose=0) if is_stateful else []
    if isinstance(results, dict):
        outputs = sorted(results.items())
    elif isinstance(results, list | tuple):
        outputs = zip(model.output_names, results, strict=True)
    else:
        outputs = [(model.layers[-1].name, results)]
    return {
        **{f"in:{name}": storable(array, str) for name, array in inputs.items()},
        **{f"out:{index}:{name}": storable(array, bytes) for index, (name, array) in enumerate(outputs)},
        **{f"again:{index}": array for index, array in enumerate(again)},
    }


def main(package, name):
    family = importlib.import_module(f"tests.keras.cases.{name}")
    keras = importlib.import_module(package)
    version = "3" if is_keras_3(keras) else "2" if package == "tf_keras" else "2.13"
    minor = int(keras.__version__.split(".")[1]) if version == "3" else LATEST_MINOR
    tag = f"_3_{minor}" if minor < LATEST_MINOR else ""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for case in getattr(family, "CASES", []) + getattr(family, f"KERAS_{version[0]}_CASES", []):
            random = np.random.default_rng(0)
            model = build(case, keras)
            randomise(model, random)
            stem = folder / f"{case.__name__}{tag}"
            given, is_called = getattr(family, "INPUTS", {}), getattr(family, "IS_CALLED", False)
            np.savez(f"{stem}.npz", **predictions(model, random, given, is_called))
            for suffix in [".keras"] if tag else getattr(case, "suffixes", [".keras", ".h5"]):
                model.save(f"{stem}{suffix}")
        if hasattr(family, "record_extras"):
            family.record_extras(keras, folder)

        target = Path(__file__).parent / "recordings" / version / f"{name}{tag}.zip"
        with zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive:
            for path in sorted(folder.iterdir()):
                archive.write(path, path.name)


if __name__ == "__main__":
    if sys.argv[1] == "tf_keras":  # some of its layers reach for tf.keras
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    for family_name in sys.argv[2:]:
        main(sys.argv[1], family_name)
