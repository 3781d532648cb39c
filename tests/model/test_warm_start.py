"""A model that the cache has met starts from there, and never gives another model's answers."""

import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.model import loading
from kernlet.support import mapped, observations
from kernlet.support.cache import MIB, cache_size
from tests.formats.samples import SAMPLES
from tests.formats.writing import hdf5, layer, tfjs_files, write
from tests.full_disk import room_for
from tests.tiny_models import DIGITS, tiny

RECORDED = dict(np.load(DIGITS / "held_out.npz"))
X = np.float32([[1, 2, 3], [4, 5, 6]])
PROGRAM = """
import sys, numpy as np, kernlet as kl
recorded = np.load(f"{sys.argv[1]}/held_out.npz")
model = kl.load(f"{sys.argv[1]}/digits.keras")
for count in map(int, sys.argv[2:]):
    result = model.predict(recorded["pixels"][:count])
    assert np.allclose(result, recorded["outputs"][:count], 2e-4, 0) and model.outputs[0].shape == (None, 10)
print(*{".".join(name.split(".")[: 1 + name.startswith("kernlet")]) for name in sys.modules})
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """The part of a new cache that has the models."""
    folder = tmp_path.with_name(f"{tmp_path.name}-cache")
    monkeypatch.setenv("KERNLET_CACHE", str(folder))
    return folder / "models"


def start(*counts, **options):
    command = [sys.executable, "-c", PROGRAM, DIGITS, *map(str, counts)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def imports(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return set(output.split())


@contextmanager
def only_from_the_cache():
    with (
        mock.patch.object(loading, "_read", side_effect=AssertionError("the file was parsed")),
        mock.patch("kernlet.model.compiling.compile_network", side_effect=AssertionError("it was compiled")),
    ):
        yield


def dense(weights):
    """A model that multiplies by these: its architecture, and its weights by layer."""
    settings = layer("Dense", "dense", units=weights.shape[1], use_bias=False, activation="linear")
    config = {
        "class_name": "Sequential",
        "config": {"name": "one", "layers": [settings]},
        "keras_version": "2.2.4",
        "backend": "tensorflow",
    }
    settings["config"]["batch_input_shape"] = [None, len(weights)]
    return config, {"dense": {"dense/kernel": weights.astype(np.float32)}}


def scaling(factor, width=3):
    config, groups = dense(factor * np.eye(width))
    return hdf5(groups, config, keras_version="2.2.4", backend="tensorflow")


def factor_of(source, **options):
    return float(kl.load(source, **options).predict(X)[0, 0])


def replace_unnoticed(path, content):
    before = path.stat()
    assert len(content) == before.st_size and content != path.read_bytes()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_processes_that_start_together_leave_a_cache_that_needs_no_compiler(models):
    assert "llvmlite" in set().union(*map(imports, [start(9) for _ in range(3)]))
    assert not list(models.glob("*.*"))
    imports(start(1, 9))
    loaded = imports(start(50, 1, 2, 17))
    assert not loaded & {"llvmlite", "h5py", "PIL", "requests", "cloudpickle"}
    assert {name for name in loaded if name.startswith("kernlet.")} == {
        f"kernlet.{name}" for name in ("model", "runtime", "support")
    }


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("is_folder", [False, True])
def test_every_format_is_remembered_wherever_it_lies(tmp_path, name, is_folder):
    def source(parent):
        (folder := tmp_path / parent / "model").mkdir(parents=True)
        return folder if is_folder and write(folder, SAMPLES[name]) else write(folder, SAMPLES[name])

    model = kl.load(source("first"))
    x = {spec.name: np.ones([extent or 2 for extent in spec.shape]) for spec in model.inputs}
    expected, moved = model.predict(x), source("second")
    with only_from_the_cache():
        for got, want in zip(kl.load(moved).predict(x), expected, strict=True):
            assert_array_equal(got, want)


def test_a_large_model_is_written_after_its_answer_and_before_the_exit(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(scaling(2, width=1100))
    program = """
import sys, threading, numpy as np, kernlet as kl
from kernlet.model import opening
def write_at_exit(*arguments, write=opening.write_mapped):
    threading.main_thread().join()
    return write(*arguments)
