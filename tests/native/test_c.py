"""A native export's object file, in C and C++ programs."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from tests.native.exports import RECORDED, imported
from tests.tiny_models import tiny

pytestmark = pytest.mark.c

C, CPP = ["cc", "-std=c99"], ["c++", "-std=c++11", "-x", "c++"]


def program(folder, tmp_path, compiler=C):
    """A function from an input to the elements of the output, or to the message of an error."""
    name, built = folder.name, tmp_path / "program"
    settings = ["-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread", "-fsanitize=address,undefined"]
    settings += [f'-DHEADER="{name}.h"', f"-DLOAD={name}_load", f"-I{folder}", "-o", built]
    sources = [Path(__file__).with_name("main.c"), "-x", "none", folder / f"{name}.o"]
    subprocess.run([*compiler, *settings, *sources], check=True)

    def run(x, threads=1, weights=folder / "weights.bin"):
        ended = subprocess.run(
            [built, weights, *map(str, (threads, *x.shape))], input=x.tobytes(), capture_output=True
        )
        return (
            ended.stderr.decode()
            if ended.returncode or ended.stderr
            else np.frombuffer(ended.stdout, np.float32)
        )

    return run


@pytest.mark.parametrize("compiler", [C, CPP], ids=["c", "c++"])
def test_the_example_gives_what_keras_and_the_package_give(digits, tmp_path, compiler):
    run = program(digits, tmp_path, compiler)
    with imported(digits) as package:
        for count, threads in (1, 1), (50, 1), (50, 3), (7, 2):
            x = RECORDED["pixels"][:count].astype(np.float32)
            assert_allclose(result := run(x, threads), RECORDED["outputs"][:count].ravel(), 2e-4)
            assert_array_equal(result, package.load().predict(x).ravel())
    assert "no code for inputs of these shapes" in run(x[:, :7])
    assert "no code for inputs of these shapes" in run(x[0])
    for wrong in digits / "code.bin", digits / "missing":
        assert "weights file is missing, damaged" in run(x, weights=wrong)


def test_free_sides(tmp_path):
    kl.export(kl.load(tiny("halve_any_size")), tmp_path / "halve", target="native")
    run = program(tmp_path / "halve", tmp_path)
    for shape in (1, 1, 2, 3, 2, 3), (3, 150, 2, 41, 2, 3):
        blocks = np.random.default_rng(0).random(shape, np.float32)
        x = blocks.reshape(shape[0], 2 * shape[1], 2 * shape[3], 3)
        assert_allclose(run(x, threads=2), blocks.mean((2, 4)).ravel(), 1e-6)


def test_a_bad_index(tmp_path):
    kl.export(kl.load(tiny("squares")), tmp_path / "squares", target="native")
    run = program(tmp_path / "squares", tmp_path)
    assert run(np.int32([[2, 4]])).tolist() == [4, 16]
    assert "an index is out of range" in run(np.int32([[2, 5]]))
