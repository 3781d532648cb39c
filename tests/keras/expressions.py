"""Expressions in Keras's and TensorFlow's names. `python -m tests.keras.expressions` records their values."""

import ast
import math
import os
from pathlib import Path

import numpy as np

from kernlet.formats.keras.namespace.operations import operations

RECORDING = Path(__file__).with_suffix(".npz")

_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.uniform(-1, 1, (2, 3, 4)).astype(np.float32),
    "y": _rng.uniform(0.1, 2, (2, 3, 4)).astype(np.float32),
    "v": _rng.normal(size=(2, 4)).astype(np.float32),
    "w": _rng.normal(size=(4, 2)).astype(np.float32),
    "image": _rng.normal(size=(1, 4, 4, 4)).astype(np.float32),
    "ids": np.int32([[1, 0, 3], [2, 2, 1]]),
}

# What a function that needs nothing but tensors gets, in turn, until it takes them.
OPERANDS = {1: ["y", "ids", "x > 0", "[x, y]", "image"], 2: ["x, y", "ids, ids", "x > 0, y > 1", "v, w"]}
OF_LISTS = ("stack", "add_n", "concatenate")
# These would get unsorted values or integer pixels, or give a shape that depends on the data.
UNSUITED = ("searchsorted", "rgb_to_grayscale", "get_item", "sequence_mask", "where", "where_v2")


def written():
    """K is Keras 2's backend, and ops is Keras 3's."""
    return Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()


def plain_calls():
    """For each operation, a few ways to call it with its defaults."""
    for name, operation in {repr(x): (name, x) for name, x in operations().items()}.values():
        count = sum(isinstance(parameter, str) for parameter in operation.listed)
        function = name.replace("tensorflow.", "tf.").replace("keras.ops.", "ops.")
        if name.endswith(OF_LISTS):
            yield [f"{function}([x, y])"]
        elif not name.endswith(UNSUITED):
            yield [f"{function}({operands})" for operands in OPERANDS.get(count, ())]


def record():
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow as tf
    from tf_keras.src import backend  # which still has what only the multi-backend Keras exported

    names = {"tf": tf, "K": backend, "keras": keras, "ops": keras.ops, "np": np, "math": math}
    names |= {name: tf.constant(array) for name, array in ARRAYS.items()}

    def value(expression):
        result = eval(compile(expression, expression, "eval"), names)
        return [np.asarray(x) for x in (result if isinstance(result, list | tuple) else [result])]

    found = {expression: value(expression) for expression in written()}
    for choices in plain_calls():
        for expression in choices:
            try:
                found[expression] = value(expression)
                break
            except Exception:  # it takes other operands
                continue
    listed = [(f"{number} {text}", x) for text, arrays in found.items() for number, x in enumerate(arrays)]
    sizes = np.array([[name, x.dtype.str, repr(x.shape)] for name, x in listed])
    np.savez_compressed(
        RECORDING, index=sizes, content=np.frombuffer(b"".join(x.tobytes() for _, x in listed), np.uint8)
    )


def recorded():
    """By expression, the arrays that it gave."""
    found, start = {}, 0
    with np.load(RECORDING) as archive:
        index, content = archive["index"].tolist(), archive["content"]
    for name, dtype, shape in index:
        extents = ast.literal_eval(shape)
        array = np.frombuffer(content, dtype, math.prod(extents), start).reshape(extents)
        found.setdefault(name.partition(" ")[2], []).append(array)
        start += array.nbytes
    return found


if __name__ == "__main__":
    record()
