"""Installed by pip with no extras, and used far from the checkout, as a user would."""

import json
import os
import re
import shutil
import subprocess
import venv

import numpy as np
import pytest
from PIL import Image

from tests.tasks import stand_ins
from tests.tiny_models import DIGITS
from tests.web.runtimes import in_node, predictions

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    """The git URL gives the last commit, and the wheel the files as they are."""
    folder, checkout = tmp_path_factory.mktemp(request.param), request.config.rootpath
    assert not folder.is_relative_to(checkout)
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{checkout.as_uri()}"
    venv.create(folder, with_pip=True, symlinks=True)
    output(folder, folder, "pip", "install", "--quiet", "--no-compile", source)
    return folder


def output(environment, folder, program, *arguments):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [environment / "bin" / program, *arguments]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


@pytest.fixture
def run(environment, tmp_path):
    shutil.copytree(DIGITS, tmp_path / "digits")
    return lambda *command: output(environment, tmp_path, *command)


def test_the_installed_copy_is_the_one_that_runs(run, environment):
    assert run("python", "-c", "import kernlet; print(kernlet.__file__)").startswith(str(environment))


def test_the_example(run):
    lines = run("kernlet", "run", "digits/digits.keras", "digits/digit.png").splitlines()
    assert next(line for line in lines if "%" in line).endswith("seven")


def test_an_export_is_whole_and_runs_in_node(run, tmp_path):
    run("kernlet", "export", "digits/digits.keras", "site")
    site, recorded = tmp_path / "site", np.load(DIGITS / "held_out.npz")
    variants = [
        f"model-simd{relaxed}{threads}.wasm" for relaxed in ("", "-relaxed") for threads in ("", "-threads")
    ]
    others = ["index.html", "kernlet.d.mts", "kernlet.mjs", "manifest.json", "webgpu.json", "weights.bin"]
    assert {re.sub(r"-[0-9a-f]{16}", "", path.name) for path in site.iterdir()} == {*variants, *others}
    (result,), _ = predictions(in_node, site, [recorded["pixels"]])
    np.testing.assert_allclose(result["digit"], recorded["outputs"], rtol=2e-4)


def test_a_task(run, tmp_path):
    """The stand-in puts a box of 32 by 24 at (1, -2) from the middle of a red cell, here (36, 68)."""
    model = stand_ins.face_detector(tmp_path / "model")
    Image.fromarray(stand_ins.painted(128, 128, (32, 64, 40, 72, stand_ins.RED))).save(tmp_path / "face.png")
    (picture,) = json.loads(run("kernlet", "faces", model, "face.png", "--json", "--draw", "drawn.png"))
    assert [face["box"] for face in picture["results"]] == [[21, 54, 53, 78]]
    assert (tmp_path / "drawn.png").read_bytes() != (tmp_path / "face.png").read_bytes()


def test_a_native_export_runs_where_only_numpy_is_installed(run, tmp_path):
    run("kernlet", "export", "digits/digits.keras", "exported", "--target", "native")
    venv.create(bare := tmp_path / "bare", with_pip=True, symlinks=True)
    output(bare, tmp_path, "pip", "install", "--quiet", "--no-compile", "numpy")
    program = "import exported, numpy as np; pixels = np.load('digits/held_out.npz')['pixels']; "
    program += "print(exported.load().predict(pixels).tolist())"
    result = json.loads(output(bare, tmp_path, "python", "-c", program))
    np.testing.assert_allclose(result, np.load(DIGITS / "held_out.npz")["outputs"], rtol=2e-4)
