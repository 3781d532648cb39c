"""The `webgpu` backend at a browser's limits, and when its driver fails."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from kernlet.backends.registry import start_backend
from tests.compiler.harness import check, dot_tolerance, floats, gpu_variant, graph_of

pytestmark = pytest.mark.webgpu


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


def test_a_lost_device_is_an_error():
    backend, x = gpu_variant("webgpu"), np.ones(3, np.float32)
    executable, data = backend.compile(graph_of(kl.negative, x)), backend.write(x)
    backend.run(executable, [data], [x.shape])
    backend.device.gpu.destroy()
    for attempt in (
        lambda: backend.run(executable, [data], [x.shape]),
        lambda: backend.read(data),
        lambda: backend.write(x),
    ):
        with pytest.raises(kl.DeviceError, match=r"lost.*Start the process again"):
            attempt()


def test_a_failed_allocation_is_an_error():
    import wgpu

    backend = gpu_variant("webgpu")
    refusal = mock.Mock(side_effect=wgpu.GPUOutOfMemoryError("Not enough memory left."))
    with (
        mock.patch.object(backend.device.gpu, "create_buffer", refusal),
        pytest.raises(kl.DeviceError, match="no room"),
    ):
        backend.write(np.ones(3))


def test_a_loop_that_the_driver_would_cut_short_is_refused():
    backend = gpu_variant("webgpu")
    backend.device._loop_limit = 65535

    def count(ids):
        return kl.nn.segment_sum(ids * 0 + 1, ids, 2)

    few, many = np.ones(60_000, np.int32), np.ones(70_000, np.int32)
    assert backend.compile(graph_of(count, few)).run([few])[0].tolist() == [0, 60_000]
    with pytest.raises(kl.UnsupportedError, match="would stop it after 65,535"):
        backend.compile(graph_of(count, many))
