"""The `wasm` backend's own limits, and what `export` writes or refuses."""

import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernlet as kl
from kernlet.exporters.networks import function_network
from kernlet.exporters.web.bundle import bundle_files
from kernlet.exporters.web.tracing import trace_for_export
from kernlet.pictures.labels import read_labels
from kernlet.pictures.recipe import PictureOptions
from tests.tiny_models import DIGITS, tiny


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def manifest(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def test_more_than_the_address_space_is_a_clear_error():
    x = kl.ones((2**15, 1), device="wasm")
    with pytest.raises(kl.UnsupportedError, match=r"needs 4\.0 GiB.*address only 4 GiB"):
        x * x.mT


def test_only_multiply_adds_are_relaxed(capsys, monkeypatch):
    """What a relaxed minimum does with NaN differs from one processor to the next."""
    monkeypatch.setenv("KERNLET_DEBUG", "5")
    function = kl.jit(
        lambda x, y: [kl.nn.relu6(x @ y), kl.where(x < y, x, y), kl.nn.softmax(x), kl.astype(x, kl.int32)]
    )
    function(*[kl.ones((9, 9), device="wasm")] * 2)
    assert set(re.findall(r"\.relaxed_(\w+)", capsys.readouterr().err)) - {"nmadd", "laneselect"} == {"madd"}


def test_without_wasmtime_the_backend_says_what_to_install_and_export_works(tmp_path):
    program = """import sys; sys.modules["wasmtime"] = None
import kernlet as kl
kl.export(kl.exp, sys.argv[1], [(2,)])
kl.set_backend("wasm")"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "BackendUnavailableError: backend 'wasm' cannot start" in result.stderr
    assert "[wasm]" in result.stderr
    assert manifest(tmp_path)["version"] == 1


def test_threads_share_a_model_and_its_profile_leaves_it_whole():
    model = kl.load(tiny("double_in_fours"), backend="wasm")
    assert [step.on_host for step in model.profile([[1, 1, 1]]).steps] == [False]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda number: model.predict([[number] * 3]).sum(), range(200))
    assert list(results) == [6 * number for number in range(200)]


def test_host_steps_are_named_and_nothing_is_written(tmp_path):
    model = kl.load(
        tiny("lambda_then_double"), custom={"mine": lambda x: kl.sort(kl.tile(x, (1, 400)))[:, :3]}
    )
    with pytest.raises(
        kl.UnsupportedError, match=r"sort, at 'mine'\nCut the model before them with outputs="
    ):
        kl.export(model, tmp_path / "site")
    with pytest.raises(kl.UnsupportedError, match="exp in float64"):
        kl.export(lambda x: kl.exp(kl.astype(x, kl.float64)), tmp_path / "site", [(2,)])
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (None, r"shapes=\{'image': \(1, 224, 224, 3\)\}"),
        ({"picture": (1, 4, 4, 3)}, r"for the inputs \['image'\]"),
        ((1, 4, 4, 2), "needs shape"),
        ([(1, None, 4, 3)], "a bundle is compiled for one size"),
        ([(1, 0, 4, 3)], "whole numbers from 1 up"),
    ],
)
def test_shapes_that_are_missing_or_wrong(tmp_path, shapes, message):
    with pytest.raises(kl.InputError, match=message):
        kl.export(kl.load(tiny("halve_any_size")), tmp_path, shapes)


def test_a_batch_of_independent_samples_stays_free(tmp_path):
    def function(x):
        pooled = kl.nn.max_pool2d(
            kl.nn.conv2d(kl.nn.resize(x, 4), np.ones((2, 2, 3, 3), "float32"), padding=1), 2
        )
        return kl.nn.softmax(pooled @ pooled.mT)

    kl.export(kl.jit(function), tmp_path, (None, 2, 2, 3))
    assert manifest(tmp_path)["inputs"] == [{"name": "x", "shape": [None, 2, 2, 3], "dtype": "float32"}]


@pytest.mark.parametrize(
    "function",
    [
        kl.sum,
        lambda x: x / kl.maximum(kl.max(x), 5.0),
        lambda x: kl.maximum(x, x[::-1] - 9),
        lambda x: x / len(x),
    ],
)
def test_a_batch_whose_samples_may_mix_is_fixed(tmp_path, function):
    with pytest.warns(UserWarning, match="batch is fixed at 1"):
        kl.export(function, tmp_path, [(None, 3)])
    assert manifest(tmp_path)["inputs"][0]["shape"] == [1, 3]


def test_narrow_tables_and_tiny_weights_stay_exact(tmp_path):
    table, weights = np.arange(1000, dtype="float32")[:, None], np.full((1, 4), 1e-8, "float32")
    kl.export(lambda ids: kl.nn.gather(table, ids) @ weights, tmp_path, [np.int32([1, 2])], "uint8")
    assert {array["encoding"] for array in manifest(tmp_path)["weights"]["arrays"]} == {"float32"}


@pytest.mark.parametrize(("text", "expected"), [("a\n\nc", ["a", "", "c"]), ("a\n\nb\n\nc", ["a", "b", "c"])])
def test_the_page_gets_a_label_for_each_class(tmp_path, text, expected):
    (tmp_path / "labels.txt").write_text(text)
    traced = trace_for_export(function_network(kl.exp, [(None, 3)]), None)
    files = bundle_files(traced, "float32", read_labels(tmp_path / "labels.txt"), PictureOptions())
    assert json.loads(files["manifest.json"])["demo"]["labels"] == expected


def test_the_page_gets_the_scaling_that_is_proven_or_named_and_no_other(tmp_path, digits):
    def picture(**options):
        kl.export(kl.load(tiny("mean_colour")), tmp_path, **options)
        return manifest(tmp_path)["demo"]["picture"]

    assert manifest(digits)["demo"]["picture"]["scaling"] == "0..255"
    assert {"scaling": None, "scalings": {}, "interpolation": "bilinear"}.items() <= picture().items()
    named = picture(scale="-1..1", resize="pad", interpolation="area")
    assert (named["scaling"], named["resize"], named["interpolation"]) == ("-1..1", "pad", "area")
    with pytest.raises(kl.InputError, match="does not take just one picture"):
        kl.export(kl.exp, tmp_path, [(2,)], scale="0..1")


def test_labels_that_suit_two_outputs_name_neither(tmp_path):
    for width, expected in (2, []), (1, ["a", "b"]):
        kl.export(lambda x, width=width: (x, -x[:, :width]), tmp_path, [(1, 2)], labels=["a", "b"])
        assert json.loads((tmp_path / "manifest.json").read_text())["demo"]["labels"] == expected


def test_the_command_takes_shapes_and_labels_and_serves(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    model = shutil.copy(tiny("halve_any_size"), tmp_path)
    shutil.copy(DIGITS / "labels.txt", tmp_path)
    command = [
        sys.executable,
        "-m",
        "kernlet",
        "export",
        model,
        tmp_path / "site",
        "--shape",
        "image=?,4,6,3",
        "--serve",
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert "kB of code" in server.stdout.readline()
            assert " to 6x4, bilinear. Scaling: " in server.stdout.readline()
            url = server.stdout.readline().split()[2]
            assert url.startswith("http://127.0.0.1:")
            with opener.open(url + "kernlet.mjs") as response:
                assert response.headers["Content-Type"] == "text/javascript"
                assert response.headers["Cross-Origin-Embedder-Policy"] == "require-corp"
            with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
                opener.open(urllib.request.Request(url, headers={"Host": "elsewhere.example"}))
            refusal.value.close()
        finally:
            server.terminate()
    written = manifest(tmp_path / "site")
    assert (written["outputs"][0]["shape"], written["demo"]["labels"][7]) == ([None, 2, 3, 3], "seven")
