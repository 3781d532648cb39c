"""The systems that a native export can be for."""

import sys
from typing import NamedTuple

from kernlet.runtime.cpu.processor import architecture
from kernlet.support.errors import InputError


class Platform(NamedTuple):
    system: str
    architecture: str
    triple: str  # of its object files
    text: str = ".text"  # their section for code


_MACH_O_TEXT = "__TEXT,__text,regular,pure_instructions"
PLATFORMS = {
    f"{platform.system}-{platform.architecture}": platform
    for platform in (
        Platform("linux", "x86_64", "x86_64-unknown-linux-gnu"),
        Platform("linux", "aarch64", "aarch64-unknown-linux-gnu"),
        Platform("macos", "x86_64", "x86_64-apple-macosx11.0", _MACH_O_TEXT),
        Platform("macos", "aarch64", "arm64-apple-macosx11.0", _MACH_O_TEXT),
        Platform("windows", "x86_64", "x86_64-pc-windows-msvc"),
    )
}


def platform_named(name: str | None) -> Platform:
    """None is this machine's."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    if (name := name or f"{system}-{architecture()}") not in PLATFORMS:
        raise InputError(f"there is no platform {name!r}. Choose from: {', '.join(PLATFORMS)}.")
    return PLATFORMS[name]
