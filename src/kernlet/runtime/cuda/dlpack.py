"""DLPack capsules for memory on the device.

NumPy reads and writes capsules already, but only for the host. So these relabel a capsule's device, and let
it work on an array that describes the memory. Nothing may read that array's elements.
"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kernlet.runtime.artifact import DType

CPU, CUDA = 1, 2  # DLPack's kinds of device

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _device_kind(capsule: Any) -> ctypes.c_int32:
    """In a DLTensor, it comes after the pointer to the data."""
    return ctypes.c_int32.from_address(_pointer_in(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p))


class Loan:
    """It lives for as long as the consumer of its capsule uses the memory."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: DType) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
        }

    def capsule(self) -> Any:
        capsule = np.asarray(self).__dlpack__()
        _device_kind(capsule).value = CUDA
        return capsule


class Borrowed(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: DType
    is_contiguous: bool
    owner: object  # the producer keeps the memory while this lives


def borrow(capsule: Any) -> Borrowed:
    kind = _device_kind(capsule)
    kind.value = CPU
    array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    kind.value = CUDA
    return Borrowed(
        array.ctypes.data, array.shape, array.strides, array.dtype, array.flags.c_contiguous, array.base
    )
