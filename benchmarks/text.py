"""Short texts through TextVectorization and a small classifier, from a list of `str` to an array of scores.

Keras's time is that of its fastest route in each round. Both engines have made one call before any is timed.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import kernlet
from benchmarks.__main__ import positive_integer
from benchmarks.cases import Array, relative_error
from benchmarks.fresh import median_and_ratio
from benchmarks.report import machine, table

WORDS, TOKENS, LENGTH = 30_000, 10_000, 32
TOLERANCE = 1e-4
KERAS_BATCHES = (1024, 8192)
MODES = {"int": {"output_sequence_length": LENGTH}, "tf_idf": {"ngrams": 2}}


def made_up_texts(count: int) -> list[str]:
    """5 to 25 words each, as frequent as Zipf's law has them, with capitals, accents and punctuation."""
    generator = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyzéüAT")
    words = [
        "".join(generator.choice(letters, generator.integers(2, 10))) + "," * (rank % 9 == 8)
        for rank in range(WORDS)
    ]
    shares = 1 / np.arange(1, WORDS + 1)
    chosen = generator.choice(WORDS, (count, 25), p=shares / shares.sum()).tolist()
    lengths = generator.integers(5, 26, count)
    return [
        " ".join(words[rank] for rank in row[:length]) + "."
        for row, length in zip(chosen, lengths, strict=True)
    ]


def classifier(keras: Any, mode: str, texts: list[str]) -> Any:
    layers = keras.layers
    vectorizer = layers.TextVectorization(TOKENS, output_mode=mode, **MODES[mode])
    vectorizer.adapt(texts[:10_000])
    pooled = [layers.Embedding(TOKENS, 32), layers.GlobalAveragePooling1D()] if mode == "int" else []
    head = [layers.Dense(32, activation="relu"), layers.Dense(4, activation="softmax")]
    return keras.Sequential([keras.Input((1,), dtype="string"), vectorizer, *pooled, *head])


def race(mode: str, texts: list[str], rounds: int) -> list[str]:
    import keras
    import tensorflow as tf

    model = classifier(keras, mode, texts)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.keras"))
        own = kernlet.load(path)
    compiled = tf.function(model, input_signature=[tf.TensorSpec((None, 1), tf.string)])

    def by_predict(size: int) -> Callable[[], Array]:
        return lambda: model.predict(tf.constant(texts)[:, None], batch_size=size, verbose=0)

    def by_function(size: int) -> Callable[[], Array]:
        starts = range(0, len(texts), size)
        return lambda: np.concatenate(
            [compiled(tf.constant(texts[at : at + size])[:, None]) for at in starts]
        )

    routes = {
        f"{route.__name__} {size}": route(size)
        for route in (by_predict, by_function)
        for size in KERAS_BATCHES
    }
    contenders = {"kernlet": lambda: own.predict(texts), **routes}
    got, *expected = (run() for run in contenders.values())
    if (error := relative_error(got, expected[0])) > TOLERANCE:
        raise SystemExit(f"in {mode} mode, Kernlet's answer differs from Keras's by {error:.1e}.")

    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            contenders[name]()
            seconds[name].append(time.perf_counter() - start)
    best = np.min([seconds[name] for name in routes], axis=0).tolist()
    return [
        mode,
        median_and_ratio(best, None)[0],
        *median_and_ratio(seconds["kernlet"], best),
        f"{error:.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text", description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES), help="default: both")
    parser.add_argument("--texts", type=positive_integer, default=100_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="-1")

    texts = made_up_texts(arguments.texts)
    rows = [race(mode, texts, arguments.rounds) for mode in arguments.modes]
    legend = (
        f"{len(texts):,} texts, on all cores; the median of {arguments.rounds} rounds. "
        "The ratio is Kernlet's time over Keras's, so lower is better."
    )
    print(
        table(["Mode", "Keras, s", "Kernlet, s", "Ratio", "Difference"], rows), legend, machine(), sep="\n\n"
    )


if __name__ == "__main__":
    main()
