"""Each operation of the kernel IR, as LLVM's instructions."""

import math
from collections.abc import Sequence

from kernlet.codegen.llvm.memory import MemoryAccess
from kernlet.compiler.ir.nodes import (
    INDEX,
    Memory,
    Operand,
    Operation,
    Type,
    Value,
)

# For floats, and for integers and bools.
_INSTRUCTIONS = {
    "add": ("fadd", "add"),
    "subtract": ("fsub", "sub"),
    "multiply": ("fmul", "mul"),
    "divide": ("fdiv", ""),
    "quotient": ("", "sdiv"),
    "and": ("", "and"),
    "or": ("", "or"),
    "shift_left": ("", "shl"),
    "shift_right": ("", "ashr"),
    "equal": ("fcmp oeq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne"),
    "less": ("fcmp olt", "icmp slt"),
    "less_equal": ("fcmp ole", "icmp sle"),
}
_INTRINSICS = {
    "multiply_add": "fmuladd",
    "accumulate": "fmuladd",
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "round": "roundeven",
}


class Operations(MemoryAccess):
    def value(self, operation: Operation, type: Type) -> str:
        opcode, spelled = operation.opcode, self.spell(type)
        match opcode, operation.operands:
            case "quotient", (dividend, divisor) if divisor in self.reciprocals:
                doubled = self.put(f"shl {self.typed(dividend)}, 1")
                first, second = (
                    self.put(f"zext i64 {x} to i128") for x in (doubled, self.reciprocals[divisor])
                )
                high = self.put(f"lshr i128 {self.put(f'mul i128 {first}, {second}')}, 64")
                return self.put(f"trunc i128 {high} to i64")
            case _, (Value() as left, Value() as right) if opcode in _INSTRUCTIONS:
                instruction = _INSTRUCTIONS[opcode][left.type.scalar != "f32"]
                # Cheaper. But LLVM leaves a loop's addresses unsimplified if they hold a udiv by a variable.
                if type == INDEX and opcode == "quotient" and right.literal is not None:
                    instruction = "udiv"
                flag = " nsw" if type == INDEX and instruction in ("add", "sub", "mul") else ""
                return self.put(f"{instruction}{flag} {self.typed(left)}, {self.name(right)}")
            case "accumulate", operands if self.dialect.accumulate:
                given = ", ".join(map(self.typed, operands))
                return self.put(
                    f'call {spelled} asm "{self.dialect.accumulate}", "=x,x,x,0"({given}) memory(none)'
                )
            case _, operands if opcode in _INTRINSICS:
                name = f"{_INTRINSICS[opcode]}.{_suffix(type)}"
                arguments = map(self.typed, operands)
                return self.put(self.intrinsic(name, spelled, *arguments, types=[spelled] * len(operands)))
            case "minimum" | "maximum", (Value() as left, Value() as right):
                return self.extreme("lt" if opcode == "minimum" else "gt", left, right)
            case "negative", (x,):
                return self.put(f"fneg {self.typed(x)}")
            case "select", (Value() as condition, *choices) if self.must_spell_out(type, condition.type):
                return self.bit_select(condition, choices)
            case "select", operands:
                return self.put(f"select {', '.join(map(self.typed, operands))}")
            case "convert", (Value(Type("f32")) as x,) if type.scalar == "i32" and not self.dialect.saturates:
                return self.saturated(x, type)
            case "convert", (Value() as x,):
                return self.put(self.conversion(x, type))
            case "bitcast", (x,):
                return self.put(f"bitcast {self.typed(x)} to {spelled}")
            case "splat", (x,):
                first = self.put(f"insertelement {spelled} poison, {self.typed(x)}, i32 0")
                return self.shuffle(spelled, first, "poison", [0] * type.lanes)
            case "join", parts:
                vector = "poison"
                for lane, part in enumerate(parts):
                    vector = self.put(f"insertelement {spelled} {vector}, {self.typed(part)}, i32 {lane}")
                return vector
            case "extract", (x,):
                return self.put(f"extractelement {self.typed(x)}, i32 {operation.settings[0]}")
            case "shuffle", (Value() as x, other):
                return self.shuffle(self.spell(x.type), self.name(x), self.name(other), operation.settings)
            case "load", (Memory() as memory, index):
                return self.load(memory, index, type, *operation.settings)
            case "load_some", (Memory() as memory, index, count, Value() as stride):
                return self.load_some(memory, type, index, count, stride)
            case "atomic_load", (Memory() as memory, index):
                return self.put(
                    f"load atomic {spelled}, {self.address(memory, index)} acquire, {self.align(memory)}"
                )
            case "atomic_add", (Memory() as memory, index, x):
                return self.put(f"atomicrmw add {self.address(memory, index)}, {self.typed(x)} acq_rel")
            case "read", (variable,):
                return self.names[variable]
        raise AssertionError(f"no LLVM form for {opcode}")

    def effect(self, operation: Operation) -> None:
        match operation.opcode, operation.operands:
            case "declare" | "assign", (variable, x):
                self.names[variable] = self.name(x)
            case "store", (Memory() as memory, index, Value() as x):
                self.store(memory, index, x, *operation.settings)
            case "store_some", (Memory() as memory, index, Value() as x, count, Value() as stride):
                self.store_some(memory, x, index, count, stride)
            case "atomic_store", (Memory() as memory, index, x):
                address = self.address(memory, index)
                self.lines.append(f"  store atomic {self.typed(x)}, {address} release, {self.align(memory)}")
            case "prefetch", (Memory() as memory, index):
                hints = ("i32 0", "i32 2", "i32 1")  # for reading, into the level 2 cache, of data
                self.lines.append(
                    f"  {self.intrinsic('prefetch.p0', 'void', self.address(memory, index), *hints)}"
                )
            case "call", (handle, arguments, unit, step, scratch):
                table, own = (
                    self.name(x) if isinstance(x, Memory) else self.put(f"inttoptr {self.typed(x)} to ptr")
                    for x in (arguments, scratch)
                )
                given = f"ptr {table}, {self.typed(unit)}, {self.typed(step)}, ptr {own}"
                if self.dialect.dispatcher:
                    self.lines.append(
                        f"  call void @{self.dialect.dispatcher}({self.typed(handle)}, {given})"
                    )
                else:
                    function = self.put(f"inttoptr {self.typed(handle)} to ptr")
                    self.lines.append(f"  call {self.dialect.convention}void {function}({given})")
            case "pause", ():
                if self.dialect.pause:
                    name, *hints_for_pause = self.dialect.pause
                    self.lines.append(f"  {self.intrinsic(name, 'void', *hints_for_pause)}")
            case opcode, _:
                raise AssertionError(f"no LLVM form for {opcode}")

    def extreme(self, order: str, left: Value, right: Value) -> str:
        """A comparison with NaN is false, so a NaN on the right survives: beside a literal that is enough."""
        if right.literal is not None:
            left, right = right, left
        mask = self.spell(left.type, "i1")
        is_float = left.type.scalar == "f32"
        if self.must_spell_out(left.type, left.type):
            name, vector = f"wasm.{'pmin' if order == 'lt' else 'pmax'}.v4f32", self.spell(left.type)
            result = self.put(
                self.intrinsic(name, vector, self.typed(right), self.typed(left), types=[vector] * 2)
            )
        else:
            wins = self.put(
                f"{'fcmp o' if is_float else 'icmp s'}{order} {self.typed(left)}, {self.name(right)}"
            )
            result = self.put(f"select {mask} {wins}, {self.typed(left)}, {self.typed(right)}")
        if is_float and (left.literal is None or math.isnan(left.literal)):
            is_nan = self.put(f"fcmp uno {self.typed(left)}, {self.name(left)}")
            return self.put(f"select {mask} {is_nan}, {self.typed(left)}, {self.spell(left.type)} {result}")
        return result

    def must_spell_out(self, result: Type, condition: Type) -> bool:
        return self.dialect.exact_choices and result == Type("f32", 4) and condition.lanes == 4

    def bit_select(self, condition: Value, choices: Sequence[Operand]) -> str:
        words = "<4 x i32>"
        bits = [*(f"bitcast {self.typed(x)}" for x in choices), f"sext {self.typed(condition)}"]
        arguments = [f"{words} {self.put(f'{text} to {words}')}" for text in bits]
        chosen = self.put(self.intrinsic("wasm.bitselect.v4i32", words, *arguments, types=[words] * 3))
        return self.put(f"bitcast {words} {chosen} to <4 x float>")

    def saturated(self, x: Value, type: Type) -> str:
        """Spelled out, as LLVM would convert one lane at a time."""
        result = self.put(f"fptosi {self.typed(x)} to {self.spell(type)}")
        for test, limit, instead in (
            ("oge", 2.0**31, 2**31 - 1),
            ("olt", -(2.0**31), -(2**31)),
            ("uno", 0.0, 0),
        ):
            holds = self.put(f"fcmp {test} {self.typed(x)}, {self.name(Value(x.type, x.builder, limit))}")
            choices = f"{self.typed(Value(type, x.builder, instead))}, {self.spell(type)} {result}"
            result = self.put(f"select {self.spell(type, 'i1')} {holds}, {choices}")
        return result

    def conversion(self, x: Value, type: Type) -> str:
        source, spelled = x.type.scalar, self.spell(type)
        if type.scalar == "bool":
            return f"{_INSTRUCTIONS['not_equal'][source != 'f32']} {self.typed(x)}, zeroinitializer"
        if source == "f32":
            name = f"fptosi.sat.{_suffix(type)}.{_suffix(x.type)}"
            return self.intrinsic(name, spelled, self.typed(x), types=[self.spell(x.type)])
        is_unsigned = source in ("bool", "u8", "u16")
        if type.scalar == "f32":
            instruction = "uitofp" if is_unsigned else "sitofp"
        elif spelled == self.spell(x.type):
            instruction = "bitcast"
        elif self.item_bytes(type.scalar) < self.item_bytes(source):
            instruction = "trunc"
        else:
            instruction = "zext" if is_unsigned else "sext"
        return f"{instruction} {self.typed(x)} to {spelled}"


def _suffix(type: Type) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    return type.scalar if type.lanes == 1 else f"v{type.lanes}{type.scalar}"
