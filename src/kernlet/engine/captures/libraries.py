"""Tells a program's own code from libraries, whose results are taken to follow from their arguments."""

import datetime
import os
import sys
import sysconfig
import time
from collections.abc import Mapping
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

_STANDARD = Path(sysconfig.get_path("stdlib"))
_CLOCKS = [
    getattr(time, name) for name in dir(time) if name.removesuffix("_ns").endswith(("time", "counter"))
]
_VOLATILE = [*_CLOCKS, time.monotonic, time.monotonic_ns, os.urandom, input]
_VOLATILE += [datetime.datetime.now, datetime.datetime.today, datetime.date.today]
_RANDOMLY_SEEDED = {"default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "seed", "uuid4"}


def package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


class UserCode:
    def __init__(self) -> None:
        self._own_packages: set[str] = set()
        self._libraries: dict[int, bool] = {}  # by the id of a module's globals

    def add_own(self, function: Any) -> None:
        """The package of a function that is traced is the program's, wherever it is installed."""
        package = package_of(getattr(getattr(function, "func", function), "__module__", None))
        if package not in ("kernlet", "numpy", *sys.stdlib_module_names):
            self._own_packages.add(package)

    def is_own(self, value: FunctionType | type | ModuleType) -> bool:
        if isinstance(value, type) and value.__module__ not in sys.modules:
            return True
        if isinstance(value, type) and value.__module__ == "builtins":  # as is a class that `exec` made
            return any(isinstance(member, FunctionType) for member in vars(value).values())
        module = sys.modules[value.__module__] if isinstance(value, type) else value
        names = module.__globals__ if isinstance(module, FunctionType) else vars(module)
        if id(names) not in self._libraries:
            self._libraries[id(names)] = _is_library(names)
        return not self._libraries[id(names)] or package_of(names.get("__name__")) in self._own_packages

    def is_library_module(self, value: Any) -> bool:
        return isinstance(value, ModuleType) and not self.is_own(value)


def _is_library(names: Mapping[str, Any]) -> bool:
    """Of a module, by its globals. An installed one that uses Kernlet is somebody's program."""
    package, file = package_of(names.get("__name__")), names.get("__file__")
    if package in ("kernlet", "numpy"):
        return True
    if not isinstance(file, str):
        return package in sys.stdlib_module_names
    if {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts):
        return Path(file).is_relative_to(_STANDARD)
    return not any(map(_is_kernlet_s, list(names.values())))


def _is_kernlet_s(value: Any) -> bool:
    if type(value) is ModuleType:
        return package_of(value.__name__) == "kernlet"
    return type(value) in (type, FunctionType) and package_of(value.__module__) == "kernlet"


def is_volatile(value: Any, bare_call: str = "") -> bool:
    """Whether it gives something new every time. `bare_call` is its name, if it gets no arguments."""
    return bare_call in _RANDOMLY_SEEDED or (type(value) is BuiltinFunctionType and value in _VOLATILE)
