"""Records models of user_source/layers.py: `python -m tests.keras.record_source 2`, and then `3`."""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_name("user_source") / "layers.py"
_rng = np.random.default_rng(0)
INPUTS = {
    "pictures": _rng.normal(size=(2, 6, 6, 2)).astype(np.float32),
    "text": np.int32([[3, 1, 8, 0, 0], [2, 7, 7, 4, 5]]),
    "whole": _rng.normal(size=(2, 5, 3)).astype(np.float32),
}
INPUTS["derived"] = INPUTS["whole"] * (INPUTS["text"] > 0)[..., None]


def archive(major):
    return SOURCE.with_name(f"keras_{major}.zip")


def models(keras, mine):
    x = keras.Input((6, 6, 2))
    y = keras.layers.Dense(4, activation=mine.bend)(mine.Pictures()(x))
    yield "pictures", keras.Model(x, [mine.Interleaved()(y), keras.layers.RNN(mine.Cell())(y)])
    ids = keras.Input((5,), dtype="int32")
    y = mine.Named()(mine.Scale()(mine.Reader()(ids)))
    bent = keras.layers.Lambda(mine.bend)(y)
    steps = keras.layers.RNN(mine.Cell(), return_sequences=True, return_state=True)(y)
    yield "text", keras.Model(ids, [mine.Pooled()(y), bent, *steps])
    yield "whole", mine.Whole()
    x = keras.Input((5, 3))
    y = mine.Blocks()(mine.Standardized(4, activation="tanh")(mine.Shifted(0.5)(mine.Causal(3)(x))))
    masked = mine.Causal(3)(keras.layers.Masking()(x))
    louder = mine.Louder(2, return_sequences=True)(masked)
    y = keras.layers.RNN(mine.HalvedCell(4), return_sequences=True)(y)
    yield "derived", keras.Model(x, [keras.layers.RNN(mine.StartedCell())(y), keras.layers.GRU(2)(louder)])


def main(major):
    os.environ.update(KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS=str(int(major == "2")))
    sys.path.insert(0, str(SOURCE.parent))
    import layers as mine

    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(archive(major), "w", zipfile.ZIP_LZMA) as out,
    ):
        for name, model in models(mine.keras, mine):
            model(INPUTS[name])
            for weight in model.weights:
                values = _rng.normal(0, 0.5, weight.shape)
                weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
            np.savez(Path(folder, f"{name}.npz"), *model.predict(INPUTS[name], verbose=0))
            for suffix in (".keras",) if name == "whole" else (".keras", ".h5"):
                model.save(f"{folder}/{name}{suffix}")
        for path in sorted(Path(folder).iterdir()):
            out.write(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
