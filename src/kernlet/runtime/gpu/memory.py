"""A device's memory: blocks that are used again, and the arrays in them."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernlet.runtime.artifact import Array, DType, Source
from kernlet.runtime.gpu.device import Device, DeviceFullError
from kernlet.support.errors import DeviceError

SMALLEST_BLOCK = 256
MOST_IDLE_BYTES = 512 * 2**20
MOST_IDLE_BLOCKS = 256


def block_size(size: int) -> int:
    """Rounded up by at most an eighth, so that similar tensors can have each other's blocks."""
    step = max(SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
    return max(1, -(-size // step)) * step


@dataclass(eq=False)
class Block:
    """Its handle is good for as long as this object lives."""

    handle: Any


class DeviceArray(NamedTuple):
    block: Block
    dtype: DType
    size: int  # in elements


class Memory:
    """Any thread may call it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._lock, self._process = threading.RLock(), os.getpid()
        self._allocated_bytes = 0
        self._idle: list[tuple[int, Any]] = []  # the garbage collector appends to it, at any moment
        self._constants: weakref.WeakValueDictionary[str, Block] = weakref.WeakValueDictionary()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """This thread has the device to itself."""
        if os.getpid() != self._process:
            raise DeviceError(
                "a GPU cannot be used after a fork. Start processes with multiprocessing's 'spawn'."
            )
        with self._lock, self.device.current():
            yield

    def figures(self) -> dict[str, int]:
        with self.turn():
            self._trim(MOST_IDLE_BYTES)
            return {
                "allocated_bytes": self._allocated_bytes,
                "idle_bytes": sum(size for size, _ in self._idle),
            }

    def item_bytes(self, dtype: DType) -> int:
        return self.device.bool_bytes if dtype.kind == "b" else dtype.itemsize

    def block(self, size: int) -> Block:
        size = block_size(size)
        with self.turn():
            place = next((i for i in reversed(range(len(self._idle))) if self._idle[i][0] == size), None)
            block = Block(self._allocate(size) if place is None else self._idle.pop(place)[1])
        weakref.finalize(block, self._idle.append, (size, block.handle)).atexit = False
        return block

    def _allocate(self, size: int) -> Any:
        self._trim(MOST_IDLE_BYTES)
        try:
            handle = self.device.allocate(size)
        except DeviceFullError:
            self._trim(0)
            handle = self.device.allocate(size)
        self._allocated_bytes += size
        return handle

    def _trim(self, most_bytes: int) -> None:
        while len(self._idle) > MOST_IDLE_BLOCKS or sum(size for size, _ in self._idle) > most_bytes:
            size, handle = self._idle.pop(0)
            self.device.free(handle)
            self._allocated_bytes -= size

    def empty(self, dtype: DType, size: int) -> DeviceArray:
        return DeviceArray(self.block(size * self.item_bytes(dtype)), dtype, size)

    def write(self, array: Array) -> DeviceArray:
        content = np.ascontiguousarray(array, self._stored(array.dtype)).reshape(-1).view(np.uint8)
        with self.turn():
            data = self.empty(array.dtype, array.size)
            self.device.upload(data.block.handle, content)
        return data

    def read(self, arrays: Sequence[DeviceArray]) -> list[Array]:
        with self.turn():
            contents = self.device.download(
                [(x.block.handle, x.size * self.item_bytes(x.dtype)) for x in arrays]
            )
        return [
            content.view(self._stored(x.dtype)).astype(x.dtype, copy=False)
            for content, x in zip(contents, arrays, strict=True)
        ]

    def _stored(self, dtype: DType) -> DType:
        return np.dtype(f"u{self.device.bool_bytes}") if dtype.kind == "b" else dtype

    def constant(self, source: Source) -> Block:
        """Shared by all the Artifacts that have equal weights, such as one model's for each batch size."""
        key = source.key()
        with self.turn():
            return self._constants.get(key) or self._constants.setdefault(
                key, self.write(source.array()).block
            )
