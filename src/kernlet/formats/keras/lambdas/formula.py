"""Writes what a saved function computes, by stepping through it with text in place of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.formats.keras.lambdas.builtins import BUILTINS, PYTHON_2_BUILTINS, Builtin, method_of
from kernlet.formats.keras.lambdas.choices import Choices
from kernlet.formats.keras.lambdas.machine import FAULTS, Closure, Machine
from kernlet.formats.keras.lambdas.program import Program
from kernlet.formats.keras.lambdas.saved import Named, Written, restore
from kernlet.formats.keras.lambdas.values import COMPARISONS, SEQUENCES, compare, compute, data, plain
from kernlet.support.errors import UnsupportedError

LONGEST = 400  # characters
LONGEST_INLINE = 60  # a variable with a longer formula keeps its name
STEPS = 5000
MOST_BRANCHES = 4

# From the loosest binding to the tightest.
LEVELS = (
    {"not_": "not "},
    {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}
    | {"in": "in", "not_in": "not in", "is_": "is", "is_not": "is not"},
    {"or_": "|"},
    {"xor": "^"},
    {"and_": "&"},
    {"lshift": "<<", "rshift": ">>"},
    {"add": "+", "sub": "-"},
    {"mul": "*", "truediv": "/", "div": "/", "floordiv": "//", "mod": "%", "matmul": "@"},
    {"neg": "-", "pos": "+", "invert": "~"},
    {"pow": "**"},
)
SIGNS = {name: (sign, level) for level, signs in enumerate(LEVELS) for name, sign in signs.items()}
ATOM = len(LEVELS)


@dataclass(frozen=True, eq=False)
class _Term:
    """A value that is known only as text."""

    text: str
    level: int = ATOM


def formula(function: Named | Written, keywords: dict[str, Any]) -> str:
    """Where a loop depends on the inputs, it can only list the names that are used."""
    if isinstance(function, Named):
        return _cut(f"{function.name}(x)")
    program, choices, branches = function.program, Choices(), []
    inputs = program.parameters[0] if program.positional else "x"
    try:
        for _ in range(MOST_BRANCHES):
            branches.append(_Writer(program, choices).branch(function, inputs, keywords))
            if not choices.advance():
                *others, (last, _) = branches
                text = "".join(f"{result} if {condition} else " for result, condition in others) + last
                return _cut(f"{inputs} -> {text}")
    except (UnsupportedError, RecursionError, *FAULTS):
        pass
    return _cut(f"{inputs} -> code that uses {', '.join(_names(program)) or 'only operators'}")


def _names(program: Program) -> dict[str, None]:
    names: list[str] = []
    for inner in program.walk():
        follows_name = False
        for step in inner.instructions:
            if step.action == "attribute" and follows_name:
                names[-1] = _cut(f"{names[-1]}.{step.argument}")
            elif follows_name := step.action in ("global", "attribute"):
                names.append(step.argument)
    return dict.fromkeys(names)


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 3]}..."


class _Writer(Machine):
    """Takes one way through the branches."""

    def __init__(self, program: Program, choices: Choices) -> None:
        super().__init__(STEPS)
        self._builtins = PYTHON_2_BUILTINS if program.is_python_2 else BUILTINS
        self._choices = choices
        self._conditions: list[str] = []
        self._definitions: dict[str, str] = {}

    def branch(self, function: Written, inputs: str, keywords: dict[str, Any]) -> tuple[str, str]:
        """Its result and its condition."""
        offered = {"mask": _Term("mask"), "training": False}
        given = restore(self, keywords) | {x: offered[x] for x in offered if x in function.program.parameters}
        text = self._text(function.on(self)(_Term(inputs), **given))
        if self._definitions:
            text += f" where {'; '.join(f'{name} = {value}' for name, value in self._definitions.items())}"
        return text, " and ".join(self._conditions)

    def store(self, variable: str, value: Any) -> Any:
        if not isinstance(value, _Term) or len(value.text) <= LONGEST_INLINE:
            return value
        while variable in self._definitions:
            self.spend(1)
            variable += "'"
        self._definitions[variable] = value.text
        return _Term(variable)

    def global_named(self, name: str) -> Any:
        return self._builtins.get(name, {"True": True, "False": False}.get(name, _Term(name)))

    def module(self, name: str) -> Any:
        return _Term(name)

    def key(self, value: Any) -> Any:
        return data(self, value)

    def attribute(self, value: Any, name: str) -> Any:
        return method_of(value, name) or _Term(_cut(f"{self._text(value, ATOM)}.{name}"))

    def subscript(self, value: Any, key: Any) -> Any:
        if type(value) in (*SEQUENCES, dict, range) and self._is_known(key):
            self.spend(len(value) if type(key) is slice else 0)
            return value[key]
        keys = key if type(key) is tuple and len(key) > 1 else [key]
        return _Term(_cut(f"{self._text(value, ATOM)}[{', '.join(map(self._index, keys))}]"))

    def operate(self, name: str, *operands: Any) -> Any:
        left, right = operands[0], operands[-1]
        if name == "truth":
            return left
        if name in ("add", "mul") and all(type(x) in (int, list, tuple) for x in operands):
            return compute(self, name, *operands)
        if self._is_known(operands):
            if name in ("is_", "is_not", "not_"):
                return not left if name == "not_" else (left is right) == (name == "is_")
            is_comparison = name in (*COMPARISONS, "in", "not_in")
            return compare(self, name, left, right) if is_comparison else compute(self, name, *operands)
        sign, level = SIGNS[name]
        if len(operands) == 1:
            return _Term(_cut(sign + self._text(left, level)), level)
        first = self._text(left, level + (name == "pow" or level == 1))
        return _Term(_cut(f"{first} {sign} {self._text(right, level + 1)}"), level)

    def call(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            return function(*arguments, **keywords)
        if isinstance(function, Builtin):
            is_structural = "." in function.name or function.name in ("len", "zip", "enumerate", "map", "sum")
            is_open = function.name != "list.append" and any(isinstance(x, _Term) for x in arguments)
            takes_items = function.name in ("list", "tuple", "reversed")
            if self._is_known(arguments) or ((is_structural or takes_items) and not is_open):
                return function.compute(self, *arguments, **keywords)
            if "." in function.name:
                raise UnsupportedError("its list is not known")
        texts = [*map(self._text, arguments), *(f"{x}={self._text(value)}" for x, value in keywords.items())]
        return _Term(_cut(f"{self._text(function, ATOM)}({', '.join(texts)})"))

    def truth(self, value: Any) -> bool:
        if not isinstance(value, _Term):
            return bool(value)
        is_true = not self._choices.choose()
        self._conditions.append(value.text if is_true else f"not {self._text(value, 1)}")
        return is_true

    def iterate(self, value: Any) -> Iterator[Any]:
        return iter(list(value) if type(value) is dict and self._is_known(value) else value)

    def unpack(self, value: Any, before: int, after: int | None) -> list[Any]:
        if not isinstance(value, _Term):
            return super().unpack(value, before, after)
        self.spend(before + (after or 0))
        rest = [] if after is None else [slice(before, -after or None), *range(-after, 0)]
        return [self.subscript(value, key) for key in [*range(before), *rest]]

    def _is_known(self, value: Any) -> bool:
        kinds: list[type] = []
        plain(self, value, lambda leaf: kinds.append(type(leaf)))
        return not {_Term, np.ndarray, Builtin, Closure}.intersection(kinds)

    def _index(self, key: Any) -> str:
        if type(key) is not slice:
            return self._text(key)
        ends = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        return ":".join("" if end is None else self._text(end) for end in ends)

    def _text(self, value: Any, level: int = 0) -> str:
        """In brackets, if it binds more loosely than `level`."""
        if isinstance(value, _Term):
            return value.text if value.level >= level else f"({value.text})"
        text = _cut(repr(plain(self, value, _shown)))
        return f"({text})" if text.startswith("-") and level >= SIGNS["pow"][1] else text


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _shown(leaf: Any) -> Any:
    match leaf:
        case None | int() | float() | complex() | str() | bytes() | range():
            return leaf
        case _Term(text=text) | Builtin(name=text):
            return _Verbatim(text)
        case np.ndarray():
            return _Verbatim(
                f"array({leaf.tolist()})" if leaf.size <= 8 else f"<array of shape {leaf.shape}>"
            )
        case Closure():
            return _Verbatim("<function>")
    return _Verbatim("..." if leaf is ... else "<iterator>")
