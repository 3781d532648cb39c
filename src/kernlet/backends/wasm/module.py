"""Kernels to one WebAssembly module, without a linker.

LLVM's object file is a valid module already, as long as the code needs no stack, no data and no table of
functions. So the runner calls kernels by number, through a switch.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kernlet.codegen.artifacts import artifact_of
from kernlet.codegen.assembler import Assembler
from kernlet.codegen.llvm import emit_function, link_text
from kernlet.codegen.llvm.dialect import Dialect
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.pipeline import lower
from kernlet.compiler.simd.runner import helper, leader
from kernlet.compiler.target import Target
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.wasm.image import MOST_PAGES, PAGE_BYTES
from kernlet.support.debug import Level, report, timed

# Engines keep some of x86's 16 vector registers for themselves. Relaxed SIMD fuses the same multiply-adds, so
# all variants share one Program.
TARGET = Target(lanes=4, registers=14, fused_multiply_add=False, in_place=False, larger_weights=False)

DIALECT = Dialect(
    "wasm32-unknown-unknown",
    index_bits=32,
    largest_offset=PAGE_BYTES,  # no data lies below it, so no base is negative
    exact_choices=True,
    dispatcher="dispatch",
)

_HEADER_BYTES = 8
_TYPE, _IMPORT, _FUNCTION, _EXPORT, _CODE, _CUSTOM = 1, 2, 3, 7, 10, 0  # the ids of sections


class Variant(NamedTuple):
    relaxed: bool
    threads: bool

    @property
    def name(self) -> str:
        return "simd" + "-relaxed" * self.relaxed + "-threads" * self.threads

    @property
    def assembler(self) -> Assembler:
        features = (
            "+simd128,+nontrapping-fptoint" + ",+relaxed-simd" * self.relaxed + ",+atomics" * self.threads
        )
        return Assembler(DIALECT.triple, "mvp", features)


VARIANTS = [Variant(relaxed, threads) for relaxed in (False, True) for threads in (False, True)]


def wasm_artifact(graph: Graph, variants: Iterable[Variant]) -> Artifact:
    """A launch's symbol is the number of its kernel."""
    with timed("schedules"):
        program = lower(graph, TARGET)
        module = Module(launch.kernel for launch in (*program.launches(), *program.packing.values()))
    with timed("WebAssembly"):
        code = {variant.name: module.binary(variant) for variant in variants}
    return artifact_of(graph, program, code, lambda launch: str(module.numbers[launch.kernel]))


class Module:
    """It imports `env.memory`, and exports the runner's `lead` and `help`."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        texts = {kernel: emit_function(kernel, "kernel", DIALECT, "internal ") for kernel in kernels}
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts.values()))}
        self.numbers = {kernel: numbers[text] for kernel, text in texts.items()}  # equal kernels share one
        functions = [text.renamed("kernel", f"kernel{number}") for text, number in numbers.items()]
        functions += [
            emit_function(kernel, kernel.name, DIALECT, attributes=f'"wasm-export-name"="{kernel.name}"')
            for kernel in (leader(), helper())
        ]
        self._source = link_text(functions, DIALECT) + _dispatcher(len(numbers))
        report(Level.SOURCE, lambda: self._source)

    def binary(self, variant: Variant) -> bytes:
        assembler = variant.assembler
        report(Level.ASSEMBLY, lambda: assembler.assembly(self._source).decode())
        return _runnable(assembler.object_code(self._source), variant.threads)


def _dispatcher(count: int) -> str:
    parameters = "ptr %arguments, i32 %unit, i32 %step, ptr %scratch"
    cases = " ".join(f"i32 {number}, label %case{number}" for number in range(count))
    lines = [f"define internal void @{DIALECT.dispatcher}(i32 %kernel, {parameters}) #0 {{"]
    lines += [f"  switch i32 %kernel, label %none [{cases}]", "none:\n  ret void"]
    lines += [
        f"case{number}:\n  call void @kernel{number}({parameters})\n  ret void" for number in range(count)
    ]
    return "\n".join([*lines, "}\n"])


def _runnable(object_file: bytes, is_shared: bool) -> bytes:
    """Without what only a linker reads, and with its own import of the memory: LLVM's is never shared."""
    limits = b"\x03\x00" + _encoded(MOST_PAGES) if is_shared else b"\x00\x00"
    parts = [object_file[:_HEADER_BYTES]]
    for section, content in _sections(object_file):
        if section == _IMPORT:
            assert content[0] == 1, f"the kernels need more than a memory: {content!r}"
            content = b"\x01\x03env\x06memory\x02" + limits
        if section != _CUSTOM:
            assert section in (_TYPE, _IMPORT, _FUNCTION, _EXPORT, _CODE), f"section {section} needs a linker"
            parts += bytes([section]), _encoded(len(content)), content
    return b"".join(parts)


def _sections(binary: bytes) -> Iterator[tuple[int, bytes]]:
    position = _HEADER_BYTES
    while position < len(binary):
        section, size = binary[position], 0
        for place, byte in enumerate(binary[position + 1 : position + 6]):
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        position += place + 2 + size
        yield section, binary[position - size : position]


def _encoded(number: int) -> bytes:
    """As LEB128: seven bits to a byte, the lowest first."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
