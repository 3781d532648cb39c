"""The `webgpu` backend at a browser's limits, and when its driver fails."""

import gc
import json
import os
import signal
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from kernlet.backends.registry import start_backend
from tests.compiler.harness import check, dot_tolerance, floats, gpu_variant, graph_of

pytestmark = pytest.mark.webgpu

SWIFTSHADER = "/usr/lib/chromium/vk_swiftshader_icd.json"


def test_every_schedule_reads_and_writes_across_pages(rng):
    weights, ids = floats(rng, 3, 3, 12, 12), np.int32([30, 0, 14, 30])

    def each(x, ids):
        rows = kl.reshape(x, (-1, 36))
        convs = kl.nn.conv2d(x, weights, padding="same"), kl.nn.depthwise_conv2d(x, weights[..., :1])
        sums = kl.sum(x, axis=1), kl.cumulative_sum(rows, axis=0), rows[:1] @ rows.mT
        return [*convs, *sums, kl.nn.softmax(rows[:, 1:]), kl.take(rows, ids, axis=0), x > 0]

    with mock.patch("tests.compiler.harness.backend", lambda _: gpu_variant("webgpu", binding_elements=1024)):
        check("webgpu", each, floats(rng, 1, 11, 12, 12), ids, absolute=dot_tolerance(108))


def test_weights_larger_than_a_buffer(rng):
    weights = rng.integers(-2, 3, (8200, 8200), np.int8).astype(np.float32)
    x = rng.integers(-2, 3, (1, 8200)).astype(np.float32)
    assert weights.nbytes > 2**28
    assert_array_equal(kl.jit(lambda x: x @ weights)(kl.asarray(x, device="webgpu")), x @ weights)


def test_more_workgroups_than_one_dimension_holds():
    x = np.arange(65535 * 256 + 1001, dtype=np.int32)
    assert_array_equal(-kl.asarray(x, device="webgpu"), -x)


def test_auto_passes_over_a_software_driver():
    backend = start_backend("webgpu")
    with mock.patch("kernlet.backends.registry.list_backends", lambda: ["webgpu", "cpu"]):
        assert start_backend("auto").name == ("cpu" if backend.device.is_software else "webgpu")
        with mock.patch.object(backend, "suits_auto", True):
            assert start_backend("auto") is backend


@pytest.fixture(scope="module")
def faulty_driver(tmp_path_factory):
    """The manifest of a driver that passes calls on to a real one."""
    real, folder = Path(os.environ.get("VK_ICD_FILENAMES", SWIFTSHADER)), tmp_path_factory.mktemp("driver")
    manifest = json.loads(real.read_text())
    library = manifest["ICD"]["library_path"]
    library = real.parent / library if "/" in library else library
    manifest["ICD"]["library_path"] = str(folder / "faulty.so")
    options = ["-shared", "-fPIC", f'-DDRIVER="{library}"', "-o", folder / "faulty.so"]
    subprocess.run(["cc", *options, Path(__file__).with_name("faulty_driver.c")], check=True)
    (folder / "faulty.json").write_text(json.dumps(manifest))
    return folder / "faulty.json"


@pytest.fixture
def fail(faulty_driver, tmp_path, monkeypatch):
    """Makes those Vulkan functions fail from then on, for a backend that starts during the test."""
    monkeypatch.setenv("VK_ICD_FILENAMES", str(faulty_driver))
    monkeypatch.setenv("FAULTS", str(tmp_path))
    return lambda *names: [(tmp_path / name).touch() for name in names]


@pytest.mark.parametrize(
    "functions",
    [
        ["vkQueueSubmit"],
        ["vkWaitSemaphores", "vkWaitForFences"],
        ["vkGetSemaphoreCounterValue", "vkGetFenceStatus"],
    ],
    ids=["submitting", "waiting", "polling"],
)
def test_a_lost_device_is_an_error(fail, functions):
    backend, x = gpu_variant("webgpu"), np.ones(3, np.float32)
    executable, data = backend.compile(graph_of(kl.negative, x)), backend.write(x)
    assert executable.run([x])[0].tolist() == [-1, -1, -1]
    fail(*functions)
    for attempt in (
        lambda: executable.run([x]),
        lambda: backend.run(executable, [data], [x.shape]),
        lambda: backend.read(data),
        lambda: backend.write(x),
        lambda: backend.time(list),
        lambda: backend.compile(graph_of(kl.abs, x)),
    ):
        with pytest.raises(kl.DeviceError, match=r"device is lost\. Start the process again"):
            attempt()


def test_a_driver_that_crashes_is_an_error():
    backend = gpu_variant("webgpu")
    data = backend.write(np.ones(3, np.float32))
    backend.device.worker._process.send_signal(signal.SIGKILL)
    with pytest.raises(kl.DeviceError, match="was lost: its process ended with status -9"):
        backend.read(data)


def test_a_failed_allocation_is_an_error_that_passes(fail, tmp_path):
    backend = gpu_variant("webgpu")
    fail("vkCreateBuffer")
    with pytest.raises(kl.DeviceError, match="no room"):
        backend.write(np.ones(1000, np.float32))
    (tmp_path / "vkCreateBuffer").unlink()
    assert backend.read(backend.write(np.ones(1000, np.float32))).sum() == 1000


def test_a_call_after_ctrl_c_gets_its_own_answer():
    backend = gpu_variant("webgpu")
    ones, twos = (backend.write(np.full(3, value, np.float32)) for value in (1, 2))
    with (
        mock.patch.object(backend.device.worker, "_receive", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        backend.read(ones)
    assert backend.read(twos).tolist() == [2, 2, 2]


def test_the_worker_ends_with_its_backend():
    process = gpu_variant("webgpu").device.worker._process
    gc.collect()
    assert process.returncode is not None


def test_a_loop_that_the_driver_would_cut_short_is_refused():
    backend = gpu_variant("webgpu")
    backend.device.loop_limit = 65535

    def count(ids):
        return kl.nn.segment_sum(ids * 0 + 1, ids, 2)

    few, many = np.ones(60_000, np.int32), np.ones(70_000, np.int32)
    assert backend.compile(graph_of(count, few)).run([few])[0].tolist() == [0, 60_000]
    with pytest.raises(kl.UnsupportedError, match="would stop it after 65,535"):
        backend.compile(graph_of(count, many))
