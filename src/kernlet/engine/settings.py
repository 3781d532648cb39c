"""The process's settings: the current backend, threads, registered kernels and the check for NaN."""

import difflib
from collections.abc import Callable
from typing import Any

from kernlet.backends import registry
from kernlet.backends.contract import Backend
from kernlet.engine.operators import OPERATIONS
from kernlet.runtime.recent import Cache
from kernlet.support.errors import InputError
from kernlet.support.settings import SETTINGS, Settings, checked_count


def set_backend(name: str) -> None:
    """Start it, and put new tensors and models there. "auto" is the highest priority that starts."""
    SETTINGS.backend = registry.start_backend(name).name


def get_backend() -> str:
    return SETTINGS.backend


def remove_backend(name: str) -> None:
    """Forget a registered backend and its kernels. Tensors that it holds can still be read."""
    registry.forget_backend(name)
    if SETTINGS.backend == name:
        SETTINGS.backend = Settings().backend
    Cache.clear_all()


def set_threads(count: int | None) -> None:
    """The most cores that one call uses. None, the default, heeds affinity, quotas and OMP_NUM_THREADS."""
    if (count := checked_count("threads", count)) != SETTINGS.threads:
        SETTINGS.threads = count
        Cache.clear_all()


def set_check_nans(enabled: bool) -> None:
    """While on, the first op to make a NaN raises an error that names it. Nothing is fused, so it is slow."""
    SETTINGS.check_nans = bool(enabled)
    Cache.clear_all()


def register_kernel(
    op: str, backend: str, fn: Callable[..., Any], setup: Callable[[Backend], object] | None = None
) -> None:
    """Have `fn` compute an op on one backend: in eager code, in `jit` and in models.

    `op` names a function of `kernlet` or `kernlet.nn`, and `fn` has its signature. `setup` is called once,
    with the backend, when that has started.
    """
    if not callable(fn) or not (setup is None or callable(setup)):
        raise InputError(
            "register_kernel needs a function as its kernel, and a function or None as its setup."
        )
    registry.set_kernel(_op_name(op), backend, fn, setup)
    SETTINGS.with_kernels.add(backend)
    Cache.clear_all()


def unregister_kernel(op: str, backend: str) -> None:
    if not registry.set_kernel(_op_name(op), backend, None, None):
        SETTINGS.with_kernels.discard(backend)
    Cache.clear_all()


def _op_name(op: str) -> str:
    name, public = str(op).removeprefix("nn."), [name for name in OPERATIONS if "." not in name]
    if name not in public:
        similar = difflib.get_close_matches(name.lower(), public)
        advice = f"Similar names: {similar}." if similar else "Name a function of kernlet or kernlet.nn."
        raise InputError(f"there is no op {op!r} to give a kernel. {advice}")
    return name
