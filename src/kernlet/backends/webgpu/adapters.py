"""Finds a GPU through wgpu, and opens it with a browser's limits."""

import os
import tempfile
from contextlib import ExitStack
from typing import Any

from kernlet.backends.webgpu.shaders import BINDINGS, GRID_SIDE, PAGE_BYTES, TARGET, UNIFORM_BYTES
from kernlet.errors import BackendUnavailableError

try:
    import wgpu as wgpu
except ImportError as problem:
    raise BackendUnavailableError("it needs wgpu. Install Kernlet with its extra [webgpu].") from problem

LIMITS = {
    "max-storage-buffers-per-shader-stage": BINDINGS,
    "max-storage-buffer-binding-size": PAGE_BYTES,
    "max-buffer-size": 2 * PAGE_BYTES,
    "max-compute-workgroup-storage-size": TARGET.local_bytes,
    "max-compute-invocations-per-workgroup": TARGET.threads,
    "max-compute-workgroups-per-dimension": GRID_SIDE,
    "min-uniform-buffer-offset-alignment": UNIFORM_BYTES,
}
KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")  # the best first


def open_device() -> Any:
    # wgpu would settle for OpenGL, whose compute shaders it supports only in part.
    adapters = [adapter for adapter in _adapters() if not adapter.info["backend_type"].startswith("OpenGL")]
    if not adapters:
        raise BackendUnavailableError(
            "no GPU has a Vulkan, Metal or Direct3D 12 driver. Install one; on Linux, libvulkan1 too."
        )
    best = min(adapters, key=lambda adapter: KINDS.index(adapter.info["adapter_type"]))
    return best.request_device_sync(required_limits=LIMITS)


def _adapters() -> list[Any]:
    with ExitStack() as stack:
        if "XDG_RUNTIME_DIR" not in os.environ:  # or drivers that look for a display print errors
            os.environ["XDG_RUNTIME_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
            stack.callback(os.environ.pop, "XDG_RUNTIME_DIR")
        return list(wgpu.gpu.enumerate_adapters_sync())
