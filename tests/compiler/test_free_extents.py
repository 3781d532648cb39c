"""One compilation, at many shapes, against `reference` traced afresh at each."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import nn
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.simd import lowering
from kernlet.engine.control import scan
from kernlet.engine.families import Family
from kernlet.graph.extents import substitute
from kernlet.ops.shapes import lookup, pad
from kernlet.runtime.artifact import aligned
from kernlet.runtime.cpu import arenas, buffers
from tests.compiler.harness import CANARY, GPU_TARGETS, GUARD_BYTES, WASM, backend, floats, graph_of, uncached

_weights = np.random.default_rng(0)
W = {shape: floats(_weights, *shape) / 4 for shape in [
    (5, 5), (24, 40), (3, 3, 5, 7), (5, 5, 5, 1), (1, 1, 5, 20), (3, 3, 20, 1), (3, 3, 32, 32),
    (2, 2, 5, 5), (3, 5, 6), (200, 5),
]}  # fmt: skip
LENGTHS = 37, 1, 2, 3, 5, 8, 16, 33, 64, 131


def attention(x):
    heads = kl.permute_dims(kl.reshape(x, (x.shape[0], -1, 2, 12)), (0, 2, 1, 3))
    return nn.attention(heads, heads * 0.5, heads, causal=True)


def recurrence(x):
    def step(carries, items):
        return [state := kl.tanh(carries[0] @ W[5, 5] + items[0])], [state]

    steps = kl.moveaxis(x, 1, 0)
    return [scan(step, [steps[0] * 0], [steps], reverse=way)[1][0] for way in (False, True)]


def inverted_residual(x):
    wide = nn.relu(nn.conv2d(x, W[1, 1, 5, 20]))
    return [nn.depthwise_conv2d(wide, W[3, 3, 20, 1], strides=2, padding="same") + 1]


def channels_first(x):
    return kl.moveaxis(nn.conv2d(kl.moveaxis(x, 1, -1), W[3, 3, 5, 7], padding="same"), -1, 1)


def pools(x):
    return [pool(x, 3, strides=2, padding="same") for pool in (nn.max_pool2d, nn.average_pool2d)]


def skip_connection(x):
    return kl.concat([x, nn.conv2d_transpose(nn.max_pool2d(x, 2), W[2, 2, 5, 5], strides=2)], axis=-1)


# Each with the shapes of its inputs, in which a letter is free.
CASES = {
    "product": (lambda x: nn.relu(x @ W[24, 40] + 1), "b n 24"),
    "product_of_free_matrices": (lambda x, y: kl.tanh(x @ y), "n m", "m b"),
    "product_with_a_transpose": (lambda x: x @ x.mT + x[..., :1], "b n 5"),
    "attention": (attention, "b n 24"),
    "softmax": (lambda x: [nn.softmax(x), nn.log_softmax(x, 0)], "m n"),
    "means": (lambda x: [kl.mean(x, axis) for axis in (0, 1, 2, (0, 1), None)], "b n m"),
    "largest": (lambda x: [kl.argmax(x, -1), kl.max(x, 0), kl.any(x > 0.9, -1)], "m n"),
    "running_sums": (lambda x: [kl.cumulative_sum(x, axis=axis) for axis in (0, 1)], "m n"),
    "transposes": (lambda x: [x.mT * 2, kl.reshape(x.mT, (-1,)), x[::-1, ::2] > 0], "m n"),
    "broadcasts": (lambda x, y: kl.where(x > y[:, None], x, x[:1]), "m n", "m"),
    "joins": (lambda x, y: pad(kl.concat([x, y + 1], axis=1), [(1, 0), (2, 3)], 5), "b n", "b m"),
    "positions": (lambda x: x + kl.arange(x.shape[0])[:, None] / x.shape[0], "n 5"),
    "table_of_positions": (lambda x: x @ kl.asarray(W[200, 5])[: x.shape[0]].mT, "n 5"),
    "lookups": (lambda x: lookup(x, kl.argmin(x, 0)), "m n"),
    "recurrence": (recurrence, "b n 5"),
    "conv": (lambda x: nn.conv2d(x, W[3, 3, 5, 7], padding="same"), "b m n 5"),
    "strided_conv": (lambda x: nn.conv2d(x, W[3, 3, 5, 7], strides=2, padding="same"), "1 m n 5"),
    "conv1d": (lambda x: nn.conv1d(x, W[3, 5, 6], padding="causal", dilations=2), "b n 5"),
    "channels_first": (channels_first, "b 5 m n"),
    "winograd": (lambda x: nn.conv2d(x, W[3, 3, 32, 32], padding="same") + x, "1 m n 32"),
    "depthwise": (lambda x: nn.depthwise_conv2d(x, W[5, 5, 5, 1], padding="same") + x, "b m n 5"),
    "inverted_residual": (inverted_residual, "b m n 5"),
    "pools": (pools, "1 m n 5"),
    "skip_connection": (skip_connection, "1 M N 5"),
}  # fmt: skip


def sizes(rng):
    yield {"b": 3, "m": 21, "n": 37}
    for n in LENGTHS[1:]:
        yield {"b": int(rng.integers(2, 5)), "m": int(rng.choice(LENGTHS[2:-2])), "n": n}


def inputs_of(rng, patterns, size):
    size = size | {name.upper(): 2 * extent for name, extent in size.items()}
    return [floats(rng, *(size.get(x) or int(x) for x in pattern.split())) for pattern in patterns]


@contextmanager
def guarded_arenas():
    """Each run has a new arena of canaries, in which the buffers lie apart."""
    allocate, blocks, plans = buffers.allocate, [], []

    def spread_out(lives):
        offsets, size = {}, 0
        for buffer, _, _ in lives:
            offsets[buffer], size = size, size + aligned(buffer.size) + GUARD_BYTES
        plans.append(offsets)
        return offsets, size

    def guarded(size):
        (block := allocate(size + 2 * GUARD_BYTES))[:] = CANARY
        blocks.append(block)
        return block[GUARD_BYTES:-GUARD_BYTES]

    def run(executable, arrays, values):
        with mock.patch.object(arenas, "SHARED", arenas.Arenas()) as shared:
            results = executable.run(arrays)
            memory = shared._pop().memory
        zones = [x for block in blocks for x in (block[:GUARD_BYTES], block[-GUARD_BYTES:])]
        for buffer, offset in plans[0].items():
            zones.append(memory[substitute(offset + buffer.size, values.get) :][:GUARD_BYTES])
        assert all((zone == CANARY).all() for zone in zones), "a kernel wrote outside its buffers"
        return results

    with (
        uncached(),
        mock.patch.object(lowering, "share_bytes", spread_out),
        mock.patch.multiple(buffers, allocate=guarded, allocate_result=guarded),
    ):
        yield run


@pytest.mark.parametrize("case", CASES)
def test_one_compilation_serves_every_shape(target, rng, case):
    function, *patterns = CASES[case]
    free = {
        (x, y)
        for x, pattern in enumerate(patterns)
        for y, name in enumerate(pattern.split())
        if name.isalpha()
    }
    has_canaries = target not in (WASM, *GPU_TARGETS, "avx2")  # which keep the real memory plan
    family, made = Family(backend(target), free=free), []
    with guarded_arenas() if has_canaries else nullcontext() as guarded_run:
        for size in sizes(rng):
            if size["n"] == 1 and any(x.startswith("n") for x in patterns):
                continue  # a first axis of 1 gets code of its own
            arrays = inputs_of(rng, patterns, size)
            types = [(x.shape, x.dtype) for x in arrays]
            compiled, general = family.compiled(function, types)
            made += filter(None, [general])
            assert len(made) == 1, f"it was compiled again for {size}"
            assert not compiled.executable.host_steps()
            values = made[0].signature.match(types)
            got = (
                guarded_run(compiled.executable, arrays, values)
                if has_canaries
                else compiled.executable.run(arrays)
            )
            for result, want in zip(
                got, ReferenceBackend().compile(graph_of(function, *arrays)).run(arrays), strict=True
            ):
                assert_allclose(result, want, rtol=1e-5, atol=5e-5, strict=True, err_msg=str(size))
