"""What a long-lived process does to a model: threads, forks, pickles, interrupts, and many calls."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cpu.backend import CpuBackend
from kernlet.support import resources

ROOT = Path(__file__).parents[2]
DIGITS, TINY = ROOT / "examples" / "digits" / "digits.keras", ROOT / "tests" / "tiny_models"
PIXELS = np.load(DIGITS.with_name("held_out.npz"))["pixels"].astype(np.float32)
EXPECTED = kl.load(DIGITS, backend="reference").predict(PIXELS)

PRELUDE = """
import gc, os, signal, sys, threading, time
import numpy as np, kernlet as kl
from tests.model.test_server import DIGITS, EXPECTED, PIXELS, TINY, check, resident_mib
"""


def check(model, count=50):
    np.testing.assert_allclose(model.predict(PIXELS[:count]), EXPECTED[:count], atol=1e-5)


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def run_alone(program):
    """In a process of its own, where a hang or a crash fails only this test."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program]
    subprocess.run(command, check=True, timeout=300, cwd=ROOT)


def test_eight_threads_share_two_models_and_their_first_calls():
    models = kl.load(DIGITS), kl.load(DIGITS, threads=2)
    with ThreadPoolExecutor(8) as callers:
        list(
            callers.map(lambda turn: check(models[turn % 2], (1, 7, 50)[turn % 3]), range(2400), timeout=120)
        )
    assert sum(thread.name.startswith("kernlet-") for thread in threading.enumerate()) < 8 * os.cpu_count()


@pytest.mark.linux
def test_children_forked_while_other_threads_run_and_compile():
    run_alone("""
model, stateful, stop = kl.load(DIGITS), kl.load(TINY / "running_total.keras"), threading.Event()
sequence = np.ones([extent or 3 for extent in stateful.inputs[0].shape], np.float32)
def keep(work):
    turn = 0
    while not stop.is_set():
        work(turn := turn + 1)
check(model)
jobs = lambda _: check(model), lambda turn: check(model, turn % 40 + 1), lambda _: stateful.predict(sequence)
threads = [threading.Thread(target=keep, args=[job]) for job in jobs]
[thread.start() for thread in threads]
try:
    for count in range(41, 49):
        if not (child := os.fork()):
            signal.alarm(60)
            check(model), check(model, count), stateful.predict(sequence)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
finally:
    stop.set()
""")


def test_a_thread_compiles_after_the_main_one_has_ended():
    run_alone("""
def serve():
    threading.main_thread().join()
    try:
        check(kl.load(DIGITS), 13)
    except BaseException:
        os._exit(1)
threading.Thread(target=serve).start()
""")


def test_a_spawned_process_gets_a_working_copy():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_allclose(
            pool.submit(kl.load(DIGITS).predict, PIXELS).result(120), EXPECTED, atol=1e-5
        )


def test_a_copy_has_the_options_and_the_state_but_needs_no_file(tmp_path):
    (path := tmp_path / "model.keras").write_bytes((TINY / "running_total.keras").read_bytes())
    model = kl.load(path, backend="reference")
    x = np.ones([extent or 3 for extent in model.inputs[0].shape], np.float32)
    first = model.predict(x)
    path.unlink()
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model)]
    second = model.predict(x)
    assert not np.array_equal(first, second)
    for other in copies:
        assert other.backend == "reference"
        np.testing.assert_array_equal(other.predict(x), second)


def test_a_shallow_copy_compiles_nothing():
    check(model := kl.load(DIGITS))
    with mock.patch.object(CpuBackend, "compile", side_effect=AssertionError):
        check(copy.copy(model))


def test_a_copy_has_the_custom_functions():
    path, gain, lock = TINY / "lambda_then_double.keras", kl.asarray(3.0), threading.Lock()
    model = pickle.loads(pickle.dumps(kl.load(path, custom={"Lambda": lambda x: x * gain + 1})))
    x = np.ones((1, *model.inputs[0].shape[1:]), np.float32)
    np.testing.assert_array_equal(model.predict(x), x * 8)
    with pytest.raises(kl.InputError, match="cannot be pickled, as one of its `custom` functions"):
        pickle.dumps(kl.load(path, custom={"Lambda": lambda x: x + lock.locked()}))


