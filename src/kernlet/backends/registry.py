"""The backends by name, with their kernels. Each is imported and started when it is first used."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernlet.backends.contract import Backend
from kernlet.support.errors import BackendUnavailableError, InputError
from kernlet.support.locks import Lock

AUTO, REFERENCE = "auto", "reference"


@dataclass
class _Entry:
    factory: Callable[[], Backend]
    priority: float
    started: Backend | None = None


@dataclass
class _Kernels:
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    setups: dict[str, Callable[[Backend], object]] = field(default_factory=dict)  # those not yet run


def _built_in(path: str, priority: float) -> _Entry:
    return _Entry(lambda: pkgutil.resolve_name(f"kernlet.backends.{path}")(), priority)


_entries = {
    "cuda": _built_in("cuda.backend:CudaBackend", 30),
    "webgpu": _built_in("webgpu.backend:WebGpuBackend", 20),
    "cpu": _built_in("cpu.backend:CpuBackend", 10),
    "wasm": _built_in("wasm.backend:WasmBackend", 5),
    REFERENCE: _built_in("reference:ReferenceBackend", -10),
}
BUILT_IN = tuple(_entries)
_kernels: dict[str, _Kernels] = {}  # they may be registered before their backend is
_starting = Lock()


def list_backends() -> list[str]:
    """The names of the backends, from the highest priority down. None is started."""
    return sorted(_entries, key=lambda name: -_entries[name].priority)


def register_backend(name: str, factory: Callable[[], Backend], priority: float = 0) -> None:
    """`factory` is called when the backend is first used. "auto" prefers a higher priority: cpu's is 10."""
    if not isinstance(name, str) or name in ("", AUTO):
        raise InputError(f"a backend cannot be named {name!r}.")
    if name in _entries:
        raise InputError(
            f"there is already a backend {name!r}. Choose another name, or `remove_backend` first."
        )
    if not callable(factory) or not isinstance(priority, int | float):
        raise InputError(
            "register_backend needs a Backend class or a function that makes one, then a number."
        )
    _entries[name] = _Entry(factory, priority)


def forget_backend(name: str) -> None:
    _entry(name)
    if name in BUILT_IN:
        raise InputError(f"backend {name!r} is built in, and cannot be removed.")
    del _entries[name]
    _kernels.pop(name, None)


def set_kernel(
    op: str, name: str, function: Callable[..., Any] | None, setup: Callable[[Backend], object] | None
) -> int:
    """No function brings back the op's own definition. Gives how many kernels the backend then has."""
    with _starting:
        kernels = _kernels.setdefault(name, _Kernels())
        started = _entries[name].started if name in _entries else None
        kernels.setups.pop(op, None)
        if setup and started:
            setup(started)
        elif setup:
            kernels.setups[op] = setup
        if function:
            kernels.functions[op] = function
        else:
            kernels.functions.pop(op, None)
        return len(kernels.functions)


def _entry(name: str) -> _Entry:
    if not isinstance(name, str) or name not in _entries:
        raise BackendUnavailableError(
            f"there is no backend {name!r}. Choose from: {', '.join(list_backends())}."
        )
    return _entries[name]


def start_backend(name: str) -> Backend:
    if name == AUTO:
        return _first_that_starts()
    entry = _entry(name)
    if entry.started is None:
        with _starting:
            if entry.started is None:
                _start(name, entry)
    assert entry.started is not None
    return entry.started


def _start(name: str, entry: _Entry) -> None:
    """A failure is not remembered, so installing what is missing is enough."""
    kernels = _kernels.setdefault(name, _Kernels())
    try:
        backend = entry.factory()
        if not isinstance(backend, Backend):
            raise TypeError(f"its factory gave {type(backend).__name__}, not a kernlet.Backend")
        backend.name, backend.kernels = name, kernels.functions
        entry.started = backend  # a setup may make tensors on it
        for setup in kernels.setups.values():
            setup(backend)
        kernels.setups.clear()
    except Exception as problem:
        entry.started = None
        missing = problem.name if isinstance(problem, ModuleNotFoundError) else None
        advice = f" Install the package that provides {missing!r}." if missing else ""
        raise BackendUnavailableError(
            f"backend {name!r} cannot start: {str(problem).rstrip('.') or type(problem).__name__}.{advice}"
        ) from problem


def _first_that_starts() -> Backend:
    causes = []
    for name in (name for name in list_backends() if name != REFERENCE):
        try:
            if (backend := start_backend(name)).suits_auto:
                return backend
            causes.append(f"backend {name!r} is used only when it is named: {backend.describe()}.")
        except BackendUnavailableError as problem:
            causes.append(str(problem))
    raise BackendUnavailableError(
        "\n  ".join([f"{AUTO!r} finds no backend to use:", *causes])
        + f"\nFix one of those, or name backend {REFERENCE!r}, which is plain NumPy and far slower."
    )
