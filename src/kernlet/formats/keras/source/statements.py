"""The top-level statements of a script or notebook, with the names that each may bind or change."""

import ast
import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import TypeAlias

from kernlet.formats.keras.source.notebooks import trees_of

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

IN_PLACE_METHODS = re.compile(
    "append|extend|insert|pop|popitem|remove|clear|sort|reverse|update|setdefault|add|discard|fill|put|resize"
)
IN_PLACE_FUNCTIONS = re.compile(r"shuffle|fill_diagonal|put\w*|copyto|place|at|setattr|insort\w*|heap\w+")


@dataclass(eq=False)
class Effects:
    binds: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # in place
    calls_methods_of: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    draws: bool = False  # from the random numbers that the whole process shares


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    place: str  # for messages
    effects: Effects


def statements_of(path: Path, text: bytes) -> list[Statement]:
    placed = [
        (part, f"{where}line {node.lineno}")
        for where, tree in trees_of(path, text)
        for node in tree.body
        for part in _split(node)
    ]
    taken = {name: ast.dump(node) for node, _ in placed for name in _effects(node, {}, set()).binds}
    placed += [(part, place) for node, place in placed for part in _lifted(node, taken)]
    functions = {x.name: x for node, _ in placed for x in executed(node) if isinstance(x, ast.FunctionDef)}
    return [Statement(node, place, _effects(node, functions, set())) for node, place in placed]


def _split(node: ast.stmt) -> Iterator[ast.stmt]:
    """So that one name does not need the packages of the others, nor a function those of its annotations."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.arg):
            inner.annotation = None
        elif isinstance(inner, ast.FunctionDef):
            inner.returns = None
    if not isinstance(node, ast.Import | ast.ImportFrom):
        yield node
        return
    for alias in node.names:
        (part := copy.copy(node)).names = [alias]
        yield part


def _lifted(function: ast.stmt, taken: Mapping[str, str]) -> list[ast.stmt]:
    """The classes inside a function, with its imports and definitions, if they mean the same outside it.

    `taken` has the last statement that binds each of the file's own names.
    """
    if not isinstance(function, ast.FunctionDef) or not any(
        isinstance(x, ast.ClassDef) for x in function.body
    ):
        return []
    parts = [part for node in function.body for part in _split(node)]
    binders = [(name, part) for part in parts for name in _effects(part, {}, set()).binds]
    code = _inner_code(compile(ast.Module([function], []), "", "exec"))[-1]
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    stuck = parameters | {
        name
        for name, part in binders
        if not isinstance(part, Definition | ast.Import | ast.ImportFrom)
        or taken.get(name, ast.dump(part)) != ast.dump(part)
    }
    closures = {x.co_name: set(x.co_freevars) for x in _inner_code(code)}
    for _ in binders:  # what reads one that is stuck is stuck too
        stuck |= {
            name for name, part in binders if stuck & (closures.get(name, set()) | _heading_reads(part))
        }
    return [part for name, part in binders if name not in stuck and name not in taken]


def _inner_code(code: CodeType) -> list[CodeType]:
    return [x for x in code.co_consts if isinstance(x, CodeType)]


def _heading_reads(node: ast.stmt) -> set[str]:
    """A definition's bases, decorators and defaults."""
    heading = copy.copy(node)
    vars(heading)["body"] = []
    return {x.id for x in ast.walk(heading) if isinstance(x, ast.Name)}


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """Its parts that run with it: not the bodies of functions, or what is only for `__main__`."""
    yield node
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            parts: list[ast.AST] = [node.args]
        case ast.ClassDef():
            parts = [x for x in node.body if not isinstance(x, Definition)]
            parts = [x.value for x in parts if isinstance(x, ast.Assign | ast.AnnAssign) and x.value]
        case ast.If(test=ast.Compare(left=ast.Name("__name__"), ops=[ast.Eq()])):
            parts = list(node.orelse)
        case ast.comprehension():
            parts = [node.iter, *node.ifs]
        case _:
            parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from executed(part)


def _root(node: ast.AST) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _effects(statement: ast.AST, functions: Mapping[str, ast.FunctionDef], entered: set[str]) -> Effects:
    found = Effects()
    for node in executed(statement):
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
                found.binds.add(name)
            case ast.Name(name):
                found.reads.add(name)
            case ast.alias(name, other):
                found.binds.add(other or name.partition(".")[0])
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                found.changes |= _root(node)
            case ast.AugAssign(target) | ast.keyword("out", target):
                found.changes |= _root(target)
            case ast.Call():
                _note_call(node, found, functions, entered)
    return found


def _note_call(
    call: ast.Call, found: Effects, functions: Mapping[str, ast.FunctionDef], entered: set[str]
) -> None:
    *owners, name = ast.unparse(call.func).split(".")
    given = [_root(x) for x in (*call.args, *(keyword.value for keyword in call.keywords))]
    found.draws |= owners[-1:] == ["random"] and name not in ("default_rng", "RandomState", "Random")
    if owners:
        found.calls_methods_of |= _root(call.func)
        found.changes |= _root(call.func) if IN_PLACE_METHODS.fullmatch(name) else set()
    if IN_PLACE_FUNCTIONS.fullmatch(name):
        found.changes.update(*given[:1])
    if not owners and name in functions and name not in entered:
        function = functions[name]
        inner = _effects(ast.Module(function.body, []), functions, entered | {name})
        shared = {x for node in ast.walk(function) if isinstance(node, ast.Global) for x in node.names}
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        local = (inner.binds | parameters) - shared
        found.binds |= inner.binds & shared
        found.changes.update(inner.changes - local, *(given if inner.changes & parameters else ()))
        found.calls_methods_of |= inner.calls_methods_of - local
        found.reads |= inner.reads - local
        found.draws |= inner.draws


def registered_name(definition: Definition) -> str:
    for decorator in definition.decorator_list:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith(
            "register_keras_serializable"
        ):
            for name in *decorator.args[1:], *(x.value for x in decorator.keywords if x.arg == "name"):
                if isinstance(name, ast.Constant) and isinstance(name.value, str):
                    return name.value
    return definition.name
