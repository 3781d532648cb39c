"""Gives CocoSSD's published graph seeded weights, and compares Kernlet with TF.js on them.

python -m tests.tfjs.seeded_cocossd MODEL.json    # needs Node, with @tensorflow/tfjs on NODE_PATH
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

import kernlet
from tests.tfjs.writing import run_tfjs, write_model

TOLERANCE = 2e-4  # of the largest value

# The integers in the weights are the graph's structure, so they cannot be random. By the ends of their names.
ANCHORS = (19 * 19 * 3, 10 * 10 * 6, 5 * 5 * 6, 3 * 3 * 6, 2 * 2 * 6, 6)
STRUCTURE = {
    **{f"BoxPredictor_{index}/stack/1": count for index, count in enumerate(ANCHORS)},
    "assert_equal/x": sum(ANCHORS),
    "BoxPredictor_0/stack/3": 4,
    "BoxPredictor_0/stack_1/2": 91,
    "Reshape_1/shape": [-1, 4],
    "ExpandDims_1/dim": 2,
    "range/start": 0,
    "strided_slice/stack": [0],
    "strided_slice/stack_1": [1],
    "Tile/multiples/1": 1,
    "Slice/begin": [0, 0, 1],
    "Slice/size": [-1, -1, -1],
    "ResizeImage/ExpandDims/dim": 0,
    "ResizeImage/stack": [300, 300],
    "while/add/y": 1,
    "/sub_1": [1, 0],
    # These keep the floats in their usual range.
    "Preprocessor/mul/x": 2 / 255,
    "Preprocessor/sub/y": 1.0,
    "div_recip": 0.1,
    "div_2_recip": 0.2,
    "div_4_recip": 0.5,
}


def seeded(entry, random):
    name, shape = entry["name"], entry["shape"]
    for ending, value in STRUCTURE.items():
        if name.endswith(ending):
            return np.array(value, entry["dtype"]).reshape(shape)
    if len(shape) == 4:  # scaled so that the signal neither dies nor saturates
        depth = math.prod(shape[:2] if shape[3] == 1 else shape[:3])
        return random.normal(0, (1.5 / depth) ** 0.5, shape)
    is_shift = len(shape) == 1 and name.endswith(("offset", "beta", "mean", "biases", "/sub"))
    return random.uniform(-0.2, 0.2, shape) if is_shift else random.uniform(0.5, 1.5, shape)


def write_seeded(topology, folder):
    random, document = np.random.default_rng(0), json.loads(topology.read_bytes())
    entries = [entry for group in document["weightsManifest"] for entry in group["weights"]]
    return write_model(folder, document["modelTopology"], {x["name"]: seeded(x, random) for x in entries})


def main(topology):
    random = np.random.default_rng(1)
    pictures = random.integers(0, 256, (2, 120, 170, 3), np.int32)
    pictures[1, :, :90] //= 4
    with tempfile.TemporaryDirectory() as temporary:
        path = write_seeded(topology, Path(temporary))
        expected = run_tfjs(path.parent, [pictures])
        for backend in ("cpu", "reference"):
            model = kernlet.load(path, backend=backend)
            for spec, got, want in zip(model.outputs, model.predict(pictures), expected, strict=True):
                largest = np.abs(want).max()
                assert np.abs(want[0] - want[1]).max() > 100 * TOLERANCE * largest, (
                    "the pictures have no effect"
                )
                np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE * largest, strict=True)
                print(
                    f"ok   {backend} {spec.name} {got.shape} error {np.abs(got - want).max() / largest:.1e}"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
