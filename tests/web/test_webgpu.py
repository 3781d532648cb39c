"""Exported bundles on WebGPU, through Chromium's software adapter."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from tests.samples import KERAS_OUTPUTS, PIXELS
from tests.tiny_models import tiny
from tests.web.runtimes import in_node, in_page, predictions

pytestmark = pytest.mark.javascript

LOAD = 'const model = await kernlet.load({ backend: "webgpu" });'
# Makes the software adapter pass for a real one, and keeps its device.
DISGUISE = """
const request = navigator.gpu.requestAdapter.bind(navigator.gpu), seen = {};
navigator.gpu.requestAdapter = async () => {
  const adapter = await request();
  const requestDevice = async () => {
    if (seen.refuses) throw new Error("busy");
    return (seen.device = await adapter.requestDevice());
  };
  return { info: { architecture: "ampere" }, requestDevice };
};
"""


@pytest.fixture
def page(browser):
    return partial(in_page, browser)


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("formats/webgpu/*.zip")), ids=lambda path: path.stem
)
def test_todays_loader_opens_every_released_format(page, archive, digits, tmp_path):
    """Each archive is a bundle of the example model, without its wasm."""
    shutil.unpack_archive(archive, tmp_path)
    for name in "kernlet.mjs", "index.html":
        shutil.copy(digits / name, tmp_path)
    ((result,), _) = predictions(page, tmp_path, [PIXELS], backend="webgpu")
    assert_allclose(result["digit"], KERAS_OUTPUTS, atol=0.02)


def test_any_batch_matches_keras(page, digits):
    many = np.concatenate([PIXELS] * 2)
    results, facts = predictions(page, digits, [many], [PIXELS[:1]], [PIXELS[:0]], backend="webgpu")
    for result, count in zip(results, (100, 1, 0), strict=True):
        assert_allclose(result["digit"], np.concatenate([KERAS_OUTPUTS] * 2)[:count], rtol=2e-4)
    assert facts["backend"] == "webgpu"


def test_both_backends_read_one_copy_of_the_weights(page, tmp_path):
    weights = np.random.default_rng(0).uniform(-1, 1, (200, 12)).astype("float32")
    kl.export(lambda x: x @ weights, tmp_path, [(None, 200)], "uint8")
    assert len(json.loads((tmp_path / "manifest.json").read_bytes())["weights"]["arrays"]) == 1
    (wasm,), (webgpu,) = (
        predictions(page, tmp_path, [np.eye(200)[:9]], backend=name)[0] for name in ("wasm", "webgpu")
    )
    assert_array_equal(webgpu["output"], wasm["output"])
    assert_allclose(webgpu["output"], weights[:9], atol=1.01 / 255)


def test_bools_integers_nan_and_infinity(page, tmp_path):
    kept = np.array([True, False, True, True, True])

    def function(x, wanted):
        return kl.where(wanted & kept, kl.tanh(kl.log(x)), -kl.inf), x > 0, kl.astype(x, kl.int32)

    kl.export(function, tmp_path, [(5,), kept])
    script = """const outputs = await model.predict([[NaN, 2, Infinity, 0, -3.5], [1, 1, 1, 1, 0]]);
    return outputs.map(({ data }) => data.join(" "));"""
    expected = ["NaN -Infinity 1 -1 -Infinity", "0 1 1 0 0", "0 2 2147483647 0 -3"]
    assert page(tmp_path, LOAD + script) == expected


def test_calls_that_overlap_carry_the_state_in_order(page, tmp_path):
    kl.export(kl.load(tiny("running_total")), tmp_path, (2, 2, 1))
    script = """const steps = new Float32Array([1, 2, 3, 4]);
    const calls = [model.predict([steps]), model.predict([steps])];
    model.resetState();
    calls.push(model.predict([steps]));
    steps.fill(0);
    model.dispose();
    return (await Promise.all(calls)).map(([{ data }]) => [...data]);"""
    assert page(tmp_path, LOAD + script) == [[3, 7], [6, 14], [3, 7]]


def test_a_bad_index_is_an_error_and_the_next_call_works(page, tmp_path):
    kl.export(kl.load(tiny("squares")), tmp_path)
    script = """const failure = await model.predict([[1, 2, 1, 5]]).catch((error) => error.name);
    return [failure, [...(await model.predict([[3, 4]]))[0].data]];"""
    assert page(tmp_path, LOAD + script) == ["InputError", [9, 16]]


def test_weights_larger_than_a_binding(page, tmp_path):
    table = np.arange(2**23 + 9, dtype=np.int32)[:, None] * np.int32([1, 2, 3, 4])
    kl.export(
        lambda ids: kl.take(kl.asarray(table), ids, axis=0),
        tmp_path,
        [ids := np.int32([2**23 + 8, 5, 2**23])],
    )
    ((result,), _) = predictions(page, tmp_path, [ids], backend="webgpu")
    assert_array_equal(result["output"], table[ids])


def test_auto_takes_only_a_real_gpu_that_starts(page, digits):
    choose = "(await kernlet.load({ threads: 1 })).backend"
    script = f"""const plain = {choose}; {DISGUISE} const real = {choose};
    seen.refuses = true;
    return [plain, real, {choose}];"""
    assert page(digits, script) == ["wasm", "webgpu", "wasm"]


def test_a_lost_device_is_an_error(page, digits):
    script = """seen.device.destroy();
    return await model.predict([new Float32Array(64)]).catch((error) => `${error.name}: ${error.message}`);"""
    assert page(digits, DISGUISE + LOAD + script).startswith("DeviceError: the GPU failed or was lost")


def test_node_says_that_it_has_no_webgpu(digits):
    script = """return await kernlet.load({ backend: "webgpu" })
    .catch((error) => `${error.name}: ${error.message}`);"""
    assert in_node(digits, script).startswith("BackendUnavailableError: WebGPU is not available")
