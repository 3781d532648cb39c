"""Under a limit on address space, as docs/security.md advises for strangers' models."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import wasmtime

import kernlet as kl
from kernlet.backends.wasm.backend import WasmBackend
from tests.compiler.harness import graph_of
from tests.tiny_models import DIGITS

PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (8 * 10**9, 8 * 10**9))
import mmap, numpy as np, kernlet as kl
recorded = dict(np.load(f"{sys.argv[1]}/held_out.npz"))
def check(model, count):
    scores = model.predict(recorded["pixels"][:count])
    np.testing.assert_allclose(scores, recorded["outputs"][:count], atol=1e-4)
models = [kl.load(f"{sys.argv[1]}/digits.keras", backend=backend) for backend in ["wasm"] * 4 + ["cpu"]]
[check(model, count) for model in models[:4] for count in (2, 3)]

for room, count in [(400 * 10**6, 400_000), (10**7, 1)]:  # to run, and to compile
    used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
    with mmap.mmap(-1, 8 * 10**9 - used - room, prot=0):
        for model in models[-2:]:
            with np.testing.assert_raises_regex(kl.OutOfMemoryError, "limit of 7,629 MiB.*ulimit -v"):
                model.predict(np.broadcast_to(recorded["pixels"][0], (count, 8, 8, 1)), batch_size=count)
check(models[0], 2)
"""


@pytest.mark.linux
def test_many_instances_fit_and_running_out_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path))
    subprocess.run([sys.executable, "-c", PROGRAM, DIGITS], check=True, timeout=300)


def compiled():
    x = np.float32([1, 2, 3])
    executable = WasmBackend().compile(graph_of(kl.negative, x))
    assert executable.run([x])[0].tolist() == [-1, -2, -3]
    return executable


def test_a_compact_memory_still_checks_its_bounds():
    with mock.patch("kernlet.runtime.wasm.instance.address_limit", lambda: 8 * 10**9):
        instance = compiled()
    for address in (2**20, 2**31 - 16, -16):
        with pytest.raises(wasmtime.Trap, match="out of bounds"):
            instance.guest.lead(address, 1, 0, 0)


@pytest.mark.linux
def test_a_system_with_few_addresses_gets_a_compact_memory():
    import resource

    with open("/proc/self/statm") as sizes:  # noqa: PTH123
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, before[1]))
    try:
        with mock.patch("kernlet.runtime.wasm.instance.address_limit", lambda: None):
            compiled()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
