"""The `cuda` backend, and how it shares tensors with other libraries."""

import math
from typing import Any

import numpy as np

from kernlet.backends.cuda.ptx import ASSEMBLER, cuda_artifact, cuda_target
from kernlet.backends.gpu import GpuBackend
from kernlet.compiler.gpu.launch import VECTOR
from kernlet.compiler.target import GpuTarget
from kernlet.graph.core import Array, DType, Graph, Shape
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.cuda import dlpack
from kernlet.runtime.cuda.device import CudaDevice
from kernlet.runtime.gpu.memory import Block, DeviceArray

# As the Array API numbers streams.
NO_WAIT, LEGACY_STREAM = -1, 1


class CudaBackend(GpuBackend):
    device: CudaDevice
    dlpack_device = (dlpack.CUDA, 0)

    def __init__(self, target: GpuTarget | None = None) -> None:
        device = CudaDevice()
        super().__init__(device, target or cuda_target(device.multiprocessors))
        self.code_key = f"{ASSEMBLER.key} {self.target}"

    def build(self, graph: Graph, threads: int) -> Artifact:
        return cuda_artifact(graph, self.target)

    def to_dlpack(self, data: DeviceArray, shape: Shape, stream: int | None) -> Any:
        if stream not in (None, NO_WAIT, LEGACY_STREAM):
            with self.pool.turn():
                self.device.hold_back(stream)
        loan = dlpack.Loan(data.block.handle, shape, data.dtype)
        self.device.context.hold(data.block, loan)
        return loan.capsule()

    def from_dlpack(self, x: Any, copy: bool | None) -> tuple[DeviceArray, Shape, DType]:
        source = dlpack.borrow(x.__dlpack__(stream=LEGACY_STREAM))
        size = math.prod(source.shape)
        can_share = source.is_contiguous and source.address % (VECTOR * source.dtype.itemsize) == 0
        if copy is False and not can_share:
            raise BufferError(
                "only a contiguous tensor that starts on a multiple of four elements is shared."
            )
        if copy or not can_share or not size:
            return self.write(self._download(source)), source.shape, source.dtype
        block = Block(source.address)
        self.device.context.hold(source.owner, block)
        return DeviceArray(block, source.dtype, size), source.shape, source.dtype

    def _download(self, source: dlpack.Borrowed) -> Array:
        if 0 in source.shape:
            return np.empty(source.shape, source.dtype)
        spans = [(extent - 1) * stride for extent, stride in zip(source.shape, source.strides, strict=True)]
        before, size = -sum(span for span in spans if span < 0), sum(map(abs, spans)) + source.dtype.itemsize
        with self.pool.turn():
            (content,) = self.device.download([(source.address - before, size)])
        return np.ndarray(source.shape, source.dtype, content, before, source.strides)
