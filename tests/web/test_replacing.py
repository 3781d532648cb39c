"""A page gets one whole bundle, while and after an export replaces it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.exporters.web import serving
from tests.samples import KERAS_OUTPUTS, PIXELS
from tests.web.runtimes import in_node, in_page, predictions, served

pytestmark = pytest.mark.javascript

ANSWER = """const model = await kernlet.load({ threads: 1, url: data ?? undefined });
return (await model.predict([[1, 0]]))[0].data[0];"""


def export(folder, factor):
    kl.export(lambda x: x @ np.full((2, 2), factor, "float32"), folder, [(1, 2)])


@pytest.mark.parametrize("awaited", ["model-", "weights"])
@pytest.mark.parametrize("runtime", ["node", "chromium"])
def test_an_export_between_the_manifest_and_a_file(request, tmp_path, monkeypatch, runtime, awaited):
    export(tmp_path, 2)
    factors, send_head = [3], serving._Handler.send_head

    def export_first(handler):
        if awaited in handler.path and factors:
            export(tmp_path, factors.pop())
        return send_head(handler)

    monkeypatch.setattr(serving._Handler, "send_head", export_first)
    with served(tmp_path) as url:
        is_node = runtime == "node"
        answer = (
            in_node(tmp_path, ANSWER, url)
            if is_node
            else in_page(request.getfixturevalue("browser"), tmp_path, ANSWER)
        )
    assert answer in ([3] if awaited == "weights" else [2, 3]) and not factors


def test_a_cached_manifest_whose_files_are_gone(browser, tmp_path, monkeypatch):
    """A server that compares dates says that a file from the same second has not changed."""
    monkeypatch.setattr(serving, "HEADERS", {"Cache-Control": "max-age=3600"})
    script = f"async (data) => {{ const kernlet = await import('./kernlet.mjs'); {ANSWER} }}"
    with served(tmp_path) as url, browser.new_page() as page:
        for factor in 2, 3, 4:
            export(tmp_path, factor)
            for path in tmp_path.iterdir():
                os.utime(path, (1e9, 1e9))
            page.goto(url)
            assert page.evaluate(script) == factor


def test_a_released_bundle_runs_at_each_step_of_its_replacement(digits, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("formats") / "1.zip", tmp_path)
    shutil.copy(digits / "kernlet.mjs", tmp_path)
    replace, moved = Path.replace, []

    def check_first(source, target):
        ((result,), _) = predictions(in_node, tmp_path, [PIXELS[:1]], threads=1)
        assert_allclose(result["digit"], KERAS_OUTPUTS[:1], atol=0.02)
        moved.append(replace(source, target).name)

    monkeypatch.setattr(Path, "replace", check_first)
    export(tmp_path, 2)
    assert (moved[-1], in_node(tmp_path, ANSWER)) == ("manifest.json", 2)
