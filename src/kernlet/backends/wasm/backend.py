"""The `wasm` backend: what a browser would run, in wasmtime, on one thread."""

from functools import partial

from kernlet.backends.compiling import CompilingBackend, Loader
from kernlet.backends.contract import HostBackend
from kernlet.backends.wasm.module import TARGET, Variant, wasm_artifact
from kernlet.graph.assumptions import assumed_values
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.wasm.instance import Engines

VARIANT = Variant(relaxed=True, threads=False)


class WasmBackend(CompilingBackend, HostBackend):
    """Tensors are NumPy arrays, which are copied into an Artifact's own memory when it runs."""

    target, code_key = TARGET, VARIANT.assembler.key

    def __init__(self) -> None:
        self._engines = Engines()

    def describe(self) -> str:
        return f"wasmtime {self._engines.version}: 128-bit relaxed SIMD, 1 thread"

    def build(self, graph: Graph, threads: int) -> Artifact:
        return wasm_artifact(graph, [VARIANT])

    def link(self, artifact: Artifact, threads: int) -> Loader:
        return partial(self._engines.instantiate, artifact, assumed_values(), artifact.code[VARIANT.name])
