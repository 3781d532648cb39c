"""Records what the versions and backends of Keras save and predict, for test_versions.py.

    KERAS_BACKEND=theano python tests/formats/record_versions.py keras | tensorflow.keras | tf_keras

It runs on Python 3.6, which TensorFlow 1.12 needs. An archive holds NAME.npz for each case, with NAME.h5 or
with NAME.json and NAME.hdf5, its weights.
"""

import importlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

IDS = [[0, 0, 1, 2], [1, 2, 0, 0], [0, 3, 0, 4], [0, 0, 0, 0]]


def masked_starts(keras, layers):
    ids, start = keras.Input((4,), dtype="int32"), keras.Input((2,))
    x = layers.Embedding(5, 2, mask_zero=True)(ids)
    mask = {"mask": keras.ops.not_equal(ids, 0)} if hasattr(keras, "ops") else {}

    def started(layer, count):
        return layer(x, initial_state=[layers.Dense(2)(start) for _ in range(count)], **mask)

    outputs = [
        started(layers.SimpleRNN(2, return_sequences=True), 1),
        started(layers.GRU(2, return_sequences=True, go_backwards=True), 1),
        started(layers.GRU(2, return_sequences=True, unroll=True), 1),
        started(layers.LSTM(2), 2),
        started(layers.Bidirectional(layers.LSTM(2, return_sequences=True)), 4),
        layers.Bidirectional(layers.GRU(2))(x),
    ]
    return keras.Model([ids, start], outputs)


def masked_stack(keras, layers):
    ids, start = keras.Input((4,), dtype="int32"), keras.Input((2,))
    x = layers.Embedding(5, 2, mask_zero=True)(ids)

    def stack(**settings):
        return layers.RNN([layers.GRUCell(2), layers.SimpleRNNCell(2)], **settings)

    states = [layers.Dense(2)(start) for _ in range(2)]
    outputs = [stack(return_sequences=True)(x), stack()(x), stack(go_backwards=True)(x)]
    outputs += stack(return_sequences=True, return_state=True)(x, initial_state=states)
    return keras.Model([ids, start], outputs)


def masked_memory(keras, layers):
    ids = keras.Input(batch_shape=(4, 4), dtype="int32")
    x = layers.Embedding(5, 2, mask_zero=True)(ids)
    return keras.Model(ids, layers.LSTM(2, return_sequences=True, stateful=True)(x))


def chained(keras, members, shape=(4, 2)):
    x = y = keras.Input(shape)
    for member in members:
        y = member(y)
    return keras.Model(x, y)


def block(keras, layers):
    """All of its parts have twins of the same shapes, which only names tell apart."""

    def parts():
        return [
            layers.Dense(2),
            layers.BatchNormalization(),
            layers.TimeDistributed(layers.Dense(2)),
            layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True), merge_mode="sum"),
        ]

    return chained(keras, [chained(keras, parts()), *parts()])


def frozen_inside(keras, layers):
    """The innermost model is frozen as a whole, and one of its layers is then thawed."""
    middle = block(keras, layers)
    middle.layers[1].trainable = False
    middle.layers[1].layers[1].trainable = True
    return chained(keras, [middle])


def frozen_in_a_wrapper(keras, layers):
    inner = chained(keras, [layers.Dense(2), layers.BatchNormalization()], (2,))
    inner.trainable = False
    step = chained(keras, [inner, layers.Dense(2), layers.BatchNormalization()], (2,))
    return chained(keras, [layers.TimeDistributed(step)])


def frozen_later(keras, layers):
    """Its weights come from a second copy, whose layers have other numbers, and which was partly frozen."""
    model = chained(keras, [block(keras, layers)])
    model.architecture = chained(keras, [block(keras, layers)]).to_json()
    for layer in model.layers[1].layers[2:4] + model.layers[1].layers[1].layers[3:]:
        layer.trainable = False
    return model


def record(case, keras, stem):
    random = np.random.RandomState(0)
    model = case(keras, keras.layers)
    # Vectors are positive, as variances must be.
    model.set_weights([random.uniform(0.2 if w.ndim == 1 else -1, 1, w.shape) for w in model.get_weights()])
    inputs = [
        np.int32(IDS) if "int" in str(x.dtype) else random.uniform(-1, 1, (4, *shape[1:])).astype("float32")
        for x, shape in zip(model.inputs, listed(model.input_shape))  # noqa: B905
    ]
    arrays = {f"in:{index}": x for index, x in enumerate(inputs)}
    for call in ("out", "again"):
        results = listed(model.predict(inputs, batch_size=4, verbose=0))
        arrays.update({f"{call}:{index}": y for index, y in enumerate(results)})
    np.savez(f"{stem}.npz", **arrays)
    if hasattr(model, "architecture"):
        Path(f"{stem}.json").write_text(model.architecture)
        model.save_weights(f"{stem}.h5")
        Path(f"{stem}.h5").rename(f"{stem}.hdf5")
    else:
        model.save(f"{stem}.h5")


def listed(items):
    return items if isinstance(items, list) else [items]


def main(package):
    keras = importlib.import_module(package)
    cases = [masked_starts, frozen_inside]
    cases += [] if keras.backend.backend() == "jax" else [masked_memory]  # whose `predict` forgets states
    if not hasattr(keras, "ops"):
        cases += [frozen_in_a_wrapper, frozen_later]
        cases += [] if keras.backend.backend() == "theano" else [masked_stack]  # which it cannot save
    version = importlib.import_module("tensorflow.python.keras") if "." in package else keras
    target = Path(__file__).parent / "recordings" / "versions"
    target /= f"{version.__version__}_{keras.backend.backend()}.zip"
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            record(case, keras, Path(folder, case.__name__))
        with zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.write(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
