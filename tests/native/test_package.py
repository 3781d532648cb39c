"""A native export, as a Python package."""

import copy
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.runtime.cpu.processor import architecture, instruction_sets
from tests.cli.conftest import kernlet  # noqa: F401
from tests.native.exports import RECORDED, imported
from tests.tiny_models import DIGITS, tiny

ALONE = """
import sys, numpy as np
before = set(sys.modules)
import digits
recorded = np.load(sys.argv[1])
for count in 1, 50, 7:
    result = digits.load().predict(recorded["pixels"][:count])
    assert np.allclose(result, recorded["outputs"][:count], 2e-4, 0)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""


def exported(tmp_path, model, shapes=None):
    kl.export(model if callable(model) else kl.load(tiny(model)), tmp_path / "made", shapes, target="native")
    return imported(tmp_path / "made")


@pytest.mark.parametrize("name", instruction_sets())
def test_the_example_needs_only_numpy(digits, name, monkeypatch):
    monkeypatch.setenv("KERNLET_CPU", name)
    command = [sys.executable, "-c", ALONE, DIGITS / "held_out.npz"]
    loaded = subprocess.check_output(command, cwd=digits.parent, text=True).split()
    assert [name for name in loaded if not name.startswith("_")] == ["digits"]


def test_it_has_the_checks_and_the_threads_of_a_model(digits):
    pixels, expected = RECORDED["pixels"], RECORDED["outputs"]
    with imported(digits) as package:
        model, original = package.load(threads=2), kl.load(DIGITS / "digits.keras")
        assert repr((model.inputs, model.outputs)) == repr((original.inputs, original.outputs))
        with pytest.raises(package.InputError, match=r"needs shape \(batch, 8, 8, 1\).*try x\[None\]"):
            model.predict(pixels[0])
        with pytest.raises(package.InputError, match="threads must be a whole number"):
            package.load(threads=0)
        assert model.predict(pixels[:0]).shape == (0, 10)
        assert_allclose(model.predict({"image": pixels.astype(np.float64)}, batch_size=16), expected, 2e-4)
        with ThreadPoolExecutor(4) as callers:
            counts = list(range(1, 51)) * 3
            for count, result in zip(
                counts, callers.map(lambda n: model.predict(pixels[:n]), counts), strict=True
            ):
                assert_allclose(result, expected[:count], 2e-4)


def test_a_loaded_model_needs_its_files_no_more(tmp_path):
    weights = kl.asarray(np.random.default_rng(0).random((300, 1000), np.float32))
    with exported(tmp_path, lambda x: x @ weights + weights[0], [(None, 300)]) as package:
        model = package.load()
        for name in "weights.bin", "code.bin":
            (tmp_path / "made" / name).write_bytes(b"the next release")
        for count in 1, 40:
            expected = np.asarray(weights).sum(0) + np.asarray(weights)[0]
            assert_allclose(model.predict(np.ones((count, 300))), [expected] * count, 1e-5)


def test_free_sides_stay_free(tmp_path):
    with exported(tmp_path, "halve_any_size") as package:
        model = package.load()
        for batch, height, width in (1, 2, 2), (3, 7, 30), (1, 301, 64):
            x = np.random.default_rng(0).random((batch, height, width, 3), np.float32)
            blocks = x[:, : height // 2 * 2, : width // 2 * 2].reshape(
                batch, height // 2, 2, width // 2, 2, 3
            )
            assert_allclose(model.predict(x), blocks.mean((2, 4)), 1e-6)
        with pytest.raises(package.InputError, match=r"no code for float32 \(1, 1, 5, 3\)"):
            model.predict(np.ones((1, 1, 5, 3)))


def test_several_inputs_and_outputs(tmp_path):
    with exported(tmp_path, "pair") as package:
        result = package.load().predict({"left": [[1, 2, 3]], "right": [[4, 5, 6]]})
    assert (result["total"].tolist(), result[1].tolist()) == ([[5, 7, 9]], [[4, 10, 18]])


def test_state(tmp_path):
    with exported(tmp_path, "running_total") as package:
        model = package.load()
        assert [model.predict(np.ones((2, steps, 1)))[0, 0] for steps in (3, 1, 40)] == [3, 4, 44]
        model.reset_state()
        assert model.predict(np.ones((2, 2, 1)))[0, 0] == 2


def test_copies_and_pickles_have_their_own_state(tmp_path):
    with exported(tmp_path, "running_total") as package:
        (model := package.load()).predict(ones := np.ones((2, 1, 1)))
        twins, pickled = [copy.copy(model), copy.deepcopy(model)], pickle.dumps(model)
        assert [each.predict(ones)[0, 0] for each in (*twins, *twins, model)] == [2, 2, 3, 3, 2]
        program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict([[[1]], [[1]]])[0, 0])"
        assert (
            float(subprocess.check_output([sys.executable, "-c", program], input=pickled, cwd=tmp_path)) == 2
        )
        exported(tmp_path, "pair")
        with pytest.raises(package.ModelFormatError, match="is another export by now"):
            pickle.loads(pickled)


def test_the_same_weights_in_another_order_are_another_export(tmp_path):
    rows, x = np.arange(64, dtype=np.float32).reshape(8, 8), np.eye(8)
    with exported(tmp_path, lambda x: x @ rows, [(8, 8)]) as package:
        old, content = package.load(), (tmp_path / "made" / "weights.bin").read_bytes()
        exported(tmp_path, lambda x: x @ rows[::-1], [(8, 8)])
        assert_array_equal([old.predict(x), package.load().predict(x)], [rows, rows[::-1]])
        (tmp_path / "made" / "weights.bin").write_bytes(content)
        with pytest.raises(package.ModelFormatError, match="missing or damaged"):
            package.load()


def test_first_axes_that_are_no_batch(tmp_path):
    with exported(tmp_path, lambda x, y: kl.sum(x @ y.T, axis=0), [(None, 2), (None, 2)]) as package:
        model = package.load()
        for rows, columns in (3, 3), (4, 9), (1, 5), (5, 1), (1, 1), (5000, 3):
            assert_array_equal(
                model.predict([np.ones((rows, 2)), np.ones((columns, 2))]), [2 * rows] * columns
            )
    with pytest.raises(kl.InputError, match="needs the numbers of its free extents"):
        exported(tmp_path, lambda x: x * len(x), [(None, 2)])


def test_one_side_may_stay_free(tmp_path):
    with exported(tmp_path, "halve_any_size", (1, None, 4, None)) as package:
        assert (model := package.load()).inputs[0].shape == (1, None, 4, 3)
        assert model.predict(np.ones((1, 10, 4, 3))).shape == (1, 5, 2, 3)
    with exported(tmp_path, lambda x: kl.sum(x, axis=1), [(2, None)]) as package:
        assert package.load().predict(np.ones((2, 77))).tolist() == [77, 77]


def test_a_bad_index(tmp_path):
    with exported(tmp_path, "squares") as package:
        assert package.load().predict([[2, 4]]).ravel().tolist() == [4, 16]
        with pytest.raises(package.InputError, match="an index is out of range"):
            package.load().predict([[2, 5]])


def test_a_function_that_needs_the_number_of_its_samples_runs_them_in_turn(tmp_path):
    model = kl.load(tiny("lambda_then_double"), custom={"mine": lambda x: x + 0 * len(x)})
    with exported(tmp_path, model) as package:
        assert_array_equal(
            package.load().predict(np.arange(15).reshape(5, 3)), np.arange(0, 30, 2).reshape(5, 3)
        )


def test_a_function_at_one_shape(tmp_path):
    with exported(tmp_path, lambda x: kl.sum(x, axis=0), [(2, 3)]) as package:
        assert package.load().predict([[1, 2, 3], [1, 1, 1]]).tolist() == [2, 3, 4]


def test_what_it_cannot_hold_is_refused(tmp_path):
    with pytest.raises(kl.UnsupportedError, match=r"a native export cannot hold these steps.*\n.*float64"):
        exported(tmp_path, "long_numbers")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["weights.bin", "code.bin", "kernlet-native.json"])
def test_a_damaged_file_is_named(digits, tmp_path, name):
    folder = shutil.copytree(digits, tmp_path / "renamed")
    content = (folder / name).read_bytes()
    with imported(folder) as package:
        for damaged in content[:-1], content[:-1] + bytes([content[-1] ^ 1]), None:
            (folder / name).unlink() if damaged is None else (folder / name).write_bytes(damaged)
            with pytest.raises(package.ModelFormatError, match=f"{name} is missing or damaged"):
                package.load()


def test_code_for_another_platform_does_not_run(tmp_path):
    other = "linux-aarch64" if architecture() == "x86_64" else "linux-x86_64"
    kl.export(kl.load(tiny("pair")), tmp_path / "made", target="native", platform=other)
    assert json.loads((tmp_path / "made" / "kernlet-native.json").read_bytes())["format"] == 1
    with imported(tmp_path / "made") as package, pytest.raises(package.KernletError, match=f"is for {other}"):
        package.load()


@pytest.mark.parametrize("part", ["", "weights.bin", "digits.o", "kernlet-native.json", "__init__.py"])
def test_load_refuses_it(digits, part):
    with pytest.raises(kl.ModelFormatError, match="is a native export, which is code"):
        kl.load(digits / part)


def test_the_command_loses_nothing(kernlet, tmp_path):  # noqa: F811
    def export(folder, *more, status=0):
        return kernlet("export", tiny("pair"), folder, "--target", "native", *more, status=status)

    assert "kB of weights" in export("made").out
    (notes := tmp_path / "made" / "notes.txt").write_text("mine")
    export("made")
    assert notes.read_text() == "mine"
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "__init__.py").touch()
    assert "has other files in it" in export("theirs", status=1).err
    assert "imported by its name" in export("my-model", status=1).err
    assert "would hide Python's" in export("json", status=1).err
    assert "no demo page" in export("made", "--serve", status=1).err
    assert "Choose from: linux-x86_64" in export("made", "--platform", "amiga", status=1).err
