"""The `webgpu` backend."""

from kernlet.backends.gpu import GpuBackend
from kernlet.backends.webgpu.shaders import TARGET, webgpu_artifact
from kernlet.compiler.target import GpuTarget
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.webgpu.device import WebGpuDevice
from kernlet.runtime.webgpu.limits import WORD_BYTES


class WebGpuBackend(GpuBackend):
    device: WebGpuDevice

    def __init__(self, target: GpuTarget = TARGET) -> None:
        super().__init__(WebGpuDevice(target.binding_elements * WORD_BYTES), target)
        self.code_key = f"WGSL {target} {self.device.loop_limit}"

    def build(self, graph: Graph, threads: int) -> Artifact:
        return webgpu_artifact(graph, self.target, self.device.loop_limit)
