"""A graph as WebGPU's shaders and dispatches, for wgpu and for JavaScript alike."""

from kernlet.backends.webgpu.loops import most_turns
from kernlet.codegen.artifacts import artifact_of
from kernlet.codegen.wgsl import Shader, emit_wgsl
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.pipeline import lower
from kernlet.compiler.program import Launch
from kernlet.compiler.target import MIB, GpuTarget
from kernlet.graph.core import Graph
from kernlet.graph.extents import most, typical
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.webgpu.limits import BINDINGS, LOCAL_BYTES, PAGE_BYTES, THREADS, WORD_BYTES
from kernlet.support.debug import Level, report, timed
from kernlet.support.errors import UnsupportedError

# WebGPU does not tell a GPU's size. These suit a laptop's.
TARGET = GpuTarget(
    multiprocessors=16,
    local_bytes=LOCAL_BYTES,
    registers=32,
    threads=THREADS,
    bindings=BINDINGS,
    binding_elements=PAGE_BYTES // WORD_BYTES,
    only_words=True,
)


def webgpu_artifact(graph: Graph, target: GpuTarget, loop_limit: int | None = None) -> Artifact:
    """A launch's symbol is the number of its shader."""
    with timed("schedules and WGSL"):
        program = lower(graph, target)
        shaders = {launch: _shader(launch, target) for launch in program.launches()}
    if loop_limit and (turns := most(0, *map(most_turns, shaders))) > loop_limit:
        raise UnsupportedError(
            f"a kernel may loop {typical(turns):,} times, and this software driver would stop it after "
            f"{loop_limit:,}. Use a newer Mesa, SwiftShader, or another backend."
        )
    symbols = {
        text: str(number) for number, text in enumerate(dict.fromkeys(x.code for x in shaders.values()))
    }
    code = {symbol: text.encode() for text, symbol in symbols.items()}
    return artifact_of(
        graph,
        program,
        code,
        lambda x: symbols[shaders[x].code],
        lambda x: shaders[x].bindings,
        lambda x: shaders[x].extents,
    )


def _shader(launch: Launch, target: GpuTarget) -> Shader:
    shader = emit_wgsl(launch, target.binding_elements)
    report(Level.KERNEL_IR, lambda: format_kernel(launch.kernel))
    report(Level.SOURCE, lambda: shader.code)
    if len(shader.bindings) > BINDINGS:
        maker = f"layer {launch.layers[0]!r}" if launch.layers else launch.label
        raise UnsupportedError(
            f"the tensors of {maker} are too large for WebGPU: they need {len(shader.bindings)} bindings of "
            f"{PAGE_BYTES // MIB} MiB, and it has {BINDINGS}. Use a smaller batch, or another backend."
        )
    return shader
