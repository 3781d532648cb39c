"""What the property suite's small tensors do not reach: every kind of tile, vector loads, and large teams."""

from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cuda.ptx import cuda_target, ptx_of
from kernlet.backends.webgpu.shaders import TARGET, webgpu_artifact
from kernlet.compiler.gpu import products, tiles
from kernlet.compiler.gpu.launch import GpuBuilder
from kernlet.compiler.gpu.lowering import lower
from kernlet.compiler.ir.verifier import InvalidKernelError
from kernlet.compiler.passes import optimize
from kernlet.runtime.webgpu.limits import BINDINGS, grid_of
from tests.compiler.harness import EPSILON, backend, check, dot_tolerance, floats, graph_of, pick
from tests.compiler.test_fusion import inverted_residual

H100 = cuda_target(132)


def optimized(function, *shapes):
    return optimize(graph_of(function, *(np.broadcast_to(np.float32(0), x) for x in shapes)))


def program_of(target, function, *shapes):
    return lower(optimized(function, *shapes), target)


def kernel_names(function, *shapes):
    return [launch.kernel.name for launch in program_of(H100, function, *shapes).launches()]


@pytest.mark.parametrize("seed", range(20))
def test_any_tile_gives_the_product(gpu, rng, seed):
    shape = [(1, 4), (2, 4), (4, 4), (8, 4), (8, 8)][seed % 5]
    fitting = tiles._tiles(backend(gpu).target)
    tile = pick(rng, [tile for tile in fitting if tile[2:4] == shape] or fitting)._replace(
        splits=pick(rng, (1, 1, 4))
    )
    rows, depth, columns = (side + pick(rng, (0, 4, 7)) for side in (tile.rows, 3 * tile.depth, tile.columns))
    channels = pick(rng, (3, 8))
    weights = floats(rng, 3, 2, channels, columns)

    def each(left, right, image):
        turned = kl.matrix_transpose(right) @ kl.matrix_transpose(left)
        conv = kl.nn.conv2d(image, weights, strides=(1, 2), dilations=(2, 1), padding="same")
        return [kl.nn.relu(left @ right) - left[..., :1], turned, conv]

    arrays = floats(rng, 2, rows, depth, specials=True), floats(rng, 2, depth, columns, specials=seed % 2)
    with mock.patch.object(products, "choose_tile", lambda *_: tile):
        check(gpu, each, *arrays, floats(rng, 2, 7, 11, channels), absolute=dot_tolerance(depth + 48))


@pytest.mark.parametrize("start", range(5))
def test_vectors_are_loaded_whole_only_where_they_are_aligned(target, rng, start):
    def each(x, y):
        part = x[1:, start : start + 8]
        joined = kl.concat([x[1:, :start], kl.tanh(part), part @ y, kl.nn.softmax(part)], axis=1)
        return [joined, part > 0, kl.sum(part, axis=0), kl.cumulative_sum(part, axis=0)]

    check(target, each, floats(rng, 38, pick(rng, (12, 14))), floats(rng, 8, 8), absolute=dot_tolerance(40))


@pytest.mark.parametrize("columns", [256, 1001, 4096])
def test_large_teams(target, rng, columns):
    def each(x, weights):
        centred = x - kl.max(x, axis=1, keepdims=True)
        running = kl.cumulative_sum(kl.astype(x * 9, kl.int32), axis=1)
        products = x[:1] @ weights.mT, x[:1] @ kl.reshape(weights, (-1, 8))
        return [centred, kl.any(x > 0.999, axis=1), kl.min(x.mT, axis=0), running, *products]

    check(target, each, floats(rng, 3, columns), floats(rng, 8, columns), absolute=dot_tolerance(columns))


@pytest.mark.parametrize("size", [(3, 3), (2, 11), (12, 1)])
def test_runs_of_window_outputs(target, rng, size):
    weights, image = floats(rng, *size, 32, 1), floats(rng, 2, 19, 23, 32, specials=True)

    def each(x):
        return [kl.nn.depthwise_conv2d(x, weights, padding="same"), kl.nn.max_pool2d(x, size, strides=1)]

    check(target, each, image, absolute=dot_tolerance(22))


def test_more_operands_than_bindings(gpu, rng):
    def total(*xs):
        per_row = sum(kl.tanh(xs[0][:, :1] * number) * x for number, x in enumerate(xs))
        return [sum(xs[1:], xs[0] @ xs[1]), per_row, kl.nn.softmax(sum(xs))]

    check(gpu, total, *(floats(rng, 8, 8) for _ in range(3 * BINDINGS)), absolute=256 * EPSILON)


def test_a_whole_quotient_is_exact(gpu):
    divisors = np.arange(1, 2000, dtype=np.float32)
    check(gpu, lambda x, y: [x / y, x // y], divisors * 7, divisors)


def test_padding_norms_and_activations_need_no_kernel(rng):
    names = kernel_names(inverted_residual(rng, 8, 48), (1, 56, 56, 8))
    assert names == ["product", "window", "product"]
    assert kernel_names(
        lambda x: kl.nn.conv2d(x, floats(rng, 3, 3, 8, 8), padding="same"), (9, 56, 56, 8)
    ) == ["product"]


def test_the_shape_chooses_the_schedule():
    assert kernel_names(kl.matmul, (1, 2048), (2048, 1000)) == ["matrix_vector"]
    assert kernel_names(kl.matmul, (49, 4608), (4608, 512)) == ["product", "sum_parts"]
    assert kernel_names(kl.nn.softmax, (128, 1000)) == ["reduce_rows"]


def test_a_large_product_loads_vectors_and_keeps_all_its_bits():
    (launch,) = program_of(H100, kl.matmul, (4096, 4096), (4096, 4096)).launches()
    ptx = ptx_of(launch.kernel).decode()
    accesses = [line for line in ptx.splitlines() if ".global" in line or ".shared." in line]
    assert all(".v4." in line for line in accesses if ".param" not in line)
    assert "fma.rn.f32" in ptx and not any(word in ptx for word in ("approx", "ftz", "tf32"))


def test_a_grid_larger_than_its_limit_gets_rows():
    (launch,) = webgpu_artifact(optimized(kl.negative, (2**24 + 1,)), TARGET).launches
    assert grid_of(launch.units) == (32769, 2)


def test_tensors_too_large_for_the_bindings_are_refused():
    with pytest.raises(kl.UnsupportedError, match="too large for WebGPU: they need 10 bindings"):
        webgpu_artifact(optimized(kl.negative, (2**27 + 1,)), TARGET)


def test_the_verifier_rejects_a_barrier_that_some_threads_miss():
    k = GpuBuilder("sample", 32, 1)
    with k.when(k.thread + k.unit < 5), k.loop(3):
        k.barrier()
    with pytest.raises(InvalidKernelError, match="miss a barrier"):
        k.finish()
