"""Linked machine code, loaded into this process.

It may start on any page. Its first words say where the runner's three functions lie in it.
"""

import ctypes
import mmap
import struct
import sys
import weakref

from kernlet.support.errors import BackendUnavailableError
from kernlet.support.resources import refused

CODE = "linked"  # its key in an Artifact
RUNNER = struct.Struct("<3I")  # the leader, the helper, and the loop for one thread


class Library:
    """It stays loaded for as long as this object lives."""

    def __init__(self, code: bytes) -> None:
        self.address = _load(code, self)
        self.leader, self.helper, self.single_file = (self.address + x for x in RUNNER.unpack_from(code))


def _forbidden() -> BackendUnavailableError:
    return BackendUnavailableError("this system does not let the process run code that it has loaded.")


if sys.platform == "win32":
    SYSTEM = ctypes.WinDLL("kernel32")
    SYSTEM.VirtualAlloc.restype = ctypes.c_void_p
    _COMMIT_AND_RESERVE, _RELEASE, _READ_AND_WRITE, _READ_AND_EXECUTE = 0x3000, 0x8000, 0x04, 0x20

    def _load(code: bytes, owner: Library) -> int:
        size = ctypes.c_size_t(len(code))
        if not (address := SYSTEM.VirtualAlloc(None, size, _COMMIT_AND_RESERVE, _READ_AND_WRITE)):
            raise refused(MemoryError())
        start = ctypes.c_void_p(address)
        weakref.finalize(owner, SYSTEM.VirtualFree, start, ctypes.c_size_t(0), _RELEASE).atexit = False
        ctypes.memmove(start, code, len(code))
        if not SYSTEM.VirtualProtect(start, size, _READ_AND_EXECUTE, ctypes.byref(ctypes.c_ulong())):
            raise _forbidden()
        SYSTEM.FlushInstructionCache(ctypes.c_void_p(-1), start, size)
        return int(address)

else:
    SYSTEM = ctypes.CDLL(None)
    SYSTEM.mmap.restype = ctypes.c_ssize_t

    def _load(code: bytes, owner: Library) -> int:
        """Python's own mmap would be unmapped at exit, under the helpers that still run in it."""
        size, private = ctypes.c_size_t(len(code)), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        address: int = SYSTEM.mmap(
            None, size, mmap.PROT_READ | mmap.PROT_WRITE, private, -1, ctypes.c_int64(0)
        )
        if address == -1:
            raise refused(MemoryError())
        span = ctypes.c_void_p(address), size
        weakref.finalize(owner, SYSTEM.munmap, *span).atexit = False
        ctypes.memmove(address, code, len(code))
        if SYSTEM.mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
            raise _forbidden()
        if sys.platform == "darwin":  # Linux does it when a page becomes executable
            SYSTEM.sys_icache_invalidate(*span)
        return address
