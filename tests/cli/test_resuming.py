"""A job that stops partway, and `--resume`."""

import gc
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kernlet as kl
from kernlet import tasks
from kernlet.cli.jobs.journal import NEW_FILE, Journal, Outcome
from kernlet.cli.jobs.run_chunks import Runner
from tests.model.test_server import DIGITS, PIXELS, TINY
from tests.tasks import stand_ins
from tests.tfjs.writing import node, placeholder, write_model

DOUBLE, NUMBERS = TINY / "double_in_fours.keras", np.arange(999, dtype=np.float32).reshape(-1, 3)


def counted(monkeypatch, owner, stop_after=None):
    """The calls that `owner` gets. Ctrl-C is pressed after some."""
    monkeypatch.setattr(owner, "unpatched", getattr(owner, "unpatched", owner.__call__), raising=False)
    calls = []

    def call(self, work):
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        calls.append(work)
        return self.unpatched(work)

    monkeypatch.setattr(owner, "__call__", call)
    return calls


@pytest.fixture
def interrupted(kernlet, monkeypatch):
    """Of 11 stretches of 32 samples, 4 are done."""
    np.save("in.npy", NUMBERS)
    command = "run", DOUBLE, "in.npy", "--batch-size", 2, "-o", "out.csv"
    calls = counted(monkeypatch, Runner, stop_after=4)
    assert "add --resume" in kernlet(*command, status=130).err
    assert not Path("out.csv").exists()
    calls.clear()
    gc.collect()  # they and the traceback have in.npy mapped, and Windows lets nobody write to it meanwhile
    return command


def saved_rows():
    return np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3, 4))


def test_only_the_rest_of_a_long_array_is_run(kernlet, monkeypatch, interrupted):
    calls = counted(monkeypatch, Runner)
    assert "4 chunks were done" in kernlet(*interrupted, "--resume").err
    assert len(calls) == 7
    assert np.array_equal(saved_rows(), np.column_stack([range(333), 2 * NUMBERS]))
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "out.csv"]


@pytest.mark.parametrize("change", ["input", "option", "no flag"])
def test_results_of_another_job_are_not_used(kernlet, monkeypatch, interrupted, change):
    calls, factor = counted(monkeypatch, Runner), 2
    if change == "input":
        np.save("in.npy", -NUMBERS)
        factor = -2
    options = {"input": ["--resume"], "option": ["--resume", "--scale", "0..255"], "no flag": []}[change]
    kernlet(*interrupted, *options)
    assert len(calls) == 11
    assert np.array_equal(saved_rows()[:, 1:], factor * NUMBERS)


@pytest.mark.parametrize(
    "change",
    [[], ["--scale", "0..1"], ["--interpolation", "nearest"], ["--resize", "crop"], ["--backend", "cpu"]],
)
def test_pictures_are_run_again_with_other_options(kernlet, monkeypatch, change):
    Image.new("RGB", (9, 6)).save("in.png")
    command = (
        "run",
        TINY / "mean_colour.keras",
        "in.png",
        "in.png",
        "--scale",
        "-1..1",
        "--backend",
        "reference",
    )
    counted(monkeypatch, Runner, stop_after=1)
    kernlet(*command, "-o", "out.npy", status=130)
    calls = counted(monkeypatch, Runner)
    kernlet(*command, *change, "-o", "out.npy", "--resume")
    assert len(calls) == (2 if change else 0)


def test_a_model_that_was_saved_again_starts_over(kernlet, monkeypatch):
    Path("model").mkdir()
    Path("model/m.keras").write_bytes(DOUBLE.read_bytes())
    np.save("in.npy", NUMBERS)
    command = "run", "model", "in.npy", "--batch-size", 2, "-o", "out.npy", "--resume"
    counted(monkeypatch, Runner, stop_after=4)
    kernlet(*command, status=130)
    Path("model/m.keras").write_bytes(DOUBLE.read_bytes())
    counted(monkeypatch, Runner)
    assert "0 chunks were done" in kernlet(*command).err


@pytest.mark.parametrize("source", ["model", "model/model.json"])
def test_a_model_whose_shard_has_changed_starts_over(kernlet, monkeypatch, source):
    Path("model").mkdir()
    nodes = [placeholder("x", [-1, 3]), node("gain", "Const", dtype={"type": "DT_FLOAT"})]
    path = write_model(Path("model"), {"node": [*nodes, node("y", "Mul", ["x", "gain"])]}, {"gain": 2.0})
    path.write_text(path.read_text().replace("weights.bin", "shard1of1"))
    shard = Path("model/weights.bin").rename("model/shard1of1")
    np.save("in.npy", NUMBERS)
    command = "run", source, "in.npy", "--batch-size", 2, "-o", "out.npy", "--resume"
    counted(monkeypatch, Runner, stop_after=4)
    kernlet(*command, status=130)
    shard.write_bytes(np.float32(3).tobytes())
    counted(monkeypatch, Runner)
    kernlet(*command)
    assert np.array_equal(np.load("out.npy"), 3 * NUMBERS)


