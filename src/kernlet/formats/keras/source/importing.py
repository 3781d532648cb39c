"""Imports the user's file, and the files beside it that it imports. `sys.modules` stays as it is."""

import ast
import builtins
import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

from kernlet.formats.keras.namespace.lookup import canonical
from kernlet.formats.keras.source.lazy_module import LazyModule, ScriptError
from kernlet.formats.keras.source.modules import LIBRARIES, StandIn
from kernlet.formats.keras.source.statements import (
    Definition,
    Statement,
    executed,
    registered_name,
    statements_of,
)
from kernlet.support.errors import UnsupportedError

Kind: TypeAlias = Literal["class", "function", "value"]
Places: TypeAlias = frozenset[tuple[Path, str]]


class _Name(NamedTuple):
    module: LazyModule
    variable: str
    kind: Kind


class Source:
    def __init__(
        self, path: Path, texts: dict[Path, bytes] | None = None, without: Places = frozenset()
    ) -> None:
        """`texts` are those that an earlier import read. The statements at `without` are left out."""
        self._path, self._texts, self._without = path.absolute(), texts or {}, without
        self._rivals: dict[Places, Source] = {}
        self._lazy: dict[Path, LazyModule] = {}
        self._whole: dict[Path, ModuleType] = {}
        self._main = self._lazy_module(self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._path, self._texts)

    def custom(self) -> Any:
        """The variable of that name. A file that has one is Kernlet's own, and runs whole."""
        statements = self._main.statements
        if not any("custom" in x.effects.binds for x in statements) or any(
            map(_gives_keras_custom, statements)
        ):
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
        module, variable, kind = self._names[name]
        if kind != "class" and (earlier := _other_definitions(module, variable)):
            raise _doubt(module, variable, earlier[0])
        return getattr(module.module, variable)

    def rivals(self) -> Iterator[tuple["Source", UnsupportedError]]:
        """The source with each other definition of what has run, and the error if that matters."""
        for module in list(self._lazy.values()):
            used = (x.node for x in module.statements if module.has_run(x))
            for name in dict.fromkeys(node.name for node in used if isinstance(node, Definition)):
                definitions = _definitions(module, name)
                for other in _other_definitions(module, name):
                    later = frozenset(
                        (module.path, x.place) for x in definitions[definitions.index(other) + 1 :]
                    )
                    if later not in self._rivals:
                        self._rivals[later] = Source(self._path, self._texts, later)
                    yield self._rivals[later], _doubt(module, name, other)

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
            statements = [x for x in statements if (path, x.place) not in self._without]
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


def _gives_keras_custom(statement: Statement) -> bool:
    """As its `custom_objects`, so that the variable is not meant for Kernlet."""
    takers = r"\b(load_model|model_from_json|custom_object_scope|CustomObjectScope|get_custom_objects)\("
    return bool(re.search(rf"{takers}.*\bcustom\b", ast.unparse(statement.node)))


def _definitions(module: LazyModule, name: str) -> list[Statement]:
    return [x for x in module.statements if isinstance(x.node, Definition) and x.node.name == name]


def _other_definitions(module: LazyModule, name: str) -> list[Statement]:
    """One of each text but the last."""
    texts = {ast.dump(x.node): x for x in reversed(_definitions(module, name))}
    return list(texts.values())[1:]


def _doubt(module: LazyModule, name: str, earlier: Statement) -> UnsupportedError:
    places = f"{earlier.place} and {_definitions(module, name)[-1].place}"
    return UnsupportedError(
        f"{module.path.name} defines {name!r} in two ways ({places}). "
        "Keep the one that the model was trained with."
    )
