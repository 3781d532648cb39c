"""How many cores and how much memory this process may use."""

import os
import sys
from contextlib import suppress

from kernlet.support.errors import OutOfMemoryError

# For cgroups of version 2 and 1, as a container sees its own.
MEMORY_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
CPU_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)
ADVICE = "Use a smaller input or batch_size."
SURELY_FITS = 64 * 2**20  # bytes: about what Python and NumPy take
COMPILERS_ROOM = 128 * 2**20


def system_file(path: str) -> bytes:
    with open(path, "rb") as stream:  # noqa: PTH123  # importing pathlib is a tenth of a native export's start
        return stream.read()


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    """The cores that affinity and a cgroup's quota allow, or fewer if OMP_NUM_THREADS says so."""
    # OpenMP takes a list, with a count for each level of nesting, and ignores what is not one.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    return min(filter(None, (allowed_cores(), asked, _quota())))


def _quota() -> int | None:
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # it is missing, or says "max"
            time, period = (int(word) for name in names for word in system_file(name).split())
            return -(-time // period) if time > 0 else None
    return None


def address_limit() -> int | None:
    """In bytes, as `ulimit -v` or `prlimit --as` sets it."""
    if sys.platform != "linux":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def check_address_space(size: int, purpose: str) -> None:
    """LLVM and wasmtime abort the process when an allocation fails, so some is always left for them."""
    if (limit := address_limit()) is None:
        return
    with suppress(OSError):
        used = int(system_file("/proc/self/statm").split()[0]) * os.sysconf("SC_PAGE_SIZE")
        if used + size + COMPILERS_ROOM > limit:
            raise OutOfMemoryError(
                f"{purpose} needs {(size + COMPILERS_ROOM) >> 20:,} MiB of address space, and this process "
                f"has {max(limit - used, 0) >> 20:,} MiB left of its limit of {limit >> 20:,} MiB. "
                f"{ADVICE} Or let go of models, or raise the limit (ulimit -v)."
            )


def check_memory(size: int, purpose: str) -> None:
    """Linux grants more than it has, and kills the process once that is used. So this asks first."""
    if size < SURELY_FITS:
        return
    limits = []
    with suppress(AttributeError, ValueError):  # Windows refuses by itself
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in MEMORY_LIMIT_FILES:
        with suppress(OSError, ValueError):  # it is missing, or says "max"
            limits.append(int(system_file(name)))
    if size > (limit := min(limits, default=size)):
        raise OutOfMemoryError(
            f"{purpose} needs {size / 2**30:.1f} GiB, and this process may have {limit / 2**30:.1f} GiB. "
            + ADVICE
        )
    check_address_space(size, purpose)


def refused(problem: MemoryError) -> OutOfMemoryError:
    """For an allocation that the system turned down."""
    if isinstance(problem, OutOfMemoryError):
        return OutOfMemoryError(*problem.args)
    return OutOfMemoryError(f"out of memory: {str(problem) or 'an allocation failed'}. {ADVICE}")
