"""The cpu backend's threads, memory, cache and debug output."""

import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest

from kernlet.backends.cpu.backend import CpuBackend
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.passes import optimize
from kernlet.compiler.simd import lowering
from kernlet.engine.control import scan
from kernlet.ops import math as tm
from kernlet.ops import shapes
from kernlet.runtime.cpu.pool import Pool
from kernlet.runtime.cpu.processor import instruction_sets
from kernlet.runtime.cpu.weights import PACKED
from kernlet.support.errors import BackendUnavailableError
from tests.compiler.harness import backend, check, dot_tolerance, floats, graph_of, run
from tests.compiler.test_fusion import inverted_residual


def compiled(function, *arrays, threads=None):
    return backend("avx2").compile(graph_of(function, *arrays), threads)


def test_the_canaries_notice_a_write_past_a_buffer(rng):
    def overrun(target, group, views, output):
        launch = pointwise(target, group, views, output)
        first, *others = launch.views
        return replace(launch, views=(first, *(replace(view, offset=1) for view in others)))

    pointwise = lowering.pointwise
    with (
        mock.patch.object(lowering, "pointwise", overrun),
        pytest.raises(AssertionError, match="outside its buffers"),
    ):
        check("avx2", tm.tanh, floats(rng, 5))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_callers_and_more_threads_than_cores(rng, threads, monkeypatch):
    images = [floats(rng, 1, 28, 28, 16) for _ in range(8)]
    graph = graph_of(inverted_residual(rng, 16, 96), images[0])
    with mock.patch("os.cpu_count", lambda: 5):
        monkeypatch.setattr("kernlet.runtime.cpu.table.POOL", Pool())
    monkeypatch.setattr("kernlet.backends.cpu.backend.usable_threads", lambda asked: asked)
    alone, shared = (CpuBackend().compile(graph, count) for count in (1, threads))
    expected = [alone.run([image])[0] for image in images]
    with ThreadPoolExecutor(8) as callers:
        results = callers.map(lambda image: shared.run([image])[0], images * 50)
        for result, want in zip(results, expected * 50, strict=True):
            np.testing.assert_array_equal(result, want)


MANY_THREADS = """
import os, numpy as np
os.cpu_count = lambda: 64
from kernlet.backends.cpu import backend
from tests.compiler.harness import floats, graph_of
from tests.compiler.test_fusion import inverted_residual
backend.usable_threads = lambda asked: asked
rng = np.random.default_rng(0)
image = floats(rng, 2, 56, 56, 16)
graph = graph_of(inverted_residual(rng, 16, 96), image)
alone, *shared = (backend.CpuBackend().compile(graph, count) for count in (1, 16, 64))
for executable in shared * 50:
    np.testing.assert_array_equal(executable.run([image])[0], alone.run([image])[0])
"""


def test_16_and_64_threads(request):
    """In a process of its own, as helpers never end."""
    subprocess.run([sys.executable, "-c", MANY_THREADS], cwd=request.config.rootpath, check=True, timeout=120)


def test_a_run_releases_the_gil(rng):
    x = floats(rng, 1500, 1500)
    executable = compiled(lambda x: x @ x @ x, x, threads=1)
    runner = threading.Thread(target=executable.run, args=([x],))
    moments = [time.perf_counter()]
    runner.start()
    while runner.is_alive():
        moments.append(time.perf_counter())
    moments.append(time.perf_counter())
    assert np.diff(moments).max() < (moments[-1] - moments[0]) / 2


def test_idle_helpers_sleep(rng):
    x = floats(rng, 256, 256)
    compiled(lambda x: x @ x, x).run([x])
    time.sleep(0.3)
    start = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - start < 0.05


FORK = """
import os, numpy as np
from tests.compiler.harness import backend, graph_of
x = np.ones((256, 256), np.float32)
executable = backend("avx2").compile(graph_of(lambda x: x @ x, x))
executable.run([x])
child = os.fork()
right = (executable.run([x])[0] == 256).all()
os._exit(int(not right or (child and os.waitpid(child, 0)[1]) != 0))
"""


@pytest.mark.linux
def test_a_forked_child_and_a_second_process_can_run(request):
    for _ in range(2):  # the second loads its machine code from the disk cache
        subprocess.run([sys.executable, "-c", FORK], check=True, timeout=60, cwd=request.config.rootpath)


