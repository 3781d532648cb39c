"""The benchmark models as SavedModels: their speed beside .keras files, and a start beside TensorFlow's."""

import argparse
import os
import random
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import kernlet
from benchmarks.__main__ import model_among, positive_integer
from benchmarks.cases import MODELS, TOLERANCE, Array, Case, relative_error
from benchmarks.engines import Predict
from benchmarks.fresh import interleave, load_kernlet, median_and_ratio, run_fresh
from benchmarks.processes import SPAWN, TURN_SECONDS, prepare
from benchmarks.report import machine, table

FORMS = {"exported": "Keras 3's export", "tf_keras": "tf-keras's save"}


def _save(case: Case) -> None:
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="-1")
    import keras
    import tf_keras

    from benchmarks import models

    model = keras.saving.load_model(case.keras_file)
    model.export(case.converted_file("exported"), verbose=False)
    with mock.patch.multiple(models, keras=tf_keras, layers=tf_keras.layers):
        twin = models.RECIPES[case.model].create()
    twin.set_weights(model.get_weights())
    twin.save(case.converted_file("tf_keras"), save_format="tf")


def prepare_saved(case: Case) -> None:
    prepare(case, [])
    if not all((case.converted_file(form) / "saved_model.pb").exists() for form in FORMS):
        (builder := SPAWN.Process(target=_save, args=(case,))).start()
        builder.join()


def turn(predict: Predict, x: Array) -> float:
    """The median call, after one that refills the caches."""
    moments = [time.perf_counter()]
    while len(moments) < 4 or moments[-1] - moments[0] < TURN_SECONDS:
        predict(x)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments[1:])))


def race(case: Case, threads: int, rounds: int) -> list[str]:
    ((x, expected),) = case.calls()
    paths = {"keras": case.keras_file, **{form: case.converted_file(form) for form in FORMS}}
    models = {form: kernlet.load(path, backend="cpu", threads=threads) for form, path in paths.items()}
    for form, model in models.items():
        if (error := relative_error(model.predict(x), expected)) > TOLERANCE:
            raise SystemExit(f"{case.name} as {form} is off by {error:.1e}")
    seconds: dict[str, list[float]] = {form: [] for form in models}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for form in shuffler.sample(list(models), len(models)):
            seconds[form].append(1e3 * turn(models[form].predict, x))
    ratios = [median_and_ratio(seconds[form], seconds["keras"])[1] for form in FORMS]
    return [case.name, str(threads), median_and_ratio(seconds["keras"], None)[0], *ratios]


def load_tensorflow(path: Path, x: Array, threads: int) -> Predict:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    import tensorflow as tf

    model = tf.saved_model.load(path)
    return lambda x: tf.nest.flatten(model.signatures["serving_default"](tf.constant(x)))[0]


def start(case: Case, form: str, rounds: int) -> list[str]:
    run = partial(run_fresh, model=case.converted_file(form), calls=case.calls(), threads=os.cpu_count())
    contenders = {"tensorflow": partial(run, load_tensorflow), "kernlet": partial(run, load_kernlet)}
    interleave(contenders, 1)  # Fills Python's cache of bytecode and the system's of files.
    theirs, ours = ([run.first_answer for run in runs] for runs in interleave(contenders, rounds).values())
    return [FORMS[form], median_and_ratio(ours, None)[0], *median_and_ratio(theirs, ours)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.saved_models", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=model_among(MODELS), metavar="MODEL", help=", ".join(MODELS)
    )
    parser.add_argument("--threads", nargs="*", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive_integer, default=24, help="default: %(default)s")
    parser.add_argument("--starts", type=int, default=3, help="of MobileNetV2; default: %(default)s")
    arguments = parser.parse_args()

    rows = []
    for case in arguments.models or map(Case, MODELS):
        prepare_saved(case)
        rows += [race(case, threads, arguments.rounds) for threads in arguments.threads]
    print(table(["Model", "Threads", ".keras, ms", *FORMS.values()], rows))
    print("\nA ratio is the SavedModel's time over that of the .keras file, so lower is better.\n")
    if arguments.starts:
        prepare_saved(case := Case("mobilenet_v2"))
        rows = [start(case, form, arguments.starts) for form in FORMS]
        print(table(["MobileNetV2, empty cache", "Kernlet, s", "TensorFlow, s", "Ratio"], rows), end="\n\n")
    print(machine())


if __name__ == "__main__":
    main()
