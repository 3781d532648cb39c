"""What `webgpu` and `cuda` both promise."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.backends.registry import start_backend
from kernlet.runtime.gpu.device import DeviceFullError
from tests.compiler.harness import floats, gpu_variant, graph_of
from tests.tiny_models import DIGITS, tiny


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "float32", "float64", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_every_dtype_comes_back(gpu, rng, dtype, shape):
    array = rng.integers(3, size=shape).astype(dtype)
    tensor = kl.asarray(array, device=gpu)
    assert_array_equal(tensor, array, strict=True)
    assert_array_equal(tensor != 1, array != 1, strict=True)


def test_tensors_stay_on_the_device_and_blocks_are_used_again(gpu):
    device, x = start_backend(gpu).device, kl.ones((64, 64), device=gpu)

    def chain(x):
        for _ in range(20):
            x = kl.nn.softmax(x @ x + x)
        return x

    chain(x)
    with mock.patch.multiple(device, upload=None, download=None, allocate=None, load=None):
        result = chain(x)
    assert result.device == gpu
    assert_allclose(result, 1 / 64, rtol=1e-6)


def test_results_outlive_later_calls(gpu):
    double = kl.jit(lambda x: x + x)
    inputs = [kl.full((5,), float(number), device=gpu) for number in range(6)]
    results = [double(x) for x in inputs * 2]
    assert [float(result[0]) for result in results] == [0, 2, 4, 6, 8, 10] * 2


def test_a_model_from_many_threads(gpu):
    model = kl.load(DIGITS / "digits.keras", backend=gpu)
    with np.load(DIGITS / "held_out.npz") as recording, ThreadPoolExecutor(4) as callers:
        results = list(callers.map(model.predict, recording["pixels"][:, None]))
        assert_allclose(np.concatenate(results), recording["outputs"], rtol=2e-4)
    profile = model.profile(np.zeros((1, 8, 8, 1)))
    assert profile.seconds > 0 and not profile.host_steps


def test_state_is_carried(gpu):
    model, steps = kl.load(tiny("running_total"), backend=gpu), np.float32([[[1], [2]], [[3], [4]]])
    assert [model.predict(steps).ravel().tolist() for _ in range(2)] == [[3, 7], [6, 14]]


def test_a_bad_index_does_not_spoil_the_next_call(gpu):
    model = kl.load(tiny("squares"), backend=gpu)
    with pytest.raises(kl.InputError, match="out of range"):
        model.predict([[1, 5]])
    assert model.predict([[3, 4]]).ravel().tolist() == [9, 16]


def test_the_accelerator_and_the_pipeline_run_there(gpu):
    accelerator = kl.Accelerator({"use_lib": {"cuda": "tf-cuda"}.get(gpu, gpu)})
    total = accelerator.add(accelerator.define_array([1, 2]), accelerator.two_arr)
    assert (total.obj.device, accelerator.get_array(total)) == (gpu, [3, 4])
    a = kl.blas.pipeline.Tensor((2, 2), [1, 2, 3, 4], device=gpu)
    product = kl.blas.pipeline.sgemm(2, a, a)
    assert (product.device, product.transfer().tolist()) == (gpu, [10, 22, 22, 50])
    assert kl.time(lambda: kl.blas.pipeline.sscal(2, 1, a)).kernel_seconds > 0


def test_programs_share_their_weights_and_free_them(gpu, rng):
    backend, weights = gpu_variant(gpu), floats(rng, 512, 512)

    def used_bytes():
        gc.collect()
        figures = backend.memory()
        return figures["allocated_bytes"] - figures["idle_bytes"]

    executables = [
        backend.compile(graph_of(lambda x: x @ weights, floats(rng, rows, 512))) for rows in (1, 2)
    ]
    assert used_bytes() == weights.nbytes
    del executables
    assert used_bytes() == 0


def test_a_full_device_gives_up_its_idle_blocks_and_then_an_error(gpu):
    backend = gpu_variant(gpu)
    allocate = backend.device.allocate

    def limited(size):
        if backend.pool._allocated_bytes + size > 2**20:
            raise DeviceFullError(size)
        return allocate(size)

    with mock.patch.object(backend.device, "allocate", limited):
        backend.write(np.zeros(600_000, np.uint8))
        kept = backend.write(np.ones(700_000, np.uint8))
        with pytest.raises(kl.DeviceError, match=r"no room for 0\.6 MiB more"):
            backend.write(np.zeros(600_000, np.uint8))
    assert backend.read(kept).all()


def test_a_forked_child_gets_an_error(gpu):
    x = kl.ones(3, device=gpu)
    with mock.patch("os.getpid", lambda: -1), pytest.raises(kl.DeviceError, match="after a fork"):
        np.asarray(x)


def failure_to_start(name, preparation="", **environment):
    program = f"import sys; {preparation or 'pass'}; import kernlet as kl; kl.set_backend({name!r})"
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert f"BackendUnavailableError: backend {name!r} cannot start" in result.stderr.splitlines()[-1]
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("name", "package"), [("cuda", "cuda.bindings"), ("webgpu", "wgpu")])
def test_a_missing_extra_is_named(name, package):
    assert f"extra [{name}]" in failure_to_start(name, f"sys.modules[{package!r}] = None")


def test_a_missing_driver_is_named(gpu):
    assert "driver" in failure_to_start(gpu, VK_ICD_FILENAMES=os.devnull, CUDA_VISIBLE_DEVICES="")


def test_state_stays_on_the_device(gpu):
    model, device = kl.load(tiny("running_total"), backend=gpu), start_backend(gpu).device
    x = kl.ones((2, 1, 1), device=gpu)
    model(x)
    with mock.patch.object(device, "upload", None), mock.patch.object(device, "download", None), kl.tidy():
        model(x)
    assert model.predict(np.ones((2, 1, 1))).ravel().tolist() == [3, 3]