def test_a_chain_needs_two_buffers_at_a_time(rng):
    weights, x = floats(rng, 64, 64), floats(rng, 32, 64)

    def chain(x):
        for _ in range(10):
            x = tm.tanh(x @ weights)
        return x

    program = lowering.lower(optimize(graph_of(chain, x)), CpuBackend().machine.target)
    assert program.arena_bytes == 2 * x.nbytes


def test_batch_sizes_share_machine_code_and_packed_weights(rng, tmp_path, monkeypatch):
    cpu = CpuBackend()
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path))
    weights = floats(rng, 64, 32)
    gc.collect()
    executables, entries, others = [], [], len(PACKED)
    for batch in (840, 1680):  # both results fit in the cache; one that does not gets prefetches
        x = floats(rng, batch, 64)
        executables.append(cpu.compile(graph_of(lambda x: x @ weights, x)))
        np.testing.assert_allclose(executables[-1].run([x])[0], x @ weights, atol=dot_tolerance(64))
        entries.append(sorted(tmp_path.rglob("*")))
    assert entries[0] == entries[-1]
    assert len(PACKED) == others + 1
    del executables
    gc.collect()
    assert len(PACKED) == others


def test_a_cached_program_needs_no_schedule_and_is_never_another_graph(rng, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path))
    x, weights = floats(rng, 5, 3, 8), floats(rng, 8, 8)

    def deep(x, weights=weights, gain=0.5, fill=0.0, reverse=False):
        for _ in range(40):
            x = tm.tanh(x @ weights) * 0.1 + x * 0.9
        _, (sums,) = scan(
            lambda carries, items: ([carries[0] * gain + items[0]],) * 2, [x[0]], [x], reverse=reverse
        )
        return shapes.pad(sums, [(1, 0)] * 3, fill)

    def compare(**changes):
        graph = graph_of(partial(deep, **changes), x)
        got, want = (each.compile(graph).run([x])[0] for each in (CpuBackend(), ReferenceBackend()))
        np.testing.assert_allclose(got, want, atol=dot_tolerance(8 * 40))

    compare()
    with mock.patch("kernlet.backends.cpu.machine_code.lower", None):
        compare(weights=weights.copy())
    for change in {"weights": weights.T}, {"gain": 0.25}, {"fill": 1.0}, {"reverse": True}:
        compare(**change)


def test_a_profile_counts_arithmetic_and_bytes(rng):
    x, weights = floats(rng, 32, 64), floats(rng, 64, 64)
    (step,) = compiled(lambda x: tm.tanh(x @ weights), x).profile([x])
    assert step.flops == 2 * 32 * 64 * 64 + 32 * 64
    assert (
        2 * x.nbytes + weights.nbytes <= step.bytes <= 2 * x.nbytes + 1.5 * weights.nbytes
    )  # panels are padded


def test_an_unwritable_cache_costs_only_time(monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE", os.devnull)
    assert run("avx2", lambda x: x * 3, np.ones(2, np.float32))[0].tolist() == [3, 3]


def test_the_cache_keeps_processors_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path))
    machine = CpuBackend().machine
    for cpu in (machine.cpu, ""):
        replace(machine, cpu=cpu).assembler.object_code("define void @f() { ret void }")
    assert len(list((tmp_path / "kernels").iterdir())) == 2


@pytest.mark.parametrize("level", range(6))
def test_debug_levels_climb(rng, capsys, monkeypatch, level):
    backend("avx2")
    monkeypatch.setenv("KERNLET_DEBUG", str(level))
    run("avx2", tm.tanh, floats(rng, 5))
    signs = ["kernlet: schedules", "bytes of arena", "kernel pointwise(", "define void", ".globl"]
    printed = capsys.readouterr().err
    assert [sign for sign in signs if sign in printed] == signs[:level]


def test_the_target_can_be_forced_down(monkeypatch):
    for name in instruction_sets():
        monkeypatch.setenv("KERNLET_CPU", name)
        assert CpuBackend().machine.name == name
    monkeypatch.setenv("KERNLET_CPU", "mmx")
    with pytest.raises(BackendUnavailableError, match="KERNLET_CPU is 'mmx', but this processor runs: "):
        CpuBackend()
