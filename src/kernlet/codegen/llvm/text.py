"""The lines of one function, and how its values, types and intrinsics are spelled."""

import struct
from collections.abc import Iterable

import numpy as np

from kernlet.codegen.llvm.dialect import Dialect
from kernlet.compiler.ir.nodes import (
    DTYPES,
    Memory,
    Operand,
    Type,
    Value,
)


class Text:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.index = f"i{dialect.index_bits}"
        # A half is held as its bits, and LLVM's integers have no sign.
        self.elements = {scalar: f"i{8 * dtype.itemsize}" for scalar, dtype in DTYPES.items()}
        self.elements |= {"f32": "float", "bool": "i1", "index": self.index}
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.names: dict[Operand, str] = {}  # for a variable, the name of its current value
        self.sums: dict[Operand, tuple[str, int]] = {}  # indices, as a name plus a constant
        self.reciprocals: dict[Operand, str] = {}  # 2^63 over a divisor, rounded up
        self.bases: dict[tuple[str, Operand, str], str] = {}  # addresses, by block, memory and index
        self.label = "entry"
        self.count = 0

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def put(self, instruction: str) -> str:
        name = self.fresh("%v")
        self.lines.append(f"  {name} = {instruction}")
        return name

    def spell(self, type: Type, element: str = "") -> str:
        element = element or self.elements[type.scalar]
        return element if type.lanes == 1 else f"<{type.lanes} x {element}>"

    def name(self, operand: Operand) -> str:
        if not isinstance(operand, Value) or operand.literal is None or operand in self.names:
            return self.names[operand]
        scalar, lanes = operand.type
        if scalar == "f32":  # LLVM spells it as the bits of the equal double
            text = f"0x{struct.pack('>d', operand.literal).hex()}"
        else:
            text = str(np.float16(operand.literal).view(np.int16) if scalar == "f16" else operand.literal)
        if lanes > 1:
            text = f"<{', '.join([f'{self.elements[scalar]} {text}'] * lanes)}>"
        self.names[operand] = text
        return text

    def typed(self, operand: Operand) -> str:
        type = self.pointer(operand) if isinstance(operand, Memory) else self.spell(operand.type)
        return f"{type} {self.name(operand)}"

    def pointer(self, memory: Memory) -> str:
        return "ptr"

    def intrinsic(self, name: str, result: str, *arguments: str, types: Iterable[str] = ()) -> str:
        parameters = ", ".join(types or (argument.split()[0] for argument in arguments))
        self.declarations.add(f"declare {result} @llvm.{name}({parameters})")
        return f"call {result} @llvm.{name}({', '.join(arguments)})"

    def shuffle(self, vector: str, first: str, second: str, picks: Iterable[int]) -> str:
        lanes = [f"i32 {pick}" for pick in picks]
        return self.put(
            f"shufflevector {vector} {first}, {vector} {second}, <{len(lanes)} x i32> <{', '.join(lanes)}>"
        )
