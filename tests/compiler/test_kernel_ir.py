"""The kernel IR's verifier and printer, and the code that real targets get from it."""

import re

import pytest

from kernlet.backends.cpu.machines import MACHINES
from kernlet.codegen.llvm import emit_llvm
from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.nodes import Memory, Type
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.ir.verifier import InvalidKernelError
from kernlet.compiler.passes import optimize
from kernlet.compiler.simd.lowering import lower
from kernlet.compiler.simd.runner import helper, leader
from kernlet.ops import math as tm
from kernlet.ops import nn
from tests.compiler.harness import floats, graph_of
from tests.compiler.test_fusion import inverted_residual


def builder():
    k = KernelBuilder("sample")
    return k, k.add_memory(Memory("f32", "read")), k.add_memory(Memory("f32", "write"))


def test_the_printer_shows_folded_indices_and_no_dead_code():
    k, source, result = builder()
    with k.loop(k.add_extent()) as row:
        k.load(source, 99)
        k.store(result, row, k.load(source, (row + 1) * 4 + 1, lanes=4, count=3) * 0.5)
    assert format_kernel(k.finish()).splitlines() == [
        "kernel sample(memory0: read f32, memory1: write f32, extent0):",
        "  for %0 in 0..extent0:",
        "    %1: index = multiply %0, 4",
        "    %2: index = add %1, 5",
        "    %3: f32x4 = load memory0, %2 [3, 1]",
        "    %4: f32x4 = multiply %3, 0.5",
        "    store memory1, %0, %4 [4, 1]",
    ]


def escapes_its_loop(k, source, result):
    with k.loop(5) as row:
        value = k.load(source, row)
    k.store(result, 0, value)


def branches_on_a_vector(k, source, result):
    with k.when(k.load(source, 0, lanes=4) < 0):
        pass


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (escapes_its_loop, "out of scope"),
        (branches_on_a_vector, "not one bool"),
        (lambda k, source, result: k.store(source, 0, k.load(source, 1)), "operands of store"),
        (lambda k, source, result: k.store(result, 0, k.value(1, Type("i32"))), "operands of store"),
        (
            lambda k, source, result: k.store(result, 0, k.load(source, 0, lanes=4, count=5)),
            "operands of load",
        ),
        (
            lambda k, source, result: k.store(result, 0, k.load(source, 0, 4) + k.load(source, 0)),
            "operands of add",
        ),
        (lambda k, source, result: k.store(result, 0, k.unary("cosine", k.load(source, 0))), "not an opcode"),
    ],
)
def test_the_verifier_rejects(write, problem):
    k, source, result = builder()
    write(k, source, result)
    with pytest.raises(InvalidKernelError, match=problem):
        k.finish()


def assembly(source, machine):
    return machine.assembler.assembly(source).decode()


def assemblies(machine, function, *arrays):
    program = lower(optimize(graph_of(function, *arrays)), machine.target)
    return [
        assembly(emit_llvm(launch.kernel, "kernel", machine.dialect), machine)
        for launch in program.launches()
    ]


MULTIPLY = {
    "avx512": r"vfmadd\w+ps.*zmm",
    "avx2": r"vfmadd\w+ps.*ymm",
    "sse": r"mulps.*xmm",
    "neon": r"fmla.*\.4s",
}


@pytest.mark.parametrize("name", MACHINES)
def test_a_tile_fills_its_vectors_and_spills_none(rng, name):
    weights = floats(rng, 256, 192)
    (text,) = assemblies(MACHINES[name], lambda x: x @ weights, floats(rng, 168, 256))
    assert re.search(MULTIPLY[name], text)
    assert not re.search(r"mm\d+, -?\d*\(%rsp\)|(str|stp)\s+q\d+.*\[sp", text)


@pytest.mark.parametrize("name", MACHINES)
def test_kernels_call_no_library(rng, name):
    machine, block = MACHINES[name], inverted_residual(rng, 5, 17)

    def network(x):
        return [nn.log_softmax(nn.gelu(block(x))), tm.astype(tm.floor(tm.tanh(x)), "int32")]

    for text in assemblies(machine, network, floats(rng, 1, 9, 9, 5)):
        assert not re.search(r"\t(callq?|bl)\t", text)
    for kernel in (leader(), helper()):
        assert not re.search(
            r"\t(callq?|bl)\t[_a-z]", assembly(emit_llvm(kernel, "f", machine.dialect), machine)
        )
