"""Whatever happens to the disk cache, a new process gives the right answer."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import kernlet as kl
from kernlet.cli import main
from kernlet.runtime.cpu.processor import instruction_sets
from kernlet.support.cache import MIB, Entry, cache_size, cached
from tests.full_disk import PLACES, bytes_before, room_for

# It has enough nodes for its whole Program to be cached, beside its kernels.
PROGRAM = """
import numpy as np, kernlet as kl
{before}
weights = np.random.default_rng(0).uniform(-0.2, 0.2, (24, 24)).astype(np.float32)
def deep(x, xp):
    for _ in range(30):
        x = xp.tanh(x @ weights) * 0.5 + x
    return x
x = np.linspace(-1, 1, 5 * 24, dtype=np.float32).reshape(5, 24)
np.testing.assert_allclose(kl.jit(lambda x: deep(x, kl))(x), deep(x.astype(float), np), atol=1e-3)
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
"""
NO_COMPILER = """
import kernlet.codegen.assembler
kernlet.codegen.assembler._parse = None
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path))
    return tmp_path / "kernels"


def start(before="", **settings):
    command = [sys.executable, "-B", "-c", PROGRAM.format(before=before)]
    return subprocess.Popen(command, env=os.environ | settings)


def is_right(before="", **settings):
    return start(before, **settings).wait(120) == 0


def test_concurrent_writers_leave_a_cache_that_is_whole(kernels):
    assert [writer.wait(120) for writer in [start() for _ in range(4)]] == [0] * 4
    assert not list(kernels.glob("*.*"))
    assert is_right(NO_COMPILER)


@pytest.mark.linux
def test_a_kill_during_a_write(kernels):
    assert start(FULL_DISK.format("SIG_DFL")).wait(120) == -signal.SIGXFSZ
    assert [path.stat().st_size for path in kernels.iterdir()] == [200]
    assert is_right()
    assert is_right(NO_COMPILER)


@pytest.mark.linux
def test_a_full_disk(kernels):
    assert is_right(FULL_DISK.format("SIG_IGN"))
    assert not list(kernels.iterdir())


@pytest.mark.parametrize("place", PLACES)
def test_a_write_that_fails_leaves_the_old_entry(kernels, place):
    Entry("key").write(b"old" * 100)
    (path,) = kernels.iterdir()
    with room_for(bytes_before(place, path.stat().st_size)):
        Entry("key").write(b"new" * 100)
    assert (Entry("key").read(), list(kernels.iterdir())) == (b"old" * 100, [path])


def test_damaged_entries(kernels):
    assert is_right()
    random = np.random.default_rng(0)
    for number, path in enumerate(sorted(kernels.iterdir())):
        flipped = bytearray(path.read_bytes())
        flipped[random.integers(len(flipped))] ^= 4
        path.write_bytes([flipped, path.read_bytes()[:-1], b""][number % 3])
    assert is_right()
    assert is_right(NO_COMPILER)


def test_an_entry_under_another_name_is_not_used(kernels):
    cached("first", lambda: b"1")
    (first,) = kernels.iterdir()
    cached("second", lambda: b"2")
    (second,) = set(kernels.iterdir()) - {first}
    first.replace(second)
    assert cached("second", lambda: b"again") == b"again"


def test_a_home_that_cannot_be_written(tmp_path):
    (home := tmp_path / "home").touch()  # permissions would not stop root, but a file in the way does
    assert is_right(HOME=str(home), XDG_CACHE_HOME="", KERNLET_CACHE="")


@pytest.mark.linux
def test_a_user_with_no_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "XDG_CACHE_HOME", "KERNLET_CACHE":
        monkeypatch.delenv(name, raising=False)
    assert is_right("import pwd; pwd.getpwuid = {}.__getitem__")
    assert list(tmp_path.iterdir()) == []


def test_a_home_shared_by_different_processors(kernels):
    seen = set()
    for name in instruction_sets():
        assert is_right(KERNLET_CPU=name)
        entries = set(kernels.iterdir())
        assert len(entries - seen) == len(entries) / (instruction_sets().index(name) + 1), "none is shared"
        seen = entries
    assert all(is_right(NO_COMPILER, KERNLET_CPU=name) for name in instruction_sets())


def test_the_limit_keeps_what_was_used_last(kernels, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE_MIB", "1")
    Entry("favourite").write(b"kept")
    for number in range(60):
        for path in kernels.iterdir():  # a second passes
            os.utime(path, (path.stat().st_mtime - 1,) * 2)
        assert Entry("favourite").read() == b"kept"
        Entry(str(number)).write(bytes(50_000))
        assert cache_size() <= MIB
    assert [Entry(key).read() for key in ("0", "59")] == [None, bytes(50_000)]


def test_a_limit_that_is_no_number_is_explained(kernels, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE_MIB", "2G")
    with pytest.raises(kl.InputError, match="whole number of MiB"):
        cached("key", bytes)


def test_the_command_clears_only_what_is_ours(kernels, capsys):
    cached("key", lambda: bytes(MIB))
    (download := kernels.parent / "downloads" / ("c0de" * 16)).mkdir(parents=True)
    theirs = {folder / "notes.txt" for folder in (kernels, kernels.parent, download.parent)}
    for path in download / "model.json", *theirs:
        path.write_text("text")
    for arguments, size in (["cache"], "1.0"), (["cache", "--clear"], "0.0"):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
        assert capsys.readouterr().out == f"{kernels.parent}: {size} MiB of 1,024\n"
    assert {path for path in kernels.parent.rglob("*") if path.is_file()} == theirs