opening.write_mapped = write_at_exit
assert kl.load(sys.argv[1]).predict(np.ones((1, 1100)))[0, 0] == 2
"""
    subprocess.run([sys.executable, "-c", program, path], check=True, timeout=120)
    with only_from_the_cache():
        assert kl.load(path).predict(np.ones((1, 1100)))[0, 0] == 2


def test_bytes_are_remembered_by_their_content():
    assert [factor_of(scaling(factor)) for factor in (2, 3)] == [2, 3]
    with only_from_the_cache():
        assert [factor_of(scaling(factor)) for factor in (2, 3)] == [2, 3]


def test_a_file_of_the_same_size_and_time(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(scaling(2))
    assert factor_of(path) == 2
    replace_unnoticed(path, scaling(3))
    assert factor_of(path) == 3


@pytest.mark.parametrize("source", [".", "../model", "inner/.."])
def test_a_relative_path_from_another_folder(tmp_path, monkeypatch, source):
    for factor in 2, 3:
        (folder := tmp_path / (str(factor) if source == "." else f"{factor}/model")).mkdir(parents=True)
        (folder / "inner").mkdir()
        (folder / "model.h5").write_bytes(scaling(factor))
        monkeypatch.chdir(folder)
        assert factor_of(source) == factor


def test_a_link_out_of_the_folder_is_refused_although_its_twin_is_known(tmp_path):
    config, groups = dense(2 * np.eye(3))
    files = tfjs_files(config, groups["dense"], shard_size=1000)
    for name in "ab":
        (tmp_path / name).mkdir()
        write(tmp_path / name, files)
    assert factor_of(tmp_path / "a" / "model.json") == 2
    (shard,) = files.keys() - {"model.json"}
    (tmp_path / "b" / shard).unlink()
    (tmp_path / "b" / shard).symlink_to(tmp_path / "a" / shard)
    with pytest.raises(kl.ModelFormatError, match="outside its folder"):
        kl.load(tmp_path / "b" / "model.json")


@pytest.mark.linux
def test_loads_of_one_model_share_their_open_files():
    kl.load(source := scaling(2, width=600)).predict(np.ones((1, 600)))
    before, loaded = len(os.listdir("/proc/self/fd")), [kl.load(source) for _ in range(20)]  # noqa: PTH208
    assert len(os.listdir("/proc/self/fd")) - before < len(loaded) / 4  # noqa: PTH208


def test_a_pools_worker_has_written_a_large_model_when_it_answers():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(first_answer, [source := scaling(2, width=1100)]) == (2, [])
    with only_from_the_cache():
        assert first_answer(source)[0] == 2


def first_answer(source):
    with mock.patch("threading.Thread.start", autospec=True, side_effect=threading.Thread.start) as start:
        answer = kl.load(source).predict(np.ones((1, 1100)))[0, 0]
    return answer, [x for call in start.call_args_list if (x := call.args[0].name) == "kernlet-cache"]


def test_any_byte_of_a_file_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(observations, "READ_BYTES", 4)
    monkeypatch.setattr(observations, "PART_BYTES", 8)
    digests = set()
    for content in [
        *(bytes(size) for size in range(26)),
        *(bytes(x) + b"\1" + bytes(24 - x) for x in range(25)),
    ]:
        (tmp_path / "file").write_bytes(content)
        digests.add(observations.observe("content", tmp_path / "file"))
    assert len(digests) == 51


def test_a_changed_shard(tmp_path):
    old, new = (
        tfjs_files(config, groups["dense"], shard_size=16)
        for config, groups in (dense(x * np.eye(3)) for x in (2, 3))
    )
    path = write(tmp_path, old)
    assert factor_of(path) == factor_of(tmp_path) == 2
    for name in (name for name in new if new[name] != old[name]):
        replace_unnoticed(tmp_path / name, new[name])
    assert factor_of(path) == factor_of(tmp_path) == 3


def test_weights_that_are_named_or_found_beside_the_architecture(tmp_path):
    (path := tmp_path / "model.json").write_text(json.dumps(dense(np.eye(3))[0]))
    two, three = (hdf5(dense(factor * np.eye(3))[1], keras_version="2.2.4") for factor in (2, 3))
    (weights := tmp_path / "weights.h5").write_bytes(two)
    assert factor_of(path) == factor_of(path, weights=weights) == factor_of(weights) == 2
    replace_unnoticed(weights, three)
    assert factor_of(path) == factor_of(path, weights=weights) == factor_of(weights) == 3
    assert factor_of(path, weights=two) == 2

    (tmp_path / "results.csv").touch()
    with only_from_the_cache():
        assert factor_of(path) == 3
    (tmp_path / "other.h5").write_bytes(two)
    for source in path, tmp_path:
        with pytest.raises(kl.ModelFormatError, match="weights=FILE"):
            kl.load(source)


def test_a_file_that_changes_while_it_is_read_is_not_remembered(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(scaling(2))
    read = loading._read

    def racing(*arguments, **options):
        observations.observe("content", path)
        replace_unnoticed(path, scaling(3))
        return read(*arguments, **options)

    with mock.patch.object(loading, "_read", racing):
        assert factor_of(path) == 3
    replace_unnoticed(path, scaling(2))
    assert factor_of(path) == 2


def test_options_and_limits(monkeypatch):
    kl.load(tiny("pair")).predict([X, X])
    assert_array_equal(kl.load(tiny("pair"), outputs="product").predict([X, X]), X * X)
    assert_array_equal(kl.load(tiny("pair"), outputs=["total"]).predict([X, X])["total"], X + X)
    with pytest.raises(kl.InputError, match="trained_with must name"):
        kl.load(tiny("pair"), trained_with="caffe")
    monkeypatch.setenv("KERNLET_MAX_FILE_BYTES", "100")
    with pytest.raises(kl.UnsupportedError, match="more than 100 bytes"):
        kl.load(tiny("pair"))


def test_custom_code_and_what_it_reads(monkeypatch):
    def from_outside(x):
        return x * float(os.environ["FACTOR"])

    assert [
        factor_of(tiny("lambda_then_double"), custom={"mine": f}) for f in (kl.negative, kl.positive)
    ] == [-2, 2]
    for factor in 3, 4:
        monkeypatch.setenv("FACTOR", str(factor))
        assert factor_of(tiny("lambda_then_double"), custom={"mine": from_outside}) == 2 * factor


def test_a_registered_kernel_and_the_check_for_nan():
    assert factor_of(scaling(2)) == 2
    model = kl.load(scaling(2))
    model.predict(X)
    kl.register_kernel("matmul", "cpu", lambda x, y: np.asarray(x) * 7)
    try:
        assert model.predict(X)[0, 0] == factor_of(scaling(2)) == 7
    finally:
        kl.unregister_kernel("matmul", "cpu")
    kl.set_check_nans(True)
    try:
        with pytest.raises(kl.KernletError, match="NaN"):
            model.predict(X * np.inf)
    finally:
        kl.set_check_nans(False)
    with only_from_the_cache():
        assert model.predict(X)[0, 0] == 2


def test_another_kernlet(tmp_path):
    imports(start(1))
    copy = shutil.copytree(kl.__path__[0], tmp_path / "kernlet")
    assert "llvmlite" not in imports(start(1, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}))
    source = copy / "formats" / "options.py"
    replace_unnoticed(source, source.read_bytes().replace(b"caller", b"CALLER"))
    assert "h5py" in imports(start(1, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}))


@pytest.mark.parametrize("is_known", [False, True])
def test_weights_that_are_set_stay_out_of_the_cache(is_known):
    if is_known:
        factor_of(scaling(2))
    model = kl.load(scaling(2))
    if is_known:
        model.predict(X)
    model.set_weights({name: 5 * np.eye(3) for name in model.weights})
    assert model.predict(X)[0, 0] == model.predict(X[:1])[0, 0] == 5
    assert factor_of(scaling(2)) == kl.load(scaling(2)).predict(X[:1])[0, 0] == 2


def test_a_model_is_whole_after_its_file_and_the_cache_have_gone(tmp_path, models):
    (path := tmp_path / "model.h5").write_bytes(scaling(2, width=600))  # large enough to be mapped
    x = np.ones((1, 600), np.float32)
    kl.load(path).predict(x)
    model = kl.load(path)
    path.unlink()
    shutil.rmtree(models, ignore_errors=True)  # Windows keeps what is mapped
    assert_array_equal(model.predict(x.repeat(3, 0)), np.full((3, 600), 2))
    assert_array_equal(next(iter(model.weights.values())), 2 * np.eye(600))
    assert_array_equal(pickle.loads(pickle.dumps(model))(kl.asarray(x)), 2 * x)


@pytest.mark.linux
def test_packed_weights_are_mapped_for_sharing(models):
    x = np.ones((1, 600), np.float32)
    kl.load(scaling(2, width=600)).predict(x)
    (model := kl.load(scaling(2, width=600))).predict(x)
    (block,) = model._executables.get([x]).executable.weights.values()
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        spans = [line.split() for line in maps if str(models) in line]
    inside = [
        x[1] for x in spans if block.array.ctypes.data in range(*(int(end, 16) for end in x[0].split("-")))
    ]
    assert inside == ["r--s"]


def test_values_that_quick_code_cannot_take_compile_the_general_code():
    settings = layer(
        "Conv2D",
        "conv",
        filters=32,
        kernel_size=[3, 3],
        strides=[1, 1],
        activation="linear",
        padding="same",
        use_bias=False,
    )
    settings["config"]["batch_input_shape"] = [None, None, None, 32]
    weights = np.random.default_rng(0).random((3, 3, 32, 32), np.float32)
    config = {"class_name": "Sequential", "config": {"name": "one", "layers": [settings]}}
    source = hdf5({"conv": {"conv/kernel": weights}}, config, keras_version="2.2.4", backend="tensorflow")
    x = np.ones((1, 40, 44, 32), np.float32)
    assert any("winograd" in step.name for step in kl.load(source).profile(x).steps)
    x[0, 9, 9] = np.nan
    assert np.isnan(kl.load(source).predict(x[:, :30])).any(-1).sum() == 9


@pytest.mark.parametrize("damage", ["first", "middle", "last", "cut", "emptied", "lost", "swapped"])
def test_each_entry_may_be_damaged(models, damage):
    def check():
        model = kl.load(DIGITS / "digits.keras")
        assert_allclose(model.predict(RECORDED["pixels"][:5]), RECORDED["outputs"][:5], 2e-4)
        return model

    weights = check().weights
    paths = sorted(models.iterdir())
    assert len(paths) >= 6
    for path, other in zip(paths, [*paths[1:], paths[0]], strict=True):
        content = bytearray(path.read_bytes())
        if place := {"first": 1, "middle": len(content) // 2, "last": -1}.get(damage):
            content[place] ^= 64
        path.write_bytes(
            {"cut": content[:-1], "emptied": b"", "swapped": other.read_bytes()}.get(damage, content)
        )
        if damage == "lost":
            path.unlink()
        for name, array in check().weights.items():
            assert_array_equal(array, weights[name])
        with only_from_the_cache():
            check()


def test_a_damaged_copy_of_a_model_whose_file_has_changed_too(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(scaling(2))
    factor_of(path)
    model = kl.load(path)
    path.write_bytes(scaling(3))
    with (
        mock.patch.object(mapped.Mapped, "is_intact", return_value=False),
        pytest.raises(kl.ModelFormatError, match="Load it again"),
    ):
        model.summary()


@pytest.mark.linux
@pytest.mark.parametrize("room", [0, 300, 20_000])
def test_a_full_disk(models, room):
    source, x = scaling(2, width=100), np.ones((1, 100))
    with room_for(room):
        assert [kl.load(source).predict(x)[0, 0] for _ in range(2)] == [2, 2]
    assert not list(models.glob("*.*"))
    assert [kl.load(source).predict(x)[0, 0] for _ in range(2)] == [2, 2]


def test_a_model_that_is_larger_than_the_cache(monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE_MIB", "1")
    assert [kl.load(scaling(2, width=600)).predict(np.ones((1, 600)))[0, 0] for _ in range(2)] == [2, 2]
    assert cache_size() < MIB


def test_a_cache_that_cannot_be_written_is_still_read():
    assert factor_of(scaling(2)) == 2
    refusal = {"side_effect": PermissionError}  # permissions would not stop root
    with mock.patch("pathlib.Path.mkdir", **refusal), mock.patch("os.utime", **refusal):
        with only_from_the_cache():
            assert factor_of(scaling(2)) == 2
        assert factor_of(scaling(3)) == 3
