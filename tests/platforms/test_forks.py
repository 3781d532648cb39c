"""A fork at any moment leaves a parent and a child that both work, and that both end normally."""

import subprocess
import sys

import pytest

from tests.compiler.harness import on_gpu
from tests.tiny_models import DIGITS

pytestmark = pytest.mark.linux

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np, kernlet as kl
folder, backend = sys.argv[1:]
recorded = dict(np.load(f"{folder}/held_out.npz"))
def work(backend=backend):
    model = kl.load(f"{folder}/digits.keras", backend=backend)
    np.testing.assert_allclose(model.predict(recorded["pixels"][:2]), recorded["outputs"][:2], atol=1e-4)
    return model
def in_child(function):
    if not (child := os.fork()):
        signal.alarm(20)
        function()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
def fork_during(is_the_moment, until_the_child_ends=False):
    '''Another thread works. It pauses at the first call for which that holds, and this one forks.'''
    reached, ended = threading.Event(), threading.Event()
    def watch(frame, event, _):
        if is_the_moment(frame):
            sys.setprofile(None), reached.set(), ended.wait(60 if until_the_child_ends else 0.1)
    (other := threading.Thread(target=lambda: (sys.setprofile(watch), work()))).start()
    assert reached.wait(60)
    start = time.monotonic()
    in_child(work)
    assert time.monotonic() - start < 25, "the fork gave up waiting"
    ended.set(), other.join()
"""


def run(program, backend):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program, DIGITS, backend]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


MOMENTS = {
    "importing h5py": ("reference", "frame.f_globals['__name__'] == 'h5py._hl.dataset'"),
    "importing LLVM": ("cpu", "frame.f_globals['__name__'] == 'llvmlite.binding.orcjit'"),
    "reading weights": ("reference", "frame.f_code.co_name == 'make_fid'"),
    "in a cached property": (
        "reference",
        "frame.f_back and frame.f_back.f_code.co_qualname == 'cached_property.__get__' "
        "and frame.f_globals['__name__'] == 'kernlet.graph.core'",
    ),
    "in wasmtime": ("wasm", "frame.f_code.co_name == 'wasmtime_instance_new'"),
}


@pytest.mark.processes
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_fork_during_a_first_load(moment):
    backend, condition = MOMENTS[moment]
    run(f"fork_during(lambda frame: {condition})", backend)


@pytest.mark.processes
def test_a_fork_while_reading_weights_after_the_user_imported_h5py():
    run(f"import h5py; fork_during(lambda frame: {MOMENTS['reading weights'][1]})", "reference")


@pytest.mark.parametrize("backend", [on_gpu("webgpu"), on_gpu("cuda")])
def test_a_child_ends_normally_and_leaves_its_parents_gpu_alone(backend, emulator):
    program = """
model = work()
def child():
    with np.testing.assert_raises_regex(kl.DeviceError, "after a fork"):
        work()
    work("cpu")
in_child(child), in_child(list), work()
"""
    run("from tests.gpu.emulator.driver import install; install()" * bool(emulator) + program, backend)


@pytest.mark.processes
def test_a_fork_during_a_download():
    program = """
import functools, http.server
os.environ["KERNLET_CACHE"] = os.devnull  # or the parent would find the child's copy
class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *details): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder))
threading.Thread(target=server.serve_forever, daemon=True).start()
folder = f"http://127.0.0.1:{server.server_port}"
fork_during(lambda frame: frame.f_code.co_name == "iter_content", until_the_child_ends=True)
"""
    run(program, "reference")
