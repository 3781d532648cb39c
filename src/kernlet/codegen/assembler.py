"""LLVM IR text to a target's code, through the disk cache.

Whatever calls llvmlite is `uninterrupted`: a Ctrl-C in there can leave its lock taken for ever.
This is the one module that uses its private names, for which pyproject.toml bounds its version.
"""

import ctypes
import functools
import queue
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from kernlet.support.cache import Entry, cached
from kernlet.support.forks import at_fork
from kernlet.support.interrupts import uninterrupted
from kernlet.support.resources import check_address_space


@dataclass(frozen=True)
class Assembler:
    triple: str
    cpu: str
    features: str = ""
    is_movable: bool = False  # whether its code must run at any address

    @property
    def key(self) -> str:
        """All that its output depends on, beside the source."""
        return f"{llvm.llvm_version_info} {self}"

    @uninterrupted()
    def assembly(self, source: str) -> bytes:
        return cached(
            f"assembly {self.key}\n{source}",
            lambda: bytes(self.target_machine().emit_assembly(_parse(source)).encode()),
        )

    def object_code(self, source: str) -> bytes:
        with Batch(self, threads=1) as batch:
            batch.add("only", source)
        return batch.objects["only"]

    @uninterrupted()
    def target_machine(self) -> Any:
        """A new one, as no two threads may share it."""
        options = ("pic", "small") if self.is_movable else ("static", "default")
        return _target(self.triple).create_target_machine(self.cpu, self.features, 2, *options)


@functools.cache
def _target(triple: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(triple)


def _parse(source: str) -> Any:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.verify()
    return module


class Batch:
    """Other threads make object code while this one adds sources. After the `with`, `objects` has it all."""

    def __init__(self, assembler: Assembler, threads: int) -> None:
        self.objects: dict[str, bytes] = {}
        self._assembler, self._most_helpers = assembler, threads - 1
        self._helpers: list[threading.Thread] = []
        self._jobs: dict[str, _Job] = {}
        self._waiting: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()

    def __contains__(self, name: str) -> bool:
        return name in self.objects or name in self._jobs

    @uninterrupted()
    def add(self, name: str, source: str) -> None:
        entry = Entry(f"object {self._assembler.key}\n{source}")
        if (content := entry.read()) is not None:
            self.objects[name] = content
            return
        self._jobs[name] = job = _Job(entry, _parse(source))
        if len(self._helpers) < min(self._most_helpers, self._waiting.qsize()):
            helper = threading.Thread(target=self._work, args=[self._assembler.target_machine()], daemon=True)
            with suppress(RuntimeError):  # the process may have no more threads, and can do without
                helper.start()
                self._helpers.append(helper)
        self._waiting.put(job)

    def __enter__(self) -> Self:
        check_address_space(0, "compiling")
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        for _ in range(len(self._helpers) + 1):
            self._waiting.put(None)
        if self._jobs and not failure:
            self._work(self._assembler.target_machine())
        for helper in self._helpers:
            helper.join()
        if not failure:
            self.objects |= {name: job.result() for name, job in self._jobs.items()}

    def _work(self, machine: Any) -> None:
        while job := self._waiting.get():
            job.run(machine)
        with uninterrupted():
            machine.close()


class _Job:
    """llvmlite lets one thread at a time into LLVM. A job has a context of its own, so it goes round that."""

    def __init__(self, entry: Entry, module: Any) -> None:
        self._entry, self._module, self._complaint, self._buffer = entry, module, ffi.OutputString(), None

    @uninterrupted()
    def run(self, machine: Any) -> None:
        """A helper waits for the GIL after every native call, so this makes only one."""
        with ffi.lib._lock:
            (running := threading.Lock()).acquire()
            _RUNNING.add(running)
        try:
            emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
            self._buffer = emit(machine, self._module, True, self._complaint)
        finally:
            _RUNNING.discard(running)
            running.release()
        self._module = None

    @uninterrupted()
    def result(self) -> bytes:
        with self._complaint:
            if not self._buffer:
                raise RuntimeError(f"LLVM cannot compile a kernel: {self._complaint}")
        start, size = ffi.lib.LLVMPY_GetBufferStart(self._buffer), ffi.lib.LLVMPY_GetBufferSize(self._buffer)
        content = ctypes.string_at(start, size)
        ffi.lib.LLVMPY_DisposeMemoryBuffer(self._buffer)
        self._entry.write(content)
        return content


def _empty_llvm() -> None:
    """A forked child would wait for ever on any lock that another thread held in there."""
    ffi.lib._lock.__enter__()
    for running in list(_RUNNING):
        with running:
            pass


_RUNNING: "set[threading.Lock]" = set()
at_fork(before=_empty_llvm, after_in_parent=ffi.lib._lock.__exit__, after_in_child=ffi.lib._lock.__exit__)
