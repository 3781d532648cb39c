"""A bundle of a graph whose loop ends when its data says."""

import subprocess

import numpy as np
import pytest

import kernlet as kl
from tests.formats.test_limits import cycle, graph
from tests.web.runtimes import in_node, predictions

pytestmark = pytest.mark.javascript


def test_the_loop_runs_in_webassembly_and_an_endless_one_is_stopped(tmp_path, capfd):
    model = kl.load(graph(tmp_path, cycle("x", "two", "stop", update="Mul"), two=2.0, stop=100.0))
    with pytest.warns(UserWarning, match="runs only on WebAssembly"):
        kl.export(model, tmp_path / "site", shapes=[(1, 1)])
    results, _ = predictions(in_node, tmp_path / "site", [np.float32([[3]])], [np.float32([[101]])])
    assert [outputs["y"].item() for outputs in results] == [192, 101]
    with pytest.raises(subprocess.CalledProcessError):
        predictions(in_node, tmp_path / "site", [np.float32([[0]])])
    assert "InputError: a loop of the model does not end" in capfd.readouterr().err
