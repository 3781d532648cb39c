"""Exported bundles, in Node and in Chromium."""

import runpy
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.exporters.web import serving
from kernlet.exporters.web.static_files import STATIC
from tests.samples import KERAS_OUTPUTS, PIXELS
from tests.tiny_models import DIGITS, edited, tiny
from tests.web.runtimes import in_node, in_page, predictions, served

pytestmark = pytest.mark.javascript

FAILURES = """
const messages = [];
for (const attempt of data) {
  try {
    await eval(`(async () => { const model = await kernlet.load({ threads: 1 }); ${attempt} })()`);
    messages.push("passed");
  } catch (error) {
    messages.push(`${error.name}: ${error.message}`);
  }
}
return messages;
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_any_batch_matches_keras(run, digits, threads):
    results, facts = predictions(run, digits, [PIXELS], [PIXELS[:1]], [PIXELS[:0]], threads=threads)
    for result, count in zip(results, (50, 1, 0), strict=True):
        assert_allclose(result["digit"], KERAS_OUTPUTS[:count], rtol=2e-4)
    assert (facts["threads"], facts["variant"].endswith("-threads")) == (threads, threads > 1)


def test_a_bundle_in_another_folder_is_never_taken_for_this_one(run, digits, tmp_path):
    outer = shutil.copytree(digits, tmp_path / "outer")
    kl.export(kl.exp, outer / "inner.v2", [(2,)])
    script = """const shapes = [];
    for (const url of data) shapes.push((await kernlet.load({ url, threads: 1 })).inputs[0].shape);
    return [shapes, await kernlet.load("./inner.v2/").catch((error) => error.message)];"""
    shapes, message = run(outer, script, ["./inner.v2", "./inner.v2/", "./inner.v2/manifest.json"])
    assert shapes == [[2]] * 3
    assert 'load({ url: "./inner.v2/" })' in message


@pytest.mark.parametrize("threads", [1, 3])
def test_the_sgemm_example(run, tmp_path, threads):
    example = runpy.run_path(str(DIGITS.with_name("sgemm") / "export.py"))
    example["export"](tmp_path)
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-4, 5, shape) for shape in [(128, 256), (256, 64), 64])
    ((result,), _) = predictions(run, tmp_path, [np.array(0.5), a, b, np.array(2), c], threads=threads)
    assert_array_equal(result["output"], (0.5 * a @ b + 2 * c).ravel())
    printed = subprocess.check_output(["node", tmp_path / "main.mjs"], text=True)
    assert printed.startswith("8192 values, each 266")


def test_outputs_keep_their_order_and_names(run, tmp_path):
    kl.export(lambda x, y: {"z": x + y, "a": x > y, "m": kl.argmax(x, axis=1)}, tmp_path, [(None, 2)] * 2)
    script = """const model = await kernlet.load({ threads: 1 });
    const kept = await model.predict({ y: [[1, 5]], x: [3, 4] });
    await model.predict([[0, 0], new Int8Array(2)]);
    return kept.map(({ name, shape, data }) => [name, shape, data.constructor.name, [...data]]);"""
    assert run(tmp_path, script) == [
        ["z", [1, 2], "Float32Array", [4, 9]],
        ["a", [1, 2], "Uint8Array", [1, 0]],
        ["m", [1], "Int32Array", [1]],
    ]


def test_an_array_is_exported_as_it_is_when_it_is_used(tmp_path):
    def add_up(x):
        scratch = np.ones(1, "float32")
        x = x + scratch
        scratch[:] = 2
        return x + scratch

    kl.export(add_up, tmp_path, [(1,)])
    ((result,), _) = predictions(in_node, tmp_path, [np.zeros(1)])
    assert result["output"].tolist() == [3]


def test_state_is_carried_and_reset(run, tmp_path):
    kl.export(kl.load(tiny("running_total")), tmp_path, (2, 2, 1))
    script = """const model = await kernlet.load(), totals = [];
    for (const reset of [false, false, true]) {
      if (reset) model.resetState();
      totals.push([...(await model.predict([new Float32Array([1, 2, 3, 4])]))[0].data]);
    }
    return totals;"""
    assert run(tmp_path, script) == [[3, 7], [6, 14], [3, 7]]


@pytest.mark.parametrize(("dtype", "share", "error"), [("float16", 0.5, 2**-11), ("uint8", 0.25, 1 / 255)])
def test_smaller_weights_are_within_their_rounding(tmp_path, dtype, share, error):
    ranges = np.float32([1, 1e-3, 300, 0])
    weights = np.random.default_rng(0).uniform(-1, 1, (200, 4)).astype("float32") * ranges
    kl.export(lambda x: x @ weights, tmp_path, [(None, 200)], dtype)
    assert next(tmp_path.glob("weights-*.bin")).stat().st_size <= share * weights.nbytes + 32
    ((result,), _) = predictions(in_node, tmp_path, [np.eye(200)])
    assert (abs(result["output"] - weights) <= 1.01 * error * ranges).all()


def test_mistakes_are_named(run, tmp_path):
    kl.export(kl.load(tiny("squares")), tmp_path)
    expected = {
        "await model.predict([[1, 2], [3, 4]])": "passed",
        "await model.predict([new BigInt64Array([1n, 2n])])": "passed",
        "await model.predict([new Float32Array(3)])": 'input "ids" needs shape [batch, 2], which is 2 values',
        "await model.predict([{ data: [1, 2], shape: [2, 1] }])": "needs shape [batch, 2], got [2, 1]",
        "await model.predict([[1, 2], [3]])": "lists of equal lengths",
        "await model.predict([[1, 2.5]])": "int32, which cannot hold 2.5",
        "await model.predict([['1', 2]])": 'numbers, got "1"',
        "await model.predict()": "an array of numbers, got undefined",
        "await model.predict({ words: [1, 2] })": 'named ["ids"], got ["words"]',
        "await model.predict([[1, 5]])": "InputError: an index is out of range",
        "await model.predict([[1, 5]]).catch(() => model.predict([[1, 4]]))": "passed",
        "model.dispose(); await model.predict([[1, 2]])": "was disposed",
        "await kernlet.load({ backend: 'abacus' })": "BackendUnavailableError: this bundle has no",
        "await kernlet.load({ threads: 0 })": "threads must be a whole number",
    }
    for message, part in zip(run(tmp_path, FAILURES, list(expected)), expected.values(), strict=True):
        assert part in message


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights-*.bin", None),
        ("weights-*.bin", lambda content: content[:-4]),
        ("weights-*.bin", lambda content: content[::-1]),
        ("manifest.json", lambda content: content[:100]),
        ("manifest.json", lambda content: content.replace(b'"version":1', b'"version":99')),
    ],
)
def test_a_missing_or_damaged_file_is_named(run, digits, tmp_path, name, damage):
    (path,) = shutil.copytree(digits, tmp_path / "site").glob(name)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    (message,) = run(path.parent, FAILURES, [""])
    assert message.startswith("ModelFormatError") and path.name in message


def test_progress_rises_to_one(run, digits):
    script = "const seen = []; await kernlet.load({ onProgress: (share) => seen.push(share) }); return seen;"
    shares = run(digits, script)
    assert shares == sorted(shares) and shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).with_name("formats").glob("*.zip")), ids=lambda path: path.stem
)
def test_todays_loader_opens_every_released_format(archive, digits, tmp_path):
    """Each archive is a bundle of the example model, with float32, float16 and uint8 arrays."""
    zipfile.ZipFile(archive).extractall(tmp_path)
    shutil.copy(digits / "kernlet.mjs", tmp_path)
    for threads in 1, 2:
        ((result,), _) = predictions(in_node, tmp_path, [PIXELS], threads=threads)
        assert_allclose(result["digit"], KERAS_OUTPUTS, atol=0.02)


def test_the_loader_s_modules_import_what_they_use(digits, tmp_path):
    """Joined, they share one scope, which would hide a missing import."""
    shutil.copytree(digits, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STATIC / "loader", tmp_path, dirs_exist_ok=True)
    ((result,), _) = predictions(in_node, tmp_path, [PIXELS], threads=2)
    assert_allclose(result["digit"], KERAS_OUTPUTS, rtol=2e-4, atol=1e-6)


def test_a_worker_runs_it_on_threads_of_its_own(browser, digits, tmp_path):
    folder = shutil.copytree(digits, tmp_path / "site")
    (folder / "worker.mjs").write_text(
        """import { load } from "./kernlet.mjs";
        onmessage = async ({ data }) => {
          const model = await load({ threads: 2 });
          postMessage([model.threads, [...(await model.predict([data]))[0].data]]);
        };""",
        encoding="utf-8",
    )
    script = """const worker = new Worker("worker.mjs", { type: "module" });
    worker.postMessage(data);
    return new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: (event) => resolve(event.data), onerror: reject }));"""
    threads, scores = in_page(browser, folder, script, PIXELS[0].ravel().tolist())
    assert threads == 2
    assert_allclose(scores, KERAS_OUTPUTS[0], rtol=2e-4)


@pytest.mark.parametrize("is_isolated", [True, False])
def test_the_page_downloads_one_variant_and_reads_a_picture(browser, digits, monkeypatch, is_isolated):
    from playwright.sync_api import expect

    if not is_isolated:
        monkeypatch.setattr(serving, "HEADERS", {})
    with served(digits) as url, browser.new_page() as page:
        page.add_init_script("Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 })")
        asked = []
        page.on("request", lambda request: asked.append(request.url.removeprefix(url)))
        page.goto(url)
        expect(page.locator("#facts")).to_contain_text("2 threads" if is_isolated else "1 thread")
        assert ("not cross-origin isolated" in page.inner_text("#notice")) != is_isolated
        page.set_input_files("#file", DIGITS / "digit.png")
        expect(page.locator(".score").first).to_have_text("seven99.9%")
        expect(page.locator("#facts")).to_contain_text(" ms")
        page.click("#camera")
        expect(page.locator(".score").first).not_to_have_text("seven99.9%")
    assert [name.rpartition("-")[0] for name in asked if ".wasm" in name] == [
        f"model-simd-relaxed{'-threads' * is_isolated}"
    ]


def test_the_page_takes_numbers_and_keeps_names_as_text(browser, tmp_path):
    from playwright.sync_api import expect

    markup = "<img src=x>"
    kl.export(kl.load(edited(tiny("double_in_fours"), "numbers", markup)), tmp_path, labels=["a", markup, ""])
    with served(tmp_path) as url, browser.new_page() as page:
        page.goto(url)
        for text in "[1, 2.5, -3]", "1;2,5;-3":
            page.fill("textarea", text)
            page.click("#run")
            expect(page.locator(".score")).to_have_text([f"{markup}5.000", "a2.000", "class 2-6.000"])
            page.fill("textarea", "1 two 3")
            page.click("#run")
            expect(page.locator("#error")).to_have_text('Line 1, column 2: "two" is not a number.')
        assert page.locator("img").count() == 0