def test_samples_that_affect_each_other_are_one_chunk(kernlet, monkeypatch):
    monkeypatch.setattr("kernlet.runtime.model.batching.BATCH_ELEMENTS", 48)
    nodes = [placeholder("x", [-1, 3]), node("axis", "Const", dtype={"type": "DT_INT32"})]
    path = write_model(Path(), {"node": [*nodes, node("y", "Cumsum", ["x", "axis"])]}, {"axis": 0})
    np.save("in.npy", NUMBERS)
    calls = counted(monkeypatch, Runner)
    kernlet("run", path, "in.npy", "-o", "out.npy", "--backend", "reference")
    assert len(calls) == 1
    assert np.array_equal(np.load("out.npy"), NUMBERS.cumsum(0))


def test_an_input_that_was_replaced_by_one_of_its_size_and_time_starts_over(
    kernlet, monkeypatch, interrupted
):
    before = Path("in.npy").stat()
    np.save("in.npy", -NUMBERS)
    os.utime("in.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    counted(monkeypatch, Runner)
    kernlet(*interrupted, "--resume")
    assert np.array_equal(saved_rows()[:, 1:], -2 * NUMBERS)


def test_an_input_that_was_replaced_during_the_job_starts_over(kernlet, monkeypatch):
    def add(self, key, outcome, add=Journal.add):
        if not self.path.exists():
            np.savez("in.npz", -NUMBERS)
        add(self, key, outcome)

    np.savez_compressed("in.npz", NUMBERS)
    command = "run", DOUBLE, "in.npz", "--batch-size", 2, "-o", "out.npy", "--resume"
    monkeypatch.setattr(Journal, "add", add)
    counted(monkeypatch, Runner, stop_after=4)
    kernlet(*command, status=130)
    counted(monkeypatch, Runner)
    kernlet(*command)
    assert np.array_equal(np.load("out.npy"), -2 * NUMBERS)


def add(path, key, outcome):
    with closing(Journal(path)) as journal:
        journal.add(key, outcome)


def read(path):
    with closing(Journal(path)) as journal:
        return journal.earlier


@pytest.fixture
def small_pages(monkeypatch):
    """So that there are few enough bytes to try each."""
    monkeypatch.setattr("kernlet.cli.jobs.journal.NEW_FILE", ("page_size = 512", *NEW_FILE))


def test_a_log_that_is_cut_anywhere_keeps_its_whole_chunks(tmp_path, small_pages):
    """A kill or a power cut meets the write-ahead log. SQLite waits for the disk where it writes the rest."""
    path, log, ends = tmp_path / "journal", tmp_path / "journal-wal", []
    with closing(Journal(path)) as journal:
        for number in range(2):
            journal.add(f"key{number}", Outcome({"n": number}, [NUMBERS[number]] * number))
            ends.append(log.stat().st_size)
        database, whole = path.read_bytes(), log.read_bytes()
    for length in range(len(whole) + 1):
        for left in {whole[:length], whole[:length].ljust(len(whole), b"\0")}:  # a power cut leaves zeros
            path.write_bytes(database)
            log.write_bytes(left)
            add(path, "later", Outcome(None))
            kept = [f"key{number}" for number, end in enumerate(ends) if left[:end] == whole[:end]]
            assert list(read(path)) == [*kept, "later"]
    assert np.array_equal(read(path)["key1"].arrays, [NUMBERS[1]])


def test_a_journal_that_was_copied_in_part_is_never_misread(tmp_path, small_pages):
    add(path := tmp_path / "journal", "key", Outcome({"n": 1}, [NUMBERS[:99]]))
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        for left in whole[:length], whole[:length].ljust(len(whole), b"\0"):
            path.write_bytes(left)
            try:
                for facts, arrays in read(path).values():
                    assert facts == {"n": 1} and np.array_equal(arrays, [NUMBERS[:99]])
            except kl.InputError as refusal:
                assert "is damaged" in str(refusal) or "in the way" in str(refusal)


def test_a_chunk_may_be_larger_than_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr("kernlet.cli.jobs.journal.ROW_BYTES", 100)
    arrays = [NUMBERS + number for number in range(12)]
    for key in "ab":
        add(tmp_path / "journal", key, Outcome(key, arrays))
    assert [np.array_equal(x.arrays, arrays) for x in read(tmp_path / "journal").values()] == [True, True]


def test_a_second_job_leaves_the_journal_of_the_first_alone(tmp_path):
    with closing(Journal(path := tmp_path / "journal")) as first:
        first.add("key", Outcome(1))
        with pytest.raises(kl.InputError, match="another job"):
            Journal(path)
    assert list(read(path)) == ["key"]


def users_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE chunks (mine)")
        return database.serialize()


EARLIER_JOURNAL = (
    b'{"kernlet": "the results so far of an unfinished job"}\n'
    b'{"facts": null, "key": "0123456789abcdef0123456789abcdef", "size": 0, "crc": 0}\n'
)


@pytest.mark.parametrize("resume", [[], ["--resume"]])
@pytest.mark.parametrize(
    ("content", "message"),
    [(b"mine", "in the way"), (users_database(), "in the way"), (EARLIER_JOURNAL, "an earlier release")],
    ids=["text", "database", "earlier"],
)
def test_a_file_in_the_journals_place_is_left_alone(kernlet, content, message, resume):
    np.save("in.npy", NUMBERS)
    Path("out.npy.partial").write_bytes(content)
    assert message in kernlet("run", DOUBLE, "in.npy", "-o", "out.npy", *resume, status=1).err
    assert Path("out.npy.partial").read_bytes() == content


def test_a_killed_command_goes_on_to_the_result_of_one_call(kernlet):
    x = np.tile(PIXELS, (2000, 1, 1, 1))
    np.save("in.npy", x)
    command, journal = (
        ["run", DIGITS, "in.npy", "--batch-size", "3", "-o", "out.npy"],
        Path("out.npy.partial-wal"),
    )
    with subprocess.Popen([sys.executable, "-m", "kernlet", *command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (journal.exists() and journal.stat().st_size > 50_000):
            time.sleep(0.001)
        process.kill()
    assert not Path("out.npy").exists()
    assert "Resumed: 0 " not in kernlet(*command, "--resume").err
    assert np.array_equal(np.load("out.npy"), kl.load(DIGITS).predict(x, 3))
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "out.npy"]


def test_a_task_goes_on_with_new_pictures_and_lost_drawings(kernlet, monkeypatch, tmp_path):
    Path("in").mkdir()
    for number in range(5):
        box = 16 * number, 16 * number + 32, 40, 72, stand_ins.RED
        Image.fromarray(stand_ins.painted(128, 128, box)).save(f"in/{number + 1}.png")
    command = "faces", stand_ins.face_detector(tmp_path / "model"), "in", "--draw", "drawn"
    counted(monkeypatch, tasks.FaceDetector, stop_after=3)
    kernlet(*command, "-o", "out.json", status=130)
    Path("in/0.png").write_bytes(Path("in/5.png").read_bytes())
    Path("drawn/2.png").unlink()
    Path("drawn/3.png").write_bytes(b"drawn with other options")
    calls = counted(monkeypatch, tasks.FaceDetector)
    resumed = kernlet(*command, "-o", "out.json", "--resume")
    assert (len(calls), len(list(Path("drawn").iterdir()))) == (5, 6)
    assert resumed.out == kernlet(*command).out
    assert json.loads(Path("out.json").read_text()) == json.loads(kernlet(*command, "--json").out)


def test_options_that_cannot_go_together(kernlet, tmp_path):
    picture = DIGITS.with_name("digit.png")
    assert "-o" in kernlet("run", DIGITS, picture, "--resume", status=2).err
    assert "each frame" in kernlet("hands", "m", picture, "--track", "--resume", status=2).err
    assert ".json" in kernlet("classify", DIGITS, picture, "-o", "out.csv", status=1).err
    model = stand_ins.face_detector(tmp_path / "model")
    assert (
        "overwrite"
        in kernlet(
            "faces",
            model,
            picture,
            "-o",
            Path(model, "model.json") if Path(model).is_dir() else model,
            status=1,
        ).err
    )


@pytest.mark.parametrize("change", [["--interpolation=nearest"], ["--scale=0..1"], ["--resize=crop"], []])
def test_pictures_are_done_again_with_another_recipe(kernlet, monkeypatch, change):
    picture = DIGITS.with_name("digit.png")
    command = "run", DIGITS, picture, picture, "-o", "out.npy"
    counted(monkeypatch, Runner, stop_after=1)
    kernlet(*command, status=130)
    calls = counted(monkeypatch, Runner)
    kernlet(*command, *change, "--resume")
    assert bool(calls) == bool(change)
