"""Cases that real TensorFlow saves and runs. `python -m tests.tensorflow.recording FAMILY...` records them.

A case is a function in `cases/FAMILY.py`, which is given `tf`. With `@op_case` it returns a function and its
arguments, which become a SavedModel's signature. With `@model_case` it saves whatever it likes in a folder,
and returns the calls that were made: each a dict of inputs and a dict of outputs.
"""

import importlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

RECORDINGS = Path(__file__).with_name("recordings")
CALLS = "calls.json"


def model_case(function):
    function.is_case = True
    return function


def op_case(make):
    def save(tf, folder):
        function, *arguments = make(tf)
        inputs = {f"x{number}": tf.constant(x) for number, x in enumerate(arguments)}

        def named(*given):
            return {f"y{number}": y for number, y in enumerate(tf.nest.flatten(function(*given), True))}

        module = tf.Module()
        module.kept = getattr(function, "kept", None)  # tables and variables must belong to what is saved
        specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
        tf.saved_model.save(
            module, str(folder), tf.function(named, autograph=False).get_concrete_function(*specs)
        )
        return served(tf, folder, inputs)

    return model_case(save)


def served(tf, folder, *calls, signature="serving_default"):
    loaded = tf.saved_model.load(str(folder))
    run = loaded.signatures[signature]
    return [(inputs, run(**{name: tf.constant(x) for name, x in inputs.items()})) for inputs in calls]


def _encoded(value):
    array = np.asarray(
        value.numpy() if hasattr(value, "numpy") else value, object if isinstance(value, bytes) else None
    )
    if array.dtype.kind in "OSU":
        items = [(x.encode() if isinstance(x, str) else x).hex() for x in array.ravel().tolist()]
        return ["O", array.shape, items]
    return [array.dtype.str, array.shape, array.tobytes().hex()]


def _decoded(dtype, shape, content):
    if dtype == "O":
        return np.fromiter(map(bytes.fromhex, content), object, len(content)).reshape(shape)
    return np.frombuffer(bytes.fromhex(content), dtype).reshape(shape)


def recorded_cases():
    """As "family/case"."""
    for path in sorted(RECORDINGS.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            yield from (f"{path.stem}/{x.partition('/')[0]}" for x in archive.namelist() if x.endswith(CALLS))


def unpack(case, folder):
    """The model's folder, and the calls."""
    family, name = case.split("/")
    with zipfile.ZipFile(RECORDINGS / f"{family}.zip") as archive:
        archive.extractall(folder, [x for x in archive.namelist() if x.startswith(f"{name}/")])
    calls = json.loads((folder / name / CALLS).read_bytes())
    return folder / name / "model", [
        [{key: _decoded(*x) for key, x in side.items()} for side in call] for call in calls
    ]


def record(family):
    import tensorflow as tf

    cases = vars(importlib.import_module(f"tests.tensorflow.cases.{family}"))
    with tempfile.TemporaryDirectory() as root:
        for name in (name for name, item in cases.items() if getattr(item, "is_case", False) is True):
            (folder := Path(root, name, "model")).mkdir(parents=True)
            tf.random.set_seed(0)
            calls = [
                [{key: _encoded(x) for key, x in side.items()} for side in call]
                for call in cases[name](tf, folder)
            ]
            folder.with_name(CALLS).write_text(json.dumps(calls), "utf-8")
        with zipfile.ZipFile(
            RECORDINGS / f"{family}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=9
        ) as archive:
            for path in sorted(Path(root).rglob("*")):
                if path.is_file() and path.name not in ("fingerprint.pb", "keras_metadata.pb"):
                    archive.write(path, path.relative_to(root))


if __name__ == "__main__":
    for family in sys.argv[1:]:
        record(family)
