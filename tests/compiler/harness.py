"""Runs a traced function on a backend and on `reference`, with canary bytes round every buffer."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest

from kernlet.backends import artifact_cache
from kernlet.backends.cpu.backend import CpuBackend
from kernlet.backends.cpu.machines import MACHINES, host_machine
from kernlet.backends.reference import ReferenceBackend
from kernlet.backends.registry import start_backend
from kernlet.compiler.gpu import lowering as gpu_lowering
from kernlet.compiler.simd import lowering
from kernlet.engine.tensor import apply
from kernlet.engine.tracing import trace
from kernlet.graph.elementwise import Apply
from kernlet.ops.math import promote
from kernlet.runtime.artifact import aligned
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.arenas import Arenas
from kernlet.runtime.cpu.processor import instruction_sets
from kernlet.runtime.gpu import memory as gpu_memory
from kernlet.runtime.wasm import instance as wasm

EPSILON = float(np.finfo(np.float32).eps)
SIZES = (1, 3, 5, 17)
SPECIALS = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], np.float32)

CANARY = 0xFF  # four of them are a NaN, so reading one shows too
GUARD_BYTES = 256

# Caches this small make even small tensors span several blocks and bands.
TINY_CACHES = "tiny-caches"
WASM = "wasm"
CPU_TARGETS = [*MACHINES, TINY_CACHES, WASM]
# With one multiprocessor, small tensors get the tiles and the teams of large ones.
GPU_TARGETS = ["webgpu", "webgpu-narrow", "cuda", "cuda-narrow"]


def on_gpu(name):
    """A test's parameter, with the mark that selects it."""
    return pytest.param(name, marks=getattr(pytest.mark, name.partition("-")[0]))


TARGETS = [*CPU_TARGETS, *map(on_gpu, GPU_TARGETS)]


def gpu_variant(name, **changes):
    usual = start_backend(name)
    return type(usual)(replace(usual.target, **changes))


@cache
def backend(name):
    """The cpu backend held to one target. Where this processor lacks that instruction set, the target's
    vectors and tiles are still used, and LLVM spells them in the instructions that there are."""
    if name in (WASM, "webgpu", "cuda"):
        return start_backend(name)
    if name in GPU_TARGETS:
        return gpu_variant(name.partition("-")[0], multiprocessors=1)
    available = {name: host_machine(name) for name in instruction_sets()}
    best = next(iter(available.values()))
    if name == TINY_CACHES:
        return CpuBackend(replace(best, target=replace(best.target, level1_bytes=256, level2_bytes=1024)))
    return CpuBackend(available.get(name) or replace(best, target=MACHINES[name].target))


@contextmanager
def canaries():
    """Gives every buffer bytes of its own with a guard zone on each side, and checks the zones afterwards."""
    allocate, write = buffers.allocate, wasm.Instance.write
    zones, arenas, instances = [], {}, []

    def spread_out(lives):
        offsets, size = {}, 0
        for buffer, _, _ in lives:
            offsets[buffer] = size
            size += aligned(buffer.size) + GUARD_BYTES
        size += 1 + 2 * len(arenas)  # no other allocation has an odd size
        arenas[size] = offsets
        return offsets, size

    def note_zones(arena):
        for buffer, offset in arenas.get(arena.size, {}).items():
            zones.append(arena[offset + buffer.size : offset + aligned(buffer.size) + GUARD_BYTES])

    def guarded(size):
        block = allocate(size + 2 * GUARD_BYTES)
        block[:] = CANARY
        inside = block[GUARD_BYTES : GUARD_BYTES + size]
        zones.extend((block[:GUARD_BYTES], block[GUARD_BYTES + size :]))
        note_zones(inside)
        return inside

    def write_guarded(instance, inputs):
        """A wasm instance has its arena inside its one memory."""
        arena = instance.guest.arena
        arena[:] = CANARY
        note_zones(arena)
        instances.append(instance)  # its memory must outlive the check
        write(instance, inputs)

    with (
        mock.patch.object(wasm.Instance, "write", write_guarded),
        mock.patch.object(buffers, "allocate", guarded),
        mock.patch("kernlet.runtime.cpu.arenas.SHARED", Arenas()),
        mock.patch.object(buffers, "allocate_result", guarded),
        mock.patch.object(lowering, "share_bytes", spread_out),
    ):
        yield
    assert zones and all((zone == CANARY).all() for zone in zones), "a kernel wrote outside its buffers"


@contextmanager
def exact_blocks():
    """On a GPU, every buffer gets a block of its own size to itself. The emulator checks each access."""

    def apart(lives):
        return {buffer: place for place, (buffer, _, _) in enumerate(lives)}, len(lives)

    with (
        mock.patch.object(gpu_lowering, "share_blocks", apart),
        mock.patch.object(gpu_memory, "block_size", lambda size: size + -size % 4 if size > 16 else 16),
    ):
        yield


def uncached():
    """For a graph that is built in another way than usual."""
    return mock.patch.object(artifact_cache, "FEWEST_CACHED_NODES", np.inf)


def elementwise(function, *operands):
    return apply(Apply(function), *promote(*operands))


def graph_of(function, *arrays):
    def outputs(*tensors):
        result = function(*tensors)
        return result if isinstance(result, list | tuple) else [result]

    return trace(outputs, [(array.shape, array.dtype) for array in arrays])


def run(target, function, *arrays):
    return backend(target).compile(graph_of(function, *arrays)).run(arrays)


def steps(function, *arrays, target="avx2"):
    return backend(target).compile(graph_of(function, *arrays)).profile(arrays)


def check(target, function, *arrays, relative=0.0, absolute=0.0, host_steps=()):
    """NaN and infinity must agree exactly. Runs with canaries, then twice with the real memory plan."""
    graph = graph_of(function, *arrays)
    expected = ReferenceBackend().compile(graph).run(arrays)
    with uncached(), exact_blocks() if target in GPU_TARGETS else canaries():
        results = [backend(target).compile(graph).run(arrays)]
    executable = backend(target).compile(graph)
    results += [executable.run(arrays), executable.run(arrays)]
    for result in results:
        for got, want in zip(result, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=relative, atol=absolute, strict=True)
    assert [step.name for step in executable.profile(arrays) if step.on_host] == list(host_steps)


def dot_tolerance(depth):
    """For a sum of that many products of `floats`, which are at most 1 in size."""
    return 4 * EPSILON * depth


def floats(rng, *shape, specials=False):
    values = rng.uniform(-1, 1, shape).astype(np.float32)
    if specials and values.size:
        values.flat[rng.integers(values.size, size=3)] = rng.choice(SPECIALS, 3)
    return values


def pick(rng, options):
    return options[rng.integers(len(options))]


def shape_of(rng, rank):
    return tuple(pick(rng, SIZES) for _ in range(rank))
