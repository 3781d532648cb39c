"""What the manual says, where running its samples does not show it."""

import copy
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.keras.registry import LAYERS
from kernlet.formats.tensorflow.registry import OPS
from tests.keras.files import assert_predicts, recorded
from tests.manual.pages import BLOCKS, ROOT
from tests.tfjs.writing import node, placeholder, write_model
from tests.tiny_models import DIGITS, tiny


def define(heading):
    (block,) = (block for block in BLOCKS if (block.page, block.heading) == ("docs/contributing.md", heading))
    exec(block.code, {})


def test_ci_runs_the_two_commands_of_the_readme():
    commands = [block.code.strip() for block in BLOCKS if block.is_listed_as("README.md", "python3 -m venv")]
    script = (ROOT / ".ci" / "run").read_text("utf-8")
    assert [command in script for command in commands] == [True, True]


def test_the_layer_to_add_matches_keras(monkeypatch):
    saved = recorded("3", "reshaping.keras")
    kl.load(saved)  # which registers the built-in layers
    monkeypatch.delitem(LAYERS, "RepeatVector")
    with pytest.raises(kl.UnsupportedError, match="RepeatVector"):
        kl.load(saved)
    define("Add a Keras layer")
    assert_predicts(kl.load(saved, backend="reference"), "3", "reshaping")


def test_the_graph_op_to_add_runs_in_a_model(monkeypatch, tmp_path):
    nodes = [placeholder("x", [2]), node("y", "LeakyRelu", ["x"], alpha={"f": 0.25})]
    path = write_model(tmp_path, {"node": nodes}, {})
    kl.load(path)  # which registers the built-in ops
    monkeypatch.delitem(OPS, "LeakyRelu")
    with pytest.raises(kl.UnsupportedError, match="LeakyRelu"):
        kl.load(path)
    define("Add a TensorFlow op")
    assert kl.load(path).predict([-8, 3]).tolist() == [-2, 3]


def test_a_copy_goes_on_from_the_state_by_itself():
    model, ones = kl.load(tiny("running_total")), np.ones((2, 1, 1))
    model.predict(ones)
    twin = copy.copy(model)
    assert [each.predict(ones)[0, 0] for each in (twin, twin, model, twin)] == [2, 3, 2, 4]


def test_a_cache_that_bench_filled_serves_elsewhere_and_on_more_cores(tmp_path):
    def entries_after(cache, threads, *arguments):
        environment = os.environ | {"KERNLET_CACHE": str(cache), "OMP_NUM_THREADS": threads}
        subprocess.run([sys.executable, "-m", "kernlet", *arguments], env=environment, check=True)
        return {path.name: path.stat().st_ino for path in cache.glob("*/*")}  # a rebuilt entry is a new file

    built, image, model = tmp_path / "built", tmp_path / "image", DIGITS / "digits.keras"
    entries = entries_after(built, "1", "bench", model, "--seconds", "0")
    shutil.move(built, image)
    assert entries
    assert entries_after(image, "2", "run", model, DIGITS / "digit.png") == entries
