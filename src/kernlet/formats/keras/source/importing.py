"""Imports the user's file, and the files beside it that it imports. `sys.modules` stays as it is."""

import builtins
from pathlib import Path
from types import ModuleType
from typing import Any

from kernlet.formats.keras.namespace.lookup import canonical
from kernlet.formats.keras.source.modules import LIBRARIES, StandIn
from kernlet.support.errors import InputError


class Source:
    def __init__(self, path: Path, texts: dict[Path, bytes] | None = None) -> None:
        """`texts` are those that an earlier import read."""
        self._path, self._texts = path.absolute(), texts or {}
        self._modules: dict[Path, ModuleType] = {}
        try:
            self.names = vars(self._module(self._path))
        except Exception as problem:
            raise InputError(f"cannot run {path}: {type(problem).__name__}: {problem}") from problem

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._path, self._texts)

    def defined(self) -> dict[str, Any]:
        """The classes and functions of these files, by the names under which Keras saves them."""
        own = {module.__name__ for module in self._modules.values()}
        spaces = [*map(vars, self._modules.values()), self.names]
        found: dict[str, Any] = {}
        for item in (item for space in spaces for item in space.values() if not isinstance(item, StandIn)):
            if callable(item) and getattr(item, "__module__", None) in own and hasattr(item, "__name__"):
                owner, name = getattr(item, "registered_name", (None, ""))
                found |= {item.__name__: item} | ({name: item} if owner is item else {})
        return found

    def _module(self, path: Path) -> ModuleType:
        if path not in self._modules:
            self._modules[path] = module = ModuleType(path.stem)
            vars(module).update(
                __file__=str(path), __builtins__=vars(builtins) | {"__import__": self._import}
            )
            self._texts[path] = self._texts.get(path) or path.read_bytes()
            exec(compile(self._texts[path], path, "exec"), vars(module))
        return self._modules[path]

    def _import(
        self, name: str, scope: Any = None, local: Any = None, members: Any = (), level: int = 0
    ) -> Any:
        root = name.partition(".")[0]
        if root in LIBRARIES and not level:
            return StandIn(canonical(name if members else root))
        beside = self._path.parent.joinpath(*name.split(".")).with_suffix(".py")
        if (members or root == name) and name and (beside in self._texts or beside.is_file()):
            return self._module(beside)
        return builtins.__import__(name, scope, local, members, level)
