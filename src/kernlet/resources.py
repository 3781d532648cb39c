"""How many cores and how much memory this process may use."""

import os
from contextlib import suppress
from pathlib import Path

from kernlet.errors import OutOfMemoryError

# For cgroups of version 2 and 1, as a container sees its own.
MEMORY_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
ADVICE = "Use a smaller input or batch_size."
SURELY_FITS = 64 * 2**20  # bytes: about what Python and NumPy take


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    """The cores that affinity and a cgroup's quota allow, or fewer if OMP_NUM_THREADS says so."""
    import loky

    # OpenMP takes a list, with a count for each level of nesting, and ignores what is not one.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    return int(min(loky.cpu_count(), asked or allowed_cores()))


def check_memory(size: int, purpose: str) -> None:
    """Linux grants more than it has, and kills the process once that is used. So this asks first."""
    if size < SURELY_FITS:
        return
    limits = []
    with suppress(AttributeError, ValueError):  # Windows refuses by itself
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in MEMORY_LIMIT_FILES:
        with suppress(OSError, ValueError):  # it is missing, or says "max"
            limits.append(int(Path(name).read_text()))
    if size > (limit := min(limits, default=size)):
        raise OutOfMemoryError(
            f"{purpose} needs {size / 2**30:.1f} GiB, and this process may have {limit / 2**30:.1f} GiB. "
            + ADVICE
        )


def refused(problem: MemoryError) -> OutOfMemoryError:
    """For an allocation that the system turned down."""
    if isinstance(problem, OutOfMemoryError):
        return OutOfMemoryError(*problem.args)
    return OutOfMemoryError(f"out of memory: {str(problem) or 'an allocation failed'}. {ADVICE}")
