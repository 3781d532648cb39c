"""Backends for tests to run on. conftest.py offers them to every folder."""

import pytest

import kernlet as kl
from kernlet.runtime.recent import Cache

ON_GPUS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("webgpu", "cuda")]


@pytest.fixture(params=["reference", "cpu", "compiled", "wasm", *ON_GPUS])
def anywhere(request, monkeypatch, emulator):
    """On each backend, and on `cpu` with even small ops compiled."""
    if request.param == "compiled":
        monkeypatch.setenv("KERNLET_FORCE_COMPILE", "1")
    Cache.clear_all()
    kl.set_backend("cpu" if request.param == "compiled" else request.param)
    yield request.param
    kl.set_backend("cpu")
    Cache.clear_all()


class Boxes(kl.Backend):
    """A device: its data are numbers, and it counts the trips to and from the host."""

    def __init__(self):
        self.held, self.writes, self.reads = {}, 0, 0

    def write(self, array):
        self.writes += 1
        self.held[self.writes] = array.copy()
        return self.writes

    def read(self, data):
        self.reads += 1
        return self.held[data]

    def dispose(self, data):
        del self.held[data]


@pytest.fixture
def boxes():
    backend = Boxes()
    kl.register_backend("boxes", lambda: backend)
    yield backend
    kl.remove_backend("boxes")