@pytest.mark.parametrize(
    ("setting", "quota", "threads"),
    [("", 6, 6), ("2", 6, 2), (" 3,1", 6, 3), ("64", 6, 6), ("0", 6, 6), ("many", 6, 6), ("", 1, 1)],
)
def test_the_default_number_of_threads(monkeypatch, setting, quota, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(resources, "allowed_cores", lambda: 8)
    with mock.patch.object(resources, "_quota", lambda: quota):
        assert resources.default_threads() == threads


@pytest.mark.parametrize(
    "limit",
    [
        "os.environ['OMP_NUM_THREADS'] = '1'",
        pytest.param("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", marks=pytest.mark.linux),
        # As a container with half a core shows it.
        pytest.param(
            "import builtins, io; real, name = open, '/sys/fs/cgroup/cpu.max'\n"
            "builtins.open = lambda path, *mode, **options: "
            "io.BytesIO(b'50000 100000') if path == name else real(path, *mode, **options)",
            marks=pytest.mark.linux,
        ),
    ],
    ids=["OMP_NUM_THREADS", "affinity", "cgroup"],
)
def test_one_allowed_core_starts_no_helper(limit):
    run_alone(f"{limit}\ncheck(kl.load(DIGITS))\nassert threading.active_count() == 1")


@pytest.mark.linux
def test_ctrl_c_ends_a_long_predict():
    run_alone("""
model, endless = kl.load(DIGITS), np.broadcast_to(PIXELS[0], (5_000_000, 8, 8, 1))
model.predict(endless[:100_000])
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
start = time.perf_counter()
try:
    model.predict(endless)
except KeyboardInterrupt:
    assert time.perf_counter() - start < 1.5
    check(model)
else:
    sys.exit("it ran to the end")
""")


def test_ctrl_c_at_each_call_into_llvm_leaves_it_usable():
    run_alone("""
import itertools
from llvmlite.binding import ffi, get_default_triple
os.environ["KERNLET_CACHE"], left = os.devnull, 0
def interrupt():
    global left
    if threading.current_thread() is threading.main_thread() and (left := left - 1) == 0:
        signal.raise_signal(signal.SIGINT)
def work():
    assert float(kl.jit(lambda x: kl.sum(x + 1))(kl.asarray(np.ones(9, np.float32)))) == 18
    gc.collect(1)
work()
signal.signal(signal.SIGINT, signal.default_int_handler)
ffi.register_lock_callback(interrupt, interrupt)
for turn in itertools.count(1):
    left = turn
    try:
        work()
    except KeyboardInterrupt:
        pass
    if left > 0:
        break
    (other := threading.Thread(target=get_default_triple, daemon=True)).start()
    other.join(20)
    assert not other.is_alive(), f"the lock was left taken in turn {turn}"
assert turn > 20 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
""")


def test_too_much_for_the_machine_is_an_error():
    model = kl.load(DIGITS)
    ours = r"the result of 1,000,000,000,000 samples needs 37252\.9 GiB"
    with pytest.raises(kl.OutOfMemoryError, match=r"allocate 36\.4 TiB" if sys.platform == "win32" else ours):
        model.predict(np.broadcast_to(PIXELS[0], (10**12, 8, 8, 1)))
    with pytest.raises(kl.UnsupportedError, match="too large"):
        model.predict(np.broadcast_to(PIXELS[0], (10**9, 8, 8, 1)), batch_size=10**9)
    check(model)


def test_too_much_for_a_container_is_an_error(tmp_path, monkeypatch):
    (limit := tmp_path / "memory.max").write_text(f"{2**28}\n")
    monkeypatch.setattr(resources, "MEMORY_LIMIT_FILES", [limit])
    with pytest.raises(kl.OutOfMemoryError, match=r"may have 0\.2 GiB\. Use a smaller input or batch_size"):
        kl.load(DIGITS).predict(np.broadcast_to(PIXELS[0], (10**6, 8, 8, 1)), batch_size=10**6)


@pytest.mark.linux
def test_a_refused_allocation_is_an_error():
    run_alone("""
import resource
models = [kl.load(DIGITS, backend=backend) for backend in ("cpu", "reference")]
[check(model) for model in models]
room = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 2**28
resource.setrlimit(resource.RLIMIT_AS, (room, room))
for model in models:
    with np.testing.assert_raises(kl.OutOfMemoryError):
        model.predict(np.broadcast_to(PIXELS[0], (500_000, 8, 8, 1)), batch_size=500_000)
    check(model)
""")


@pytest.mark.linux
def test_single_calls_do_not_grow_memory():
    run_alone("""
model = kl.load(DIGITS)
check(model, 1)
before = resident_mib()
for turn in range(100_000):
    model.predict(PIXELS[turn % 50, None])
assert (growth := resident_mib() - before) < 5, growth
""")


@pytest.mark.linux
def test_memory_levels_off_over_a_thousand_batch_sizes():
    run_alone("""
model, sizes = kl.load(TINY / "teachable.keras"), []
for count in np.random.default_rng(0).permutation(1000) + 1:
    model.predict(np.ones((count, 4, 4, 3), np.float32))
    sizes.append(resident_mib())
assert (growth := max(sizes[750:]) - max(sizes[:500])) < 5, growth
""")


@pytest.mark.linux
def test_memory_levels_off_as_models_come_and_go():
    run_alone("""
gc.disable()  # the last reference frees a model's weights and code, with no wait for the collector
sizes = []
for turn in range(200):
    check(kl.load(DIGITS), 1)
    assert kl.memory().backend["packed_weight_bytes"] == 0
    gc.collect(1)
    sizes.append(resident_mib())
assert (growth := max(sizes[150:]) - max(sizes[:100])) < 2, growth
""")
