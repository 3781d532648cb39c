"""The top-level statements of a script or notebook, with the names that each may bind or change."""

import ast
import copy
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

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
        for where, tree in _trees(path, text)
        for node in tree.body
        for part in _split(node)
    ]
    functions = {x.name: x for node, _ in placed for x in executed(node) if isinstance(x, ast.FunctionDef)}
    return [Statement(node, place, _effects(node, functions, set())) for node, place in placed]


def _trees(path: Path, text: bytes) -> Iterator[tuple[str, ast.Module]]:
    if path.suffix != ".ipynb":
        try:
            yield "", ast.parse(text, path)
        except SyntaxError:  # Colab keeps a notebook's commands when it exports one
            yield "", ast.parse(_without_commands(text.decode()), path)
        return
    for number, cell in enumerate(json.loads(text)["cells"], start=1):
        with suppress(SyntaxError):  # such a cell never ran
            if cell["cell_type"] == "code":
                yield f"cell {number}, ", ast.parse(_without_commands("".join(cell["source"])), path)


def _without_commands(text: str) -> str:
    return re.sub(r"(?m)^([ \t]*)(%%?|!)[a-zA-Z].*", r"\1pass", text)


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
