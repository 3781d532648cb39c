"""Every writer, with a disk that fills up at its first, middle and last byte."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kernlet import InputError
from kernlet.cli.jobs.journal import Journal
from kernlet.support.files import replacing
from kernlet.tasks import KNNClassifier
from tests.full_disk import PLACES, bytes_before, room_for
from tests.tasks import stand_ins
from tests.tiny_models import tiny

NUMBERS = np.arange(999, dtype=np.float32).reshape(-1, 3)
QUICK = "--backend", "reference"
RUN = "run", tiny("double_in_fours"), "in.npy", "--batch-size", 16, *QUICK

at_each_place = pytest.mark.parametrize("place", PLACES)


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def done_but_for_deleting_the_journal(kernlet, monkeypatch, *command):
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "delete", lambda _: None)
        return kernlet(*command)


@at_each_place
@pytest.mark.parametrize("out", ["out.npy", "out.npz", "out.json", "out.csv"])
def test_the_result_of_a_run(kernlet, monkeypatch, out, place):
    np.save("in.npy", NUMBERS)
    command = *RUN, "-o", out, "--resume"
    done_but_for_deleting_the_journal(kernlet, monkeypatch, *command)
    size, journal = Path(out).stat().st_size, Path(f"{out}.partial").read_bytes()
    Path(out).write_bytes(b"good")
    with room_for(bytes_before(place, size)):
        assert f"cannot write {out}: File too large" in kernlet(*command, status=1).err
    assert (Path(out).read_bytes(), Path(f"{out}.partial").read_bytes()) == (b"good", journal)
    assert names() == ["in.npy", out, f"{out}.partial"]


@at_each_place
def test_the_journal(kernlet, monkeypatch, place):
    np.save("in.npy", NUMBERS)
    command, ends = (*RUN, "-o", "out.npy", "--resume"), []

    def add(*arguments, add=Journal.add):
        add(*arguments)
        ends.append(Path("out.npy.partial-wal").stat().st_size)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", add)
        kernlet(*command)
    room = bytes_before(place, ends[-1])
    Path("out.npy").write_bytes(b"good")
    with room_for(room):
        assert "cannot write out.npy.partial" in kernlet(*command, status=1).err
    assert Path("out.npy").read_bytes() == b"good"
    assert ("1 chunk was done" in kernlet(*command).err) == (ends[0] <= room)
    assert names() == ["in.npy", "out.npy"]
    assert np.array_equal(np.load("out.npy"), 2 * NUMBERS)


@at_each_place
@pytest.mark.parametrize("buffering", [0, -1])
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_standard_output(kernlet, monkeypatch, form, buffering, place):
    """It is appended to a file that is larger than the others, so that it alone meets the limit."""
    np.save("in.npy", NUMBERS)
    command = *RUN, *form, "-o", "out.npy", "--resume"
    size = len(done_but_for_deleting_the_journal(kernlet, monkeypatch, *command).out)
    start = Path("log").write_bytes(bytes(100_000))
    with Path("log").open("ab", buffering) as log, room_for(start + bytes_before(place, size)):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(log, write_through=not buffering))
        assert "cannot write the standard output" in kernlet(*command, status=1).err
    assert Path("out.npy.partial").exists()


@at_each_place
@pytest.mark.parametrize("option", [["--draw", "out.png"], ["--draw", "out.jpg"], ["-o", "out.json"]])
def test_what_a_task_saves(kernlet, monkeypatch, tmp_path, option, place):
    Image.fromarray(stand_ins.painted(128, 128, (16, 48, 40, 72, stand_ins.RED))).save("in.png")
    resume = ["--resume"] * ("-o" in option)
    command = "faces", stand_ins.face_detector(tmp_path / "model"), "in.png", *option, *resume, *QUICK
    done_but_for_deleting_the_journal(kernlet, monkeypatch, *command)
    out, before = Path(option[1]), names()
    size = out.stat().st_size
    out.write_bytes(b"good")
    with room_for(bytes_before(place, size)):
        assert f"cannot write {out}" in kernlet(*command, status=1).err
    assert (out.read_bytes(), names()) == (b"good", before)


def test_a_drawing_that_cannot_be_saved_stops_the_job(kernlet, tmp_path):
    noise = np.random.default_rng(0).integers(0, 99, (128, 128, 3), np.uint8)
    Image.fromarray(noise * 0).save("small.png")
    Image.fromarray(noise).save("large.png")
    Path("out.json").write_bytes(b"good")
    command = "faces", stand_ins.face_detector(tmp_path / "model"), "small.png", "large.png", *QUICK
    with room_for(20_000):
        assert "add --resume" in kernlet(*command, "--draw", "drawn", "-o", "out.json", status=1).err
    assert (Path("out.json").read_bytes(), names("drawn")) == (b"good", ["small.png"])


def _save_examples(path):
    classifier = KNNClassifier()
    classifier.add(NUMBERS, "all")
    classifier.save(path)


def _save_array(path):
    with replacing(path) as stream:
        np.save(stream, NUMBERS)


def _save_picture(path):
    with replacing(path) as stream:
        Image.new("RGB", (40, 40)).save(stream, "BMP")


@at_each_place
@pytest.mark.parametrize("save", [_save_examples, _save_array, _save_picture])
def test_what_python_saves(tmp_path, save, place):
    save(path := tmp_path / "out")
    good = path.read_bytes()
    with room_for(bytes_before(place, len(good))), pytest.raises(InputError, match="cannot write"):
        save(path)
    assert (path.read_bytes(), names(tmp_path)) == (good, ["out"])


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    script = "import os, pathlib, kernlet.support.files as f\n"
    script += "with f.replacing(pathlib.Path('out')): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert names(tmp_path)
    _save_array(tmp_path / "out")
    assert names(tmp_path) == ["out"]


def test_writers_of_one_file_take_turns(tmp_path):
    def write(byte):
        with replacing(tmp_path / "out") as stream:
            stream.writelines([bytes([byte]) * 10_000] * 20)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))
    content = (tmp_path / "out").read_bytes()
    assert (content, names(tmp_path)) == (content[:1] * 200_000, ["out"])
