"""Which of Kernlet's instruction sets this processor runs. NumPy has asked it already."""

import os
import platform
from contextlib import suppress

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from kernlet.support.errors import BackendUnavailableError
from kernlet.support.resources import system_file

_AVX2 = "SSE42", "POPCNT", "AVX2", "FMA3", "F16C"
# With the features that each needs, the best first.
INSTRUCTION_SETS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "avx512": (*_AVX2, "AVX512F", "AVX512VL", "AVX512BW", "AVX512DQ", "AVX512CD"),
        "avx2": _AVX2,
        "sse": _AVX2[:2],
    },
    "aarch64": {"neon": ()},  # which every core has
}


def architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def instruction_sets() -> list[str]:
    known = INSTRUCTION_SETS.get(architecture(), {})
    return [name for name, needs in known.items() if all(map(__cpu_features__.get, needs))]


def chosen_instruction_set() -> str:
    """The best, or the one that KERNLET_CPU names."""
    if not (available := instruction_sets()):
        raise BackendUnavailableError("it needs x86-64 with SSE4.2, or AArch64. Use another backend.")
    if (name := os.environ.get("KERNLET_CPU") or available[0]) not in available:
        raise BackendUnavailableError(
            f"KERNLET_CPU is {name!r}, but this processor runs: {', '.join(available)}."
        )
    return name


def level2_bytes() -> int | None:
    """Only Linux says."""
    with suppress(OSError, ValueError):
        size = system_file("/sys/devices/system/cpu/cpu0/cache/index2/size")
        return int(size.strip().removesuffix(b"K")) * 1024
    return None


def has_spare_adders() -> bool:
    """AMD's cores since Zen 3, which is family 25, add and multiply on separate units. Only Linux says."""
    with suppress(OSError, ValueError):
        kind = system_file("/sys/devices/system/cpu/modalias").partition(b":feature")[0]
        return int(kind.partition(b"ven0002fam")[2][:4], 16) >= 25
    return False
