"""A folder holds one whole bundle, however an export ends."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

import kernlet as kl
from kernlet.exporters.web import folder as writer
from kernlet.exporters.web.folder import fingerprint, hashed_name, write_bundle
from tests.full_disk import PLACES, bytes_before, room_for

OWN = {"notes.txt": b"mine", "weights-2.bin": b"mine too", ".export-settings/keys.txt": b"and mine"}
FIXED_NAMES = "kernlet.mjs", "index.html"
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="it kills forked processes")
pytestmark = pytest.mark.filterwarnings("ignore:This process.*multi-threaded")


def bundle(model, release="today", name=hashed_name):
    weights = f"the weights of {model}".encode() * 40
    files = {name("weights.bin", weights): weights} | {
        key: f"{key} of {release}".encode() for key in FIXED_NAMES
    }
    listed = {key: fingerprint(content) for key, content in files.items()}
    return files | {"manifest.json": json.dumps({"format": "kernlet-bundle", "files": listed}).encode()}


NEW = bundle("the new model")
EARLIER = {
    "nothing": {},
    "another model": bundle("the old model"),
    "the first release": bundle("the old model", "the first release", lambda name, content: name),
}


def filled(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def contents(folder):
    """An empty folder counts too."""
    paths = [path for path in folder.rglob("*") if path.is_file() or not any(path.iterdir())]
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def assert_whole(folder, *bundles):
    """The loader and the page may be of either bundle, as each works with both."""
    found = contents(folder)
    (files,) = (files for files in bundles if files.get("manifest.json") == found.get("manifest.json"))
    for name, content in files.items():
        assert found[name] in ([other.get(name) for other in bundles] if name in FIXED_NAMES else [content])
    assert OWN.items() <= found.items()


def start_export(folder, files, step, interrupt):
    """In a child process, which calls `interrupt` before its step-th change to the disk."""

    def export():
        steps = itertools.count()

        def watch(event, arguments):
            changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if (changes or (event == "open" and arguments[2] & os.O_CREAT)) and next(steps) == step:
                interrupt()

        os.fsync = lambda descriptor: None  # it matters only to a power cut
        sys.addaudithook(watch)
        try:
            write_bundle(folder, files)
        except (kl.InputError, KeyboardInterrupt):
            os._exit(2)
        os._exit(3 if next(steps) > step else 0)

    process = multiprocessing.get_context("fork").Process(target=export)
    process.start()
    return process


def ended_at_each_step(tmp_path, before, files, interrupt):
    for step in itertools.count():
        folder = shutil.copytree(before, tmp_path / str(step))
        process = start_export(folder, files, step, interrupt)
        process.join()
        if not process.exitcode:
            assert step > 10
            return
        yield folder, process.exitcode


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise OSError(5, "Input/output error")


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@needs_fork
@pytest.mark.parametrize("earlier", EARLIER.values(), ids=EARLIER)
def test_a_kill_at_any_step_leaves_one_bundle_and_the_next_export_clears_up(tmp_path, earlier):
    later = bundle("a third model", "a later release")
    for folder, status in ended_at_each_step(tmp_path, filled(tmp_path / "site", OWN | earlier), NEW, kill):
        assert status == -signal.SIGKILL
        assert_whole(folder, earlier, NEW)
        write_bundle(folder, later)
        assert contents(folder) == OWN | later


@needs_fork
def test_a_second_kill_while_the_first_is_cleared_up(tmp_path):
    earlier, later = EARLIER["the first release"], bundle("a third model", "a later release")
    killed = ended_at_each_step(tmp_path, filled(tmp_path / "site", OWN | earlier), NEW, kill)
    before = next(folder for folder, _ in killed if contents(folder)["index.html"] == NEW["index.html"])
    for folder, _ in ended_at_each_step(tmp_path / "again", before, later, kill):
        assert_whole(folder, earlier, NEW, later)
        write_bundle(folder, later)
        assert contents(folder) == OWN | later


@needs_fork
def test_a_failure_at_any_step_is_reported_or_harmless(tmp_path):
    earlier = EARLIER["the first release"]
    for folder, status in ended_at_each_step(tmp_path, filled(tmp_path / "site", OWN | earlier), NEW, fail):
        expected = {2: earlier, 3: NEW}[status]
        assert (OWN | expected).items() <= contents(folder).items()


def test_a_write_that_fails_at_its_first_middle_or_last_byte(tmp_path, monkeypatch):
    earlier, write = EARLIER["the first release"], writer._write
    folder = filled(tmp_path, OWN | earlier)

    def cut_short(path, content):
        with room_for(bytes_before(place, len(content)) if path.name == name else len(content)):
            write(path, content)

    monkeypatch.setattr(writer, "_write", cut_short)
    copies = [f"{name}.earlier" for name in NEW if name in earlier]
    for name, place in itertools.product([*NEW, *copies], PLACES):  # noqa: B007
        with pytest.raises(kl.InputError, match=r"cannot write .*File too large"):
            write_bundle(folder, NEW)
        assert contents(folder) == OWN | earlier


@contextmanager
def paused_export(folder, monkeypatch, function):
    """An export of NEW waits in its first call of that function, and ends after the block."""
    has_paused, may_go_on, original = threading.Event(), threading.Event(), getattr(writer, function)

    def paused(*arguments):
        original(*arguments)
        if not has_paused.is_set():
            has_paused.set()
            may_go_on.wait()

    monkeypatch.setattr(writer, function, paused)
    thread = threading.Thread(target=write_bundle, args=[folder, NEW])
    thread.start()
    try:
        assert has_paused.wait(30)
        yield
    finally:
        may_go_on.set()
        thread.join()


def test_a_live_export_keeps_its_staging_folder(tmp_path, monkeypatch):
    other = EARLIER["another model"]
    with paused_export(filled(tmp_path, OWN), monkeypatch, "_write"):
        (staged,) = tmp_path.glob(".export-*/weights*")
        write_bundle(tmp_path, other)
        assert staged.exists() and (tmp_path / "manifest.json").read_bytes() == other["manifest.json"]
    assert contents(tmp_path) == OWN | NEW


def test_two_exports_never_switch_files_at_once(tmp_path, monkeypatch):
    with paused_export(tmp_path, monkeypatch, "_replace"), monkeypatch.context() as patch:
        patch.setattr(writer, "LOCK_SECONDS", 0.05)
        with pytest.raises(kl.InputError, match="another export is writing"):
            write_bundle(tmp_path, EARLIER["another model"])
    assert contents(tmp_path) == NEW


def test_a_file_that_a_server_has_open(tmp_path):
    """Windows neither replaces nor removes such a file."""
    earlier = EARLIER["another model"]
    (weights,) = filled(tmp_path, earlier).glob("weights*")
    with weights.open("rb"), (tmp_path / "manifest.json").open("rb") as manifest:
        threading.Timer(0.1, manifest.close).start()
        write_bundle(tmp_path, NEW)
        assert (tmp_path / "manifest.json").read_bytes() == NEW["manifest.json"]
    write_bundle(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def test_what_the_first_release_left_when_it_was_killed(tmp_path):
    old, new = (bundle(model, "the first release", lambda name, content: name) for model in ("old", "new"))
    staged = {name: content for name, content in new.items() if name != "weights.bin"}
    staged["weights.bin.earlier"] = old["weights.bin"]
    filled(filled(tmp_path, old | {"weights.bin": new["weights.bin"]}) / ".export-k2_x81qa", staged)
    write_bundle(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def test_a_released_bundle_is_replaced(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("formats") / "1.zip", tmp_path)
    kl.export(kl.exp, tmp_path, [(2,)])
    found = contents(tmp_path)
    listed = json.loads(found.pop("manifest.json"))["files"]
    assert listed == {
        name: {"bytes": len(data), "adler32": zlib.adler32(data)} for name, data in found.items()
    }


@pytest.mark.parametrize("name", ["manifest.json", "kernlet.mjs"])
def test_a_file_in_the_way_is_kept_and_so_are_copies_of_ours(tmp_path, name):
    before = {key: NEW[key] for key in FIXED_NAMES} | {name: b'{"name": "my app"}'}
    with pytest.raises(kl.InputError, match=f"{name} is not from an earlier export"):
        write_bundle(filled(tmp_path, before), NEW)
    assert contents(tmp_path) == before


def test_an_edited_page_is_kept(tmp_path):
    filled(tmp_path, EARLIER["another model"] | {"index.html": b"edited"})
    for _ in range(2):
        with pytest.warns(UserWarning, match="demo page was left out"):
            write_bundle(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"index.html": b"edited"}


def test_a_damaged_file_of_the_bundle_is_written_again(tmp_path):
    write_bundle(filled(tmp_path, NEW | {next(iter(NEW)): b"cut"}), NEW)
    assert contents(tmp_path) == NEW
