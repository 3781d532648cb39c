"""The `cpu` backend on AArch64. `.ci/neon` runs this under qemu, beside the kernels' own tests."""

import ctypes
import threading
from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cpu.backend import CpuBackend
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool
from tests.compiler.harness import backend, check, dot_tolerance, floats, graph_of
from tests.tiny_models import DIGITS

pytestmark = pytest.mark.neon

# From the Arm architecture manual: FMLA on four floats, by a vector and by an element, as (mask, bits).
FMLA = [(0xFFE0FC00, 0x4E20CC00), (0xFFC0F400, 0x4F801000)]
RET = 0xD65F03C0


def test_the_code_that_runs_is_neon():
    """Elsewhere the target `neon` of tests/compiler has NEON's tiles, but the host's instructions."""
    assert backend("neon").machine.name == "neon"
    rng, libraries, sizes = np.random.default_rng(0), [], []

    def load(code):
        libraries.append(Library(code))
        sizes.append(len(code))
        return libraries[-1]

    weights = floats(rng, 64, 48)
    with mock.patch("kernlet.backends.cpu.backend.Library", load):
        check("neon", lambda x: x @ weights, floats(rng, 24, 64), absolute=dot_tolerance(64))
    words = (ctypes.c_uint32 * (sizes[-1] // 4)).from_address(libraries[-1].address)
    assert any(word & mask == bits for word in words for mask, bits in FMLA)


def test_the_example_gives_what_keras_gave():
    recorded = np.load(DIGITS / "held_out.npz")
    model = kl.load(DIGITS / "digits.keras", backend="cpu")
    np.testing.assert_allclose(model.predict(recorded["pixels"]), recorded["outputs"], rtol=2e-4)
    assert not model.profile(recorded["pixels"]).host_steps


def test_helpers_share_the_work(monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = floats(rng, 192, 128), floats(rng, 128, 96)
    before = set(threading.enumerate())
    with mock.patch("os.cpu_count", lambda: 3):
        pool = Pool()
    monkeypatch.setattr("kernlet.runtime.cpu.table.POOL", pool)
    monkeypatch.setattr("kernlet.backends.cpu.backend.usable_threads", lambda asked: asked)
    executable = CpuBackend().compile(graph_of(lambda x: x @ weights, x), threads=3)
    for _ in range(10):
        np.testing.assert_allclose(executable.run([x])[0], x.astype(float) @ weights, atol=dot_tolerance(128))
    assert {thread.name for thread in set(threading.enumerate()) - before} == {"kernlet-1", "kernlet-2"}
