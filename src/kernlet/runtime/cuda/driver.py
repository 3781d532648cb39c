"""NVIDIA's driver API, with its status codes as exceptions."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from kernlet.support.errors import BackendUnavailableError, DeviceError

try:
    api = import_module("cuda.bindings.driver")
except ImportError as problem:
    raise BackendUnavailableError(
        "it needs cuda-bindings, and NVIDIA's driver. Install Kernlet with its extra [cuda]."
    ) from problem

# All work goes on the legacy default stream, as PyTorch's and CuPy's does unless they are told otherwise.
STREAM = api.CUstream(api.CU_STREAM_LEGACY)


class DriverError(DeviceError):
    def __init__(self, function: str, status: Any) -> None:
        super().__init__(
            f"the GPU failed: {function} gave {status.name}. If that goes on, start the process again."
        )
        self.status = status


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it gives beside its status, if anything."""
    status, *results = function(*arguments)
    if status != api.CUresult.CUDA_SUCCESS:
        raise DriverError(function.__name__, status)
    return results[0] if results else None


class Context:
    """The primary context of the first visible GPU, which other libraries in the process share."""

    def __init__(self) -> None:
        try:
            call(api.cuInit, 0)
        except RuntimeError as problem:
            raise BackendUnavailableError(
                "NVIDIA's driver is missing or too old. Install it; no toolkit is needed."
            ) from problem
        except DriverError as problem:
            raise BackendUnavailableError(
                f"NVIDIA's driver finds no GPU to use ({problem.status.name}). See what nvidia-smi says."
            ) from problem
        self.device = call(api.cuDeviceGet, 0)
        self._context, self._process = call(api.cuDevicePrimaryCtxRetain, self.device), os.getpid()

    def attribute(self, name: str) -> int:
        attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(api.cuDeviceGetAttribute, attribute, self.device))

    @contextmanager
    def current(self) -> Iterator[None]:
        call(api.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            api.cuCtxPopCurrent()

    def after(self, owner: object, action: Callable[[], object]) -> None:
        """Do this once `owner` is gone, on whichever thread that happens."""

        def finish() -> None:
            if os.getpid() == self._process:
                with suppress(DriverError), self.current():  # a context that has failed frees nothing
                    action()

        weakref.finalize(owner, finish).atexit = False

    def hold(self, kept: object, owner: object) -> None:
        """Keep memory that two libraries share until `owner` is gone, and no stream can still be using it."""
        self.after(owner, lambda: (call(api.cuCtxSynchronize), kept))
