"""What a GPU's driver has to do. A *handle* is whatever its `allocate` returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from kernlet.runtime.artifact import Array, Artifact
from kernlet.support.errors import DeviceError

Handles: TypeAlias = Mapping[int, Any]  # by buffer


class DeviceFullError(DeviceError):
    def __init__(self, size: int) -> None:
        super().__init__(
            f"the GPU has no room for {size / 2**20:,.1f} MiB more. "
            "Use a smaller batch, or let go of tensors and models."
        )


class Commands(ABC):
    """An Artifact that is ready on the device, but for where its inputs and outputs lie."""

    @abstractmethod
    def submit(self, callers: Handles) -> None:
        """Start all of it, and do not wait."""

    @abstractmethod
    def time(self, launch: int, step: int) -> float:
        """Run one launch alone, on the buffers of the last `submit`."""


class Device(ABC):
    """It has one queue, so work is done in the order of the calls, and memory is reused without waiting."""

    description: str
    is_software = False
    bool_bytes = 1

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Every other call is made inside this, by one thread at a time. Faults leave it as DeviceErrors."""

    @abstractmethod
    def allocate(self, size: int) -> Any: ...

    @abstractmethod
    def free(self, handle: Any) -> None: ...

    @abstractmethod
    def upload(self, handle: Any, content: Array) -> None:
        """`content` is bytes."""

    @abstractmethod
    def download(self, parts: Sequence[tuple[Any, int]]) -> list[Array]:
        """That many bytes from each handle, in new arrays, once the queue's work is done."""

    @abstractmethod
    def load(self, artifact: Artifact, handles: Handles) -> Commands:
        """`handles` has every buffer but the caller's."""

    @abstractmethod
    def stopwatch(self) -> Callable[[], float]:
        """Calling the result waits for the work queued since, and gives its seconds."""
