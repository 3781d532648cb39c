"""The `cuda` backend's code, graphs and DLPack."""

import ctypes
import gc
from functools import partial
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from benchmarks.gpu_models import SHAPES, Layers
from kernlet.backends.registry import start_backend
from kernlet.compiler.gpu.launch import GpuBuilder
from kernlet.engine.tracing import trace
from tests.compiler.harness import check, dot_tolerance, floats, gpu_variant, graph_of
from tests.gpu.assembling import MULTIPROCESSORS, spills
from tests.tiny_models import tiny

pytestmark = pytest.mark.cuda
# A real GPU does not report these faults, and a real driver keeps no list of calls.
on_emulator = pytest.mark.emulator


@pytest.mark.parametrize("architecture", MULTIPROCESSORS)
@pytest.mark.parametrize("model", SHAPES, ids=lambda model: model.__name__)
def test_ptxas_takes_every_kernel_and_spills_nothing(model, architecture):
    graph = trace(lambda x: [Layers().call(model, x)], [(SHAPES[model], np.dtype("float32"))])
    results = spills(graph, architecture)
    assert len(results) > 8 and [result for result in results if result[1]] == []


@pytest.mark.parametrize("architecture", MULTIPROCESSORS)
def test_sgemm_spills_nothing(architecture):
    square = np.broadcast_to(np.float32(0), (4096, 4096))
    graph = graph_of(lambda a, b: [a @ b, a @ b.mT * a[0, 0] + b], square, square)
    assert [size for _, size in spills(graph, architecture)] == [0, 0]


@on_emulator
@pytest.mark.parametrize("function", [kl.matmul, lambda x, y: kl.sum(x + y, axis=1)])
def test_the_emulator_notices_a_missing_barrier(emulator, rng, function):
    with mock.patch.object(GpuBuilder, "barrier"), pytest.raises(kl.DeviceError):
        check("cuda", function, floats(rng, 64, 64), floats(rng, 64, 64), absolute=dot_tolerance(64))
    assert "shared memory" in emulator.fault


@on_emulator
@pytest.mark.parametrize(
    ("method", "fault"), [("is_aligned", "misaligned"), ("extent", "outside its buffers")]
)
def test_the_emulator_notices_a_bad_address(emulator, rng, method, fault):
    wrong = {"is_aligned": lambda k, view: True, "extent": lambda k, count: k.value(count + 1)}[method]
    with mock.patch.object(GpuBuilder, method, wrong), pytest.raises(kl.DeviceError):
        check("cuda", lambda x: -x[1:], floats(rng, 65))
    assert fault in emulator.fault


@on_emulator
def test_a_recurrent_model_is_one_graph_and_leaves_nothing_behind(emulator):
    model = kl.load(tiny("stateful_lstm"), backend="cuda")
    x = np.zeros([extent or 3 for extent in model.inputs[0].shape], np.float32)
    model.predict(x)
    emulator.calls.clear()
    model.predict(x)
    assert [name for name in emulator.calls if "Launch" in name or "Alloc" in name] == ["cuGraphLaunch"]
    emulator.calls.clear()
    del model
    gc.collect()
    assert {"cuGraphExecDestroy", "cuGraphDestroy"} <= set(emulator.calls)


def test_an_allocation_that_is_too_large_is_an_error():
    with pytest.raises(kl.DeviceError, match="no room"):
        gpu_variant("cuda").pool.block(2**44)


class Foreign:
    """Another library's view of a tensor's memory. `view` only sets its shape, strides and offset."""

    def __init__(self, tensor, view=lambda array: array):
        from kernlet.runtime.cuda.dlpack import Loan

        self.loan = Loan(tensor.backend_data.block.handle, tensor.shape, tensor.dtype)
        self.loan.tensor, self.view = tensor, view

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        assert stream == 1
        capsule = self.view(np.asarray(self.loan)).__dlpack__()
        fields(capsule).device[0] = 2
        return capsule


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def fields(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


def test_a_capsule_points_at_the_tensor_and_keeps_its_memory():
    x = kl.asarray(np.int32([[1, 2, 3], [4, 5, 6]]), device="cuda")
    address, capsule = x.backend_data.block.handle, x.__dlpack__(stream=1, max_version=(1, 0))
    tensor = fields(capsule)
    assert x.__dlpack_device__() == tuple(tensor.device) == (2, 0)
    assert (tensor.data, tensor.shape[: tensor.rank], list(tensor.dtype)) == (address, [2, 3], [0, 32, 1, 0])
    copied = x.__dlpack__(copy=True)
    assert fields(copied).data != address
    del x, copied
    new = partial(kl.asarray, np.zeros(6, np.int32), device="cuda")
    assert new().backend_data.block.handle != address
    del capsule
    assert new().backend_data.block.handle == address


def test_a_contiguous_array_is_shared_and_kept_alive():
    x = kl.arange(12.0, device="cuda")
    address, shared = (
        x.backend_data.block.handle,
        kl.from_dlpack(Foreign(x, lambda array: array[4:]), copy=False),
    )
    del x
    kl.zeros(12, device="cuda")
    assert (shared.device, shared.backend_data.block.handle) == ("cuda", address + 16)
    assert (shared * 2).tolist() == list(range(8, 24, 2))


@pytest.mark.parametrize("view", [lambda x: x[1:], lambda x: x[::-2], lambda x: x.reshape(3, 4).T])
def test_any_other_array_is_copied(view):
    foreign = Foreign(kl.arange(12.0, device="cuda"), view)
    assert_array_equal(kl.from_dlpack(foreign) + 0, view(np.arange(12.0)))
    with pytest.raises(BufferError, match="only a contiguous"):
        kl.from_dlpack(foreign, copy=False)


def test_the_host_gets_a_copy_when_it_asks():
    x = kl.arange(3.0, device="cuda")
    assert (
        np.from_dlpack(x, device="cpu").tolist()
        == kl.from_dlpack(Foreign(x), device="cpu").tolist()
        == [0, 1, 2]
    )


@on_emulator
def test_a_consumer_on_another_stream_waits(emulator):
    start_backend("cuda")
    emulator.waits.clear()
    for stream in (None, -1, 1, 77):
        kl.ones(3, device="cuda").__dlpack__(stream=stream)
    assert emulator.waits == [77]
