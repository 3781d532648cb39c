"""A module whose statements run only when a name that they give is read.

So a training script or a notebook serves its layers without reading data, training or importing what they
do not need. Its globals stay empty: Python then asks the builtins for each name, and those ask here.
"""

import __future__

import ast
import builtins
import contextvars
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from threading import RLock
from types import ModuleType
from typing import Any

import numpy as np

from kernlet.formats.keras.source.modules import LIBRARIES, SETTINGS, StandIn
from kernlet.formats.keras.source.statements import Definition, Statement
from kernlet.support.errors import InputError, KernletError

_MISSING = object()
# Only the methods that `statements` knows of change one of these.
_PLAIN = (int, float, str, bytes, tuple, list, dict, set, np.ndarray, np.generic, PurePath)
_LIBRARY = (ModuleType, StandIn)
# Calls that matter though they give no name.
_SETS_UP = re.compile(rf"(sys\.path\.\w+|[\w.]*\b({'|'.join(SETTINGS)}))")
_LOCK = RLock()


class _Builtins(dict[str, Any]):
    find: Callable[[str], Any]

    def __missing__(self, name: str) -> Any:
        return self.find(name)


class LazyModule:
    def __init__(self, path: Path, statements: list[Statement], importer: Callable[..., Any]) -> None:
        self.path, self.statements, self._import = path, statements, importer
        self._results: dict[Statement, dict[str, Any]] = {}
        self._final: dict[str, Any] = {}
        self._position = len(statements)  # of the one that is running, which sees only those before it
        fallback = _Builtins(__import__=importer, __build_class__=builtins.__build_class__)
        fallback.find = self._find
        self._constant = {"__name__": path.stem, "__file__": str(path), "__builtins__": fallback}
        self._globals = dict(self._constant)
        self.module = ModuleType(path.stem)
        vars(self.module)["__getattr__"] = self._attribute

    def set_up(self) -> None:
        for statement in self.statements:
            match statement.node:
                case ast.Expr(ast.Call(function)) if _SETS_UP.fullmatch(ast.unparse(function)):
                    self._run(statement)

    def variables(self) -> list[str]:
        """Those that it may have, and of `import *` those from Keras."""
        names = [name for statement in self.statements for name in statement.effects.binds]
        for statement in self.statements:
            match statement.node:
                case ast.ImportFrom(str(module), [ast.alias("*")], 0) if (
                    module.partition(".")[0] in LIBRARIES
                ):
                    names += self._import(module, members=["*"]).__all__
        return [name for name in names if name.isidentifier() and not name.startswith("__")]

    def _attribute(self, name: str) -> Any:
        if name.startswith("__") or (value := self.value(name)) is _MISSING:
            raise AttributeError(f"{self.path.name} does not define {name!r}")
        return value

    def _find(self, name: str) -> Any:
        with _LOCK:
            is_running = self._position < len(self.statements)
            value = self._at(name, self._position) if is_running else self.value(name)
        return vars(builtins)[name] if value is _MISSING else value

    def value(self, name: str) -> Any:
        """As it is at the end of the file."""
        with _LOCK:
            if name not in self._final:
                self._final[name] = self._at(name, self._end_of(name))
            return self._final[name]

    def _end_of(self, name: str) -> int:
        """A notebook may go on with `models = {...}`, when its classes above still mean Keras's `models`."""
        binders = [at for at, x in enumerate(self.statements) if name in x.effects.binds]
        imports = [at for at in binders if imports_keras(self.statements[at].node)]
        if imports and (later := [at for at in binders if at > imports[-1]]):
            users = [at for at, x in enumerate(self.statements) if _reads_member(x.node, name)]
            if users and users[-1] < later[0]:
                return later[0]
        return len(self.statements)

    def has_run(self, statement: Statement) -> bool:
        return statement in self._results

    def _at(self, name: str, position: int) -> Any:
        for origin in reversed(range(position)):
            if (value := self._bound(name, self.statements[origin])) is not _MISSING:
                break
        else:
            return _MISSING
        if any(x in self._results and _changes(x, name, value) for x in self.statements[position:]):
            return LazyModule(self.path, self.statements[:position], self._import).value(name)
        for statement in self.statements[origin + 1 : position]:
            if _changes(statement, name, value):
                self._run(statement)
        return value

    def _bound(self, name: str, statement: Statement) -> Any:
        match statement.node:
            case ast.ImportFrom(module, [ast.alias("*")], level) if not name.startswith("_"):
                try:
                    found = self._import(module or "", self._globals, None, ["*"], level)
                except ImportError:
                    return _MISSING  # if the name was its, it is missing in the end
                listed = getattr(found, "__all__", None)
                return getattr(found, name, _MISSING) if listed is None or name in listed else _MISSING
        binds = statement.effects.binds
        return self._run(statement).get(name, _MISSING) if name in binds or "*" in binds else _MISSING

    def _run(self, statement: Statement) -> dict[str, Any]:
        """The names that it binds."""
        if statement in self._results:
            return self._results[statement]
        position = self.statements.index(statement)
        for earlier in self.statements[:position] if statement.effects.draws else ():
            self._run(earlier)  # any of them may have drawn too
        before = self._position, dict(self._globals)
        self._enter(position, self._constant)
        try:
            # In a context of its own, as a trace may be under way.
            contextvars.Context().run(exec, self._compiled(statement.node), self._globals)
            self._results[statement] = dict(self._globals)
        except Exception as problem:
            if isinstance(problem, ScriptError):
                raise
            cause = problem if isinstance(problem, KernletError) else f"{type(problem).__name__}: {problem}"
            raise ScriptError(f"cannot run {self.path}, {statement.place}: {cause}") from problem
        finally:
            self._enter(*before)
        return self._results[statement]

    def _enter(self, position: int, names: dict[str, Any]) -> None:
        self._position = position
        for name in self._globals.keys() - names.keys():
            del self._globals[name]
        self._globals.update(names)

    def _compiled(self, node: ast.stmt) -> Any:
        postpones = any(
            getattr(x.node, "module", "") == "__future__" and "annotations" in x.effects.binds
            for x in self.statements
        )
        return compile(
            ast.Module([node], []), self.path, "exec", __future__.annotations.compiler_flag * postpones
        )


class ScriptError(InputError):
    pass


def imports_keras(node: ast.AST) -> bool:
    match node:
        case ast.Import([ast.alias(module)]) | ast.ImportFrom(str(module), _, 0):
            return module.partition(".")[0] in LIBRARIES
    return False


def _reads_member(node: ast.stmt, name: str) -> bool:
    """Whether it is a definition with `name.member` in it."""
    owners = (x.value for x in ast.walk(node) if isinstance(x, ast.Attribute))
    return isinstance(node, Definition) and any(isinstance(x, ast.Name) and x.id == name for x in owners)


def _is_imported(kind: type) -> bool:
    """From a package, as the user's files never are."""
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _changes(statement: Statement, name: str, value: Any) -> bool:
    effects = statement.effects
    if isinstance(value, Iterator):
        return name in effects.reads
    if isinstance(value, ModuleType) and value.__spec__ is None:  # a file beside it
        return name in effects.changes
    if isinstance(value, _LIBRARY) or (
        isinstance(value, type) and _is_imported(value)
    ):  # `np.add` adds nothing to NumPy
        return (
            name in effects.changes
            and not isinstance(statement.node, ast.Expr)
            and name not in effects.calls_methods_of
        )
    return name in effects.changes or (name in effects.calls_methods_of and not isinstance(value, _PLAIN))
