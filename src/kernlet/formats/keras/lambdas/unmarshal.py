"""Reads Python's marshal format as plain data. Python's own reader is not safe on bytes from strangers."""

import struct
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

from kernlet.formats.keras.lambdas.choices import Choices
from kernlet.formats.keras.lambdas.limits import CODE_BYTES, DEEPEST, INTEGER_BITS

Python: TypeAlias = tuple[int, int]

SLASH, BACKSLASH = 47, 92
REMEMBERED = 0x80  # on a type code: later objects may refer to this one
FREE = 0x80  # among the kinds of variables, since Python 3.11
SINGLETONS = {"N": None, "T": True, "F": False, ".": ...}
UNFINISHED = object()


class Invalid(Exception):
    """The Python that is being tried cannot have written these bytes."""


@dataclass(frozen=True, eq=False)
class Code:
    name: str
    filename: str
    positional: int  # the count of such parameters
    keyword_only: int
    flags: int
    bytecode: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]  # of globals and attributes
    variables: tuple[str, ...]  # the parameters first, and those of the closure last
    cells: range  # those that are cells from the start. Since Python 3.11, instructions make them
    free: int  # the size of the closure
    lines: bytes


def layout(python: Python) -> Python:
    """The first Python whose code objects have the same fields."""
    return max(first for first in ((2, 7), (3, 5), (3, 8), (3, 11)) if first <= python)


def restored(byte: int, damage: Choices | None) -> int:
    """With `damage`, each slash may have been a backslash."""
    return BACKSLASH if byte == SLASH and damage and damage.choose() else byte


def read_code(data: bytes, python: Python, damage: Choices | None = None) -> Code:
    reader = _Reader(data, python, damage)
    code = reader.read(0)
    if not isinstance(code, Code) or reader.position != len(data):
        raise Invalid
    return code


class _Reader:
    def __init__(self, data: bytes, python: Python, damage: Choices | None) -> None:
        self._data, self._python, self._damage = data, python, damage
        self.position = 0
        self._remembered: list[tuple[Any, int]] = []  # each with its size
        self._repeated = 0  # the bytes that references stand for, which could double at each level

    def read(self, depth: int) -> Any:
        if depth > DEEPEST:
            raise Invalid
        start = self.position + self._repeated
        (tag,) = self._take(1)
        is_remembered = tag == ord("t") if self._python < (3, 0) else tag & REMEMBERED
        index = len(self._remembered)
        if is_remembered:
            self._remembered.append((UNFINISHED, 0))
        value = self._value(chr(tag if self._python < (3, 0) else tag & ~REMEMBERED), depth + 1)
        if is_remembered:
            self._remembered[index] = value, self.position + self._repeated - start
        return value

    def _value(self, kind: str, depth: int) -> Any:
        is_old = self._python < (3, 0)
        match kind:
            case "s":
                return self._take(self._number(4))
            case "t" if is_old:
                return self._take(self._number(4))
            case "z" | "Z" | "a" | "A" | "t" | "u":
                text = self._take(self._number(1 if kind in "zZ" else 4))
                return text.decode(errors="backslashreplace")
            case "(" | ")" | ">":
                count = self._number(1 if kind == ")" else 4)
                items = tuple(self._constant(self.read(depth)) for _ in range(count))
                return _frozen(items) if kind == ">" else items
            case "r" | "R" if is_old == (kind == "R"):
                return self._reference()
            case "i" | "I":
                return self._number(4 if kind == "i" else 8, signed=True)
            case "l":
                return self._long()
            case "g":
                return self._float()
            case "y":
                return complex(self._float(), self._float())
            case ":":
                return slice(self.read(depth), self.read(depth), self.read(depth))
            case "c":
                return self._code(depth)
            case _ if kind in SINGLETONS:
                return SINGLETONS[kind]
        raise Invalid

    def _constant(self, value: Any) -> Any:
        """Python 2's bytes are its text."""
        is_text = self._python < (3, 0) and isinstance(value, bytes)
        return value.decode(errors="backslashreplace") if is_text else value

    def _take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if self.position > len(self._data):
            raise Invalid
        return self._data[start : self.position]

    def _number(self, size: int, signed: bool = False) -> int:
        data = self._take(size)
        if self._damage:
            data = bytes(restored(byte, self._damage) for byte in data)
        return int.from_bytes(data, "little", signed=signed)

    def _long(self) -> int:
        count = self._number(4, signed=True)  # of digits in base 2^15
        if abs(count) * 15 > INTEGER_BITS:
            raise Invalid
        return sum(self._number(2) << 15 * place for place in range(abs(count))) * (-1 if count < 0 else 1)

    def _float(self) -> float:
        """Damage to the low half is within float32's rounding, so there the shortest decimal is taken."""
        low, high = self._take(4), self._number(4).to_bytes(4, "little")
        options = ((SLASH, BACKSLASH) if byte == SLASH and self._damage else (byte,) for byte in low)
        values: list[float] = [struct.unpack("<d", bytes(half) + high)[0] for half in product(*options)]
        return min(values, key=lambda value: len(repr(value)))

    def _reference(self) -> Any:
        index = self._number(4)
        if index >= len(self._remembered):
            raise Invalid
        value, size = self._remembered[index]
        self._repeated += size
        if value is UNFINISHED or self._repeated > 4 * CODE_BYTES:
            raise Invalid
        return value

    def _field(self, kind: type, depth: int) -> Any:
        value = self.read(depth)
        value = self._constant(value) if kind is str else value
        if type(value) is not kind:
            raise Invalid
        return value

    def _names(self, depth: int) -> tuple[str, ...]:
        names: tuple[Any, ...] = self._field(tuple, depth)
        if not all(isinstance(name, str) and len(name) < 256 for name in names):
            raise Invalid
        return names

    def _code(self, depth: int) -> Code:
        python = self._python
        positional = self._number(4)
        positional_only = self._number(4) if python >= (3, 8) else 0
        keyword_only = self._number(4) if python >= (3, 0) else 0
        local_count = self._number(4) if python < (3, 11) else 0
        self._take(4)  # the size of the stack
        flags = self._number(4)
        bytecode, constants = self._field(bytes, depth), self._field(tuple, depth)
        names, variables = self._names(depth), self._names(depth)
        if python >= (3, 11):
            kinds = self._field(bytes, depth)
            cells, free, fits = range(0), sum(kind >= FREE for kind in kinds), len(kinds) == len(variables)
        else:
            closure, own = self._names(depth), self._names(depth)
            cells, free = range(local_count, local_count + len(own)), len(closure)
            fits = local_count == len(variables)
            variables += own + closure
        if not fits or positional_only > positional:
            raise Invalid
        filename, name = self._field(str, depth), self._field(str, depth)
        if python >= (3, 11):
            self._field(str, depth)  # the qualified name
        self._take(4)  # the first line
        lines = self._field(bytes, depth)
        if python >= (3, 11):
            self._field(bytes, depth)  # the table of exception handlers, whose instructions are refused
        header = name, filename, positional, keyword_only, flags
        return Code(*header, bytecode, constants, names, variables, cells, free, lines)


def _frozen(items: tuple[Any, ...]) -> frozenset[Any]:
    try:
        return frozenset(items)
    except TypeError:
        raise Invalid from None
