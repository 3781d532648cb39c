"""Imports the user's file, and the files beside it that it imports. `sys.modules` stays as it is."""

import ast
import builtins
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

from kernlet.formats.keras.namespace.lookup import canonical
from kernlet.formats.keras.source.lazy_module import LazyModule, ScriptError
from kernlet.formats.keras.source.modules import LIBRARIES, StandIn
from kernlet.formats.keras.source.statements import executed, registered_name, statements_of
from kernlet.support.errors import UnsupportedError

Kind: TypeAlias = Literal["class", "function", "value"]


class _Name(NamedTuple):
    module: LazyModule
    variable: str
    kind: Kind


class Source:
    def __init__(self, path: Path, texts: dict[Path, bytes] | None = None) -> None:
        """`texts` are those that an earlier import read."""
        self._path, self._texts = path.absolute(), texts or {}
        self._lazy: dict[Path, LazyModule] = {}
        self._whole: dict[Path, ModuleType] = {}
        self._main = self._lazy_module(self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._path, self._texts)

    def custom(self) -> Any:
        """The variable of that name. A file that has one is Kernlet's own, and runs whole."""
        if not any("custom" in x.effects.binds for x in self._main.statements):
            return None
        try:
            return getattr(self._whole_module(self._path), "custom", None)
        except Exception as problem:
            raise ScriptError(f"cannot run {self._path}: {type(problem).__name__}: {problem}") from problem

    def kinds(self) -> dict[str, Kind]:
        return {name: found.kind for name, found in self._names.items()}

    @cached_property
    def _names(self) -> dict[str, _Name]:
        """The file's variables, and the classes and functions of all these files as Keras names them."""
        modules = [self._main]
        for module in modules:
            modules += [x for x in dict.fromkeys(self._imported_by(module)) if x not in modules]
        found = {name: _Name(self._main, name, "value") for name in self._main.variables()}
        for module in reversed(modules):
            module.set_up()
            for node in (node for statement in module.statements for node in executed(statement.node)):
                if isinstance(node, ast.ClassDef | ast.FunctionDef):
                    name = _Name(module, node.name, "class" if isinstance(node, ast.ClassDef) else "function")
                    found |= dict.fromkeys((node.name, registered_name(node)), name)
        return found

    def value(self, name: str) -> Any:
        module, variable, _ = self._names[name]
        definitions = [
            x
            for x in module.statements
            if isinstance(x.node, ast.ClassDef | ast.FunctionDef) and x.node.name == variable
        ]
        if others := [x for x in definitions if ast.dump(x.node) != ast.dump(definitions[-1].node)]:
            places = f"{others[0].place} and {definitions[-1].place}"
            raise UnsupportedError(
                f"{module.path.name} defines {variable!r} in two ways ({places}). "
                "Keep the one that the model was trained with."
            )
        return getattr(module.module, variable)

    def is_own(self, function: Any) -> bool:
        return getattr(function, "__module__", None) in {path.stem for path in self._lazy}

    def _imported_by(self, module: LazyModule) -> Iterator[LazyModule]:
        for node in (node for statement in module.statements for node in executed(statement.node)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start, level = getattr(node, "module", None), getattr(node, "level", 0)
                names = [start or "", *(".".join(filter(None, [start, x.name])) for x in node.names)]
                paths = (self._beside(module.path, name, level) for name in names)
                yield from (self._lazy_module(path) for path in paths if path)

    def _beside(self, importer: Path, name: str, level: int) -> Path | None:
        if not name or (name.partition(".")[0] in LIBRARIES and not level):
            return None
        folders = [importer.parents[level - 1]] if level else [importer.parent, self._path.parent]
        stems = (folder.joinpath(*name.split(".")) for folder in folders)
        paths = (path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py"))
        return next((path for path in paths if path in self._texts or path.is_file()), None)

    def _text(self, path: Path) -> bytes:
        self._texts[path] = self._texts.get(path) or path.read_bytes()
        return self._texts[path]

    def _lazy_module(self, path: Path) -> LazyModule:
        if path not in self._lazy:
            try:
                statements = statements_of(path, self._text(path))
            except (OSError, SyntaxError, ValueError, LookupError, TypeError) as problem:
                raise ScriptError(f"cannot read {path}: {type(problem).__name__}: {problem}") from problem
            self._lazy[path] = LazyModule(path, statements, partial(self._import, path, False))
        return self._lazy[path]

    def _whole_module(self, path: Path) -> ModuleType:
        if path not in self._whole:
            self._whole[path] = module = ModuleType(path.stem)
            importer = partial(self._import, path, True)
            vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": importer})
            exec(compile(self._text(path), path, "exec"), vars(module))
        return self._whole[path]

    def _import(
        self,
        importer: Path,
        is_whole: bool,
        name: str,
        scope: Any = None,
        local: Any = None,
        members: Any = (),
        level: int = 0,
    ) -> Any:
        def module_at(path: Path) -> ModuleType:
            return self._whole_module(path) if is_whole else self._lazy_module(path).module

        root = name.partition(".")[0]
        if root in LIBRARIES and not level:
            return StandIn(canonical(name if members else root))
        inside = {x: self._beside(importer, ".".join(filter(None, [name, x])), level) for x in members or ()}
        if inside and all(inside.values()):  # they are modules of a package
            vars(package := ModuleType(name)).update(
                {x: module_at(path) for x, path in inside.items() if path}
            )
            return package
        if (members or root == name) and (path := self._beside(importer, name, level)):
            return module_at(path)
        return builtins.__import__(name, scope, local, members, level)
