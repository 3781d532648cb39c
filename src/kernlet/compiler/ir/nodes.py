"""The kernel IR as data. Values are assigned once; a Variable carries a value across loops and branches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from kernlet.graph.core import BOOL, FLOAT32, INT32, INT64, DType

# An index is a signed integer as wide as the target's addresses. The narrow types are only loaded, stored,
# chosen between and converted.
Scalar: TypeAlias = Literal["f32", "i32", "i64", "bool", "index", "f16", "i8", "u8", "i16", "u16"]

WORDS: dict[DType, Scalar] = {FLOAT32: "f32", INT32: "i32", BOOL: "bool"}  # which every target has
NARROW: dict[DType, Scalar] = {
    np.dtype(np.float16): "f16",
    np.dtype(np.int8): "i8",
    np.dtype(np.uint8): "u8",
    np.dtype(np.int16): "i16",
    np.dtype(np.uint16): "u16",
}
SCALARS: dict[DType, Scalar] = {**WORDS, **NARROW, INT64: "i64"}
DTYPES = {scalar: dtype for dtype, scalar in SCALARS.items()}


class Type(NamedTuple):
    scalar: Scalar
    lanes: int = 1

    def __str__(self) -> str:
        return self.scalar if self.lanes == 1 else f"{self.scalar}x{self.lanes}"


INDEX = Type("index")
CONDITION = Type("bool")


class Calculator(Protocol):
    def binary(self, opcode: str, left: "Value | float", right: "Value | float") -> "Value": ...


@dataclass(eq=False, slots=True)
class Value:
    """The result of an operation, a parameter, or a literal. Its operators add to the kernel being built."""

    type: Type
    builder: Calculator = field(repr=False)
    literal: float | None = None  # the same in every lane

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is built: use `when` or `select`")

    def __add__(self, other: "Value | float") -> "Value":
        return self.builder.binary("add", self, other)

    def __radd__(self, other: "Value | float") -> "Value":
        return self.builder.binary("add", other, self)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.builder.binary("subtract", self, other)

    def __rsub__(self, other: "Value | float") -> "Value":
        return self.builder.binary("subtract", other, self)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.builder.binary("multiply", self, other)

    def __rmul__(self, other: "Value | float") -> "Value":
        return self.builder.binary("multiply", other, self)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.builder.binary("divide", self, other)

    def __rtruediv__(self, other: "Value | float") -> "Value":
        return self.builder.binary("divide", other, self)

    def __floordiv__(self, other: "Value | float") -> "Value":
        return self.builder.binary("quotient", self, other)

    def __and__(self, other: "Value | float") -> "Value":
        return self.builder.binary("and", self, other)

    def __or__(self, other: "Value | float") -> "Value":
        return self.builder.binary("or", self, other)

    def __lshift__(self, other: "Value | float") -> "Value":
        return self.builder.binary("shift_left", self, other)

    def __rshift__(self, other: "Value | float") -> "Value":
        return self.builder.binary("shift_right", self, other)

    def __lt__(self, other: "Value | float") -> "Value":
        return self.builder.binary("less", self, other)

    def __le__(self, other: "Value | float") -> "Value":
        return self.builder.binary("less_equal", self, other)

    def __gt__(self, other: "Value | float") -> "Value":
        return self.builder.binary("less", other, self)

    def __ge__(self, other: "Value | float") -> "Value":
        return self.builder.binary("less_equal", other, self)

    def __mod__(self, other: "Value | int") -> "Value":
        return self - self // other * other


Index: TypeAlias = Value | int


def rounded(scalar: Scalar, number: float) -> float:
    """A Python number as a literal of that type."""
    return float(DTYPES[scalar].type(number)) if scalar[0] == "f" else int(number)


@dataclass(frozen=True, eq=False)
class Memory:
    """An array that a kernel is given. No two overlap where either is written. A bool takes one byte."""

    scalar: Scalar
    access: Literal["read", "write", "shared"]  # "shared" memory is also changed by other threads
    is_aligned: bool = False  # a whole, contiguous vector in it starts at a multiple of its own size


@dataclass(frozen=True, eq=False)
class Variable:
    type: Type


Operand: TypeAlias = Value | Memory | Variable


@dataclass(eq=False, slots=True)
class Operation:
    """One instruction. `verifier.RULES` lists the opcodes, each with its operands and settings."""

    opcode: str
    result: Value | None
    operands: tuple[Operand, ...]
    settings: tuple[int, ...] = ()


@dataclass(eq=False)
class Loop:
    """Runs `body` with `counter` from `start` up to, but not including, `stop`."""

    counter: Value
    start: Value
    stop: Value
    body: "Block"


@dataclass(eq=False)
class While:
    """Runs `body` for as long as the variable is true."""

    condition: Variable
    body: "Block"


@dataclass(eq=False)
class When:
    condition: Value
    body: "Block"


Statement: TypeAlias = Operation | Loop | While | When
Block: TypeAlias = list[Statement]


@dataclass(eq=False)
class Workgroup:
    """On a GPU, the threads that do one unit together. Each runs the whole kernel."""

    threads: int
    thread: Value  # this one's number
    memories: dict[Memory, int]  # its own, with their lengths. They are undefined at the start


@dataclass(eq=False)
class Kernel:
    """A function that does one unit of a launch's work."""

    name: str
    memories: list[Memory]
    extents: list[Value]  # indices that a launch supplies, so that other sizes can reuse the machine code
    unit: Value
    scratch: Memory  # float32, the thread's own, and undefined at the start
    scratch_floats: int
    body: Block = field(repr=False)
    workgroup: Workgroup | None = None


def operations(block: Block) -> Iterator[Operation]:
    for statement in block:
        if isinstance(statement, Operation):
            yield statement
        else:
            yield from operations(statement.body)
