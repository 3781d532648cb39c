"""The benchmark's judging and arithmetic, which need no peer."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import cases
from benchmarks.cases import Case, relative_error
from benchmarks.engines import Route, load_openvino
from benchmarks.fresh import run_fresh
from benchmarks.processes import Contender, EngineError
from benchmarks.race import Entry, Race, Ratio
from benchmarks.report import report


@pytest.fixture
def doubling(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Case:
    monkeypatch.setattr(cases, "ROOT", tmp_path)
    case = Case("doubling")
    case.folder.mkdir(parents=True)
    np.save(case.input_file, np.float32([[1, 2]]))
    np.save(case.expected_file, np.float32([[2, 4]]))
    return case


def test_nan_and_a_shape_that_broadcasts_are_wrong() -> None:
    expected = np.float32([[2, -4]])
    assert relative_error(np.float32([[3, -4]]), expected) == 0.25
    assert relative_error(np.float32([[np.nan, -4]]), expected) == np.inf
    assert relative_error(expected[0], expected) == np.inf


def test_only_a_correct_route_is_raced(doubling: Case) -> None:
    contender = Contender(doubling)
    wrong = Route("wrong", "onnx", lambda *_: lambda x: x)
    contender.load([wrong], threads=1)
    with pytest.raises(EngineError, match="wrong answer"):
        contender.choose_route()
    contender.load([Route("right", "onnx", lambda *_: lambda x: x * 2)], threads=1)
    assert contender.choose_route() == "right"
    assert contender.take_turn().error == 0


def load_doubling(path, x, threads):
    assert "benchmarks" not in __import__("sys").modules
    return lambda x: x * 2


def test_a_fresh_process_has_each_answer_checked_and_its_own_peak() -> None:
    calls = [(np.ones(size, np.float32), np.full(size, 2, np.float32)) for size in (1, 2, 3)]
    ballast = np.ones(2**27, np.uint8)
    run = run_fresh(load_doubling, Path("doubling"), calls, threads=1)
    assert 0 < run.later_calls < run.first_answer
    assert np.isnan(run.mebibytes) or run.mebibytes < ballast.nbytes / 2**20
    calls[1][1][0] = 3
    with pytest.raises(SystemExit, match=r"off by 3.3e-01 at shape \(2,\)"):
        run_fresh(load_doubling, Path("doubling"), calls, threads=1)


def test_the_ratio_is_taken_within_rounds_against_the_best_working_peer() -> None:
    entries = {
        "kernlet": Entry([1.0, 2.0, 4.0]),
        "openvino": Entry([3.0, 2.0, 8.0]),
        "onnxruntime": Entry([4.0, 8.0, 16.0]),
        "litert": Entry([0.1], failure="wrong answer"),
    }
    race = Race("mlp", 1, entries)
    assert race.ratio() == Ratio("openvino", 1.5, 2.0, 2.5)
    text = report([race], rounds=3)
    assert "| mlp | 2000 | OpenVINO 3000 | **2.00x** (1.50 to 2.50) |" in text
    assert "The geometric mean at threads=1 is 2.00x." in text
    assert "LiteRT failed on mlp, threads=1: wrong answer" in text


def test_openvino_is_refused_beside_its_telemetry(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "openvino_telemetry.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match="uninstall openvino-telemetry"):
        load_openvino(tmp_path / "model.onnx", np.zeros(1, np.float32), threads=1)
