"""Kernel IR to LLVM IR text, already in SSA form, so that it needs no optimisation pass.

Every kernel becomes `void f(ptr arguments, index unit, index step, ptr scratch)`. The arguments are words of
the index type: for each memory its address and the bytes that it moves with each step, then the extents.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernlet.compiler.ir.nodes import (
    INDEX,
    Block,
    Kernel,
    Loop,
    Memory,
    Operand,
    Operation,
    Type,
    Value,
    Variable,
    When,
    While,
    operations,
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
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "round": "roundeven",
}


@dataclass(frozen=True)
class Dialect:
    """What LLVM IR has to say differently for one target."""

    triple: str
    index_bits: int = 64
    attributes: str = ""
    pause: tuple[str, ...] = ()  # the intrinsic for a spinning thread, then its arguments
    # No data lies below this address, so a constant offset up to it can go in the load or store itself.
    lowest_address: int = 0
    # With relaxed SIMD, LLVM turns a choice between compared floats into an instruction that may lose a NaN.
    exact_choices: bool = False
    saturates: bool = True  # whether a vector of floats has a saturating conversion to integers
    # The function that calls a kernel by its number, where there are no addresses of code.
    dispatcher: str = ""


class Function(NamedTuple):
    definition: str
    declarations: frozenset[str]  # of the intrinsics that it calls

    def renamed(self, old: str, new: str) -> "Function":
        return self._replace(definition=self.definition.replace(f"@{old}(", f"@{new}("))


def emit_function(
    kernel: Kernel, symbol: str, dialect: Dialect, linkage: str = "", attributes: str = ""
) -> Function:
    emitter = Emitter(dialect)
    emitter.body(kernel)
    parameters = f"ptr %arguments, {emitter.index} %unit, {emitter.index} %step, ptr %scratch"
    heading = f"define {linkage}void @{symbol}({parameters}) #0 {attributes}{{"
    return Function(
        "\n".join([heading, "entry:", *emitter.lines, "  ret void\n}"]), frozenset(emitter.declarations)
    )


def link_text(functions: Sequence[Function], dialect: Dialect) -> str:
    return "\n".join(
        [
            f'target triple = "{dialect.triple}"',
            *(function.definition for function in functions),
            *sorted({line for function in functions for line in function.declarations}),
            f'attributes #0 = {{ nounwind "no-builtins" {dialect.attributes} }}\n',
        ]
    )


def emit_llvm(kernel: Kernel, symbol: str, dialect: Dialect) -> str:
    return link_text([emit_function(kernel, symbol, dialect)], dialect)


class Emitter:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.index = f"i{dialect.index_bits}"
        self.elements = {"f32": "float", "i32": "i32", "bool": "i1", "index": self.index}
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.names: dict[Operand, str] = {}  # for a variable, the name of its current value
        self.sums: dict[Operand, tuple[str, int]] = {}  # indices, as a name plus a constant
        self.label = "entry"
        self.count = 0

    def body(self, kernel: Kernel) -> None:
        index = self.index
        self.names.update({kernel.unit: "%unit", kernel.scratch: "%scratch"})
        words = (
            self.put(
                f"load {index}, ptr {self.put(f'getelementptr {index}, ptr %arguments, i32 {position}')}"
            )
            for position in range(2 * len(kernel.memories) + len(kernel.extents))
        )
        for memory in kernel.memories:
            base = self.put(f"inttoptr {index} {next(words)} to ptr")
            moved = self.put(f"mul {index} {next(words)}, %step")
            self.names[memory] = self.put(f"getelementptr i8, ptr {base}, {index} {moved}")
        self.names.update(zip(kernel.extents, words, strict=True))
        self.block(kernel.body)

    # Text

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
        # LLVM spells a float as the bits of the equal double.
        text = f"0x{struct.pack('>d', operand.literal).hex()}" if scalar == "f32" else str(operand.literal)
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

    # Control

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Operation(result=None):
                    self.effect(statement)
                case Operation(result=Value() as result):
                    self.names[result] = self.value(statement, result.type)
                    if self.dialect.lowest_address and result.type == INDEX:
                        self.note_sum(statement, result)
                case When():
                    self.region(statement.body, self.name(statement.condition), None)
                case While():
                    self.while_loop(statement)
                case Loop():
                    self.counted_loop(statement)

    def while_loop(self, loop: While) -> None:
        self.region(loop.body, self.name(loop.condition), lambda: self.name(loop.condition))

    def counted_loop(self, loop: Loop) -> None:
        def advance() -> str:
            self.names[loop.counter] = self.put(f"add nsw {self.typed(loop.counter)}, 1")
            return self.put(f"icmp ne {self.typed(loop.counter)}, {self.name(loop.stop)}")

        self.names[loop.counter] = self.name(loop.start)
        start, stop = loop.start.literal, loop.stop.literal
        certain = start is not None and stop is not None and start < stop
        enter = None if certain else self.put(f"icmp slt {self.typed(loop.start)}, {self.name(loop.stop)}")
        self.region(loop.body, enter, advance, loop.counter)

    def region(
        self, body: Block, enter: str | None, again: Callable[[], str] | None, *counter: Value
    ) -> None:
        """A body that runs if `enter` holds and repeats while `again` does, with phis for what it changes."""
        assigned = (operation.operands[0] for operation in operations(body) if operation.opcode == "assign")
        changed = [
            item for item in dict.fromkeys(assigned) if isinstance(item, Variable) and item in self.names
        ]
        carried: list[Value | Variable] = [*changed, *counter]
        before = {item: f"[{self.names[item]}, %{self.label}]" for item in carried}

        def phi(item: Value | Variable) -> str:
            return f"phi {self.spell(item.type)} {before[item]}, [{self.names[item]}, %{self.label}]"

        head, tail = self.fresh("body"), self.fresh("end")
        self.lines.append(
            f"  br i1 {enter}, label %{head}, label %{tail}" if enter else f"  br label %{head}"
        )
        self.start_block(head)
        if again is None:
            self.block(body)
            self.lines.append(f"  br label %{tail}")
        else:
            position, phis = len(self.lines), {item: self.fresh("%v") for item in carried}
            self.names.update(phis.items())
            self.block(body)
            self.lines.append(f"  br i1 {again()}, label %{head}, label %{tail}")
            self.lines[position:position] = [f"  {name} = {phi(item)}" for item, name in phis.items()]
        merges = {item: phi(item) for item in changed} if enter else {}
        self.start_block(tail)
        self.names.update({item: self.put(merge) for item, merge in merges.items()})

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    # Operations

    def value(self, operation: Operation, type: Type) -> str:
        opcode, spelled = operation.opcode, self.spell(type)
        match opcode, operation.operands:
            case _, (Value() as left, Value() as right) if opcode in _INSTRUCTIONS:
                instruction = _INSTRUCTIONS[opcode][left.type.scalar != "f32"]
                # Cheaper. But LLVM leaves a loop's addresses unsimplified if they hold a udiv by a variable.
                if type == INDEX and opcode == "quotient" and right.literal is not None:
                    instruction = "udiv"
                flag = " nsw" if type == INDEX and instruction in ("add", "sub", "mul") else ""
                return self.put(f"{instruction}{flag} {self.typed(left)}, {self.name(right)}")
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
                    self.lines.append(
                        f"  call void {self.put(f'inttoptr {self.typed(handle)} to ptr')}({given})"
                    )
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
        if type.scalar == "f32":
            instruction = "uitofp" if source == "bool" else "sitofp"
        elif spelled == self.spell(x.type):
            instruction = "bitcast"
        else:
            instruction = {"bool": "zext", "i32": "sext", "index": "trunc"}[source]
        return f"{instruction} {self.typed(x)} to {spelled}"

    # Memory

    def stored(self, memory: Memory) -> str:
        return "i8" if memory.scalar == "bool" else self.elements[memory.scalar]

    def align(self, memory: Memory, lanes: int = 1) -> str:
        size = {"bool": 1, "index": self.dialect.index_bits // 8}.get(memory.scalar, 4)
        return f"align {size * lanes if memory.is_aligned else size}"

    def as_sum(self, index: Operand) -> tuple[str, int]:
        if isinstance(index, Value) and index.literal is not None:
            return "0", int(index.literal)
        return self.sums.get(index) or (self.name(index), 0)

    def note_sum(self, operation: Operation, result: Value) -> None:
        if operation.opcode in ("add", "subtract", "multiply"):
            (left, a), (right, b) = map(self.as_sum, operation.operands)
            if operation.opcode != "multiply":
                instruction, constant = ("add", a + b) if operation.opcode == "add" else ("sub", a - b)
            elif "0" in (left, right):
                instruction, constant, left, right = (
                    "mul",
                    a * b,
                    *((right, str(a)) if left == "0" else (left, str(b))),
                )
            else:
                return
            self.sums[result] = self.put(f"{instruction} {self.index} {left}, {right}"), constant

    def address(self, memory: Memory, index: Operand) -> str:
        start = f"getelementptr {self.stored(memory)}, {self.typed(memory)}"
        name, constant = self.as_sum(index)
        if not 0 <= 4 * constant < self.dialect.lowest_address:
            return f"{self.pointer(memory)} " + self.put(f"{start}, {self.typed(index)}")
        # Frozen, or LLVM rewrites a loop's addresses and forgets that the offset cannot wrap.
        base = self.put("freeze ptr " + self.put(f"{start}, {self.index} {name}"))
        return "ptr " + self.put(
            f"getelementptr inbounds {self.stored(memory)}, ptr {base}, {self.index} {constant}"
        )

    def pieces(self, memory: Memory, index: Operand, count: int, stride: int) -> list[str]:
        """The address of each lane."""
        first, element = self.address(memory, index), self.stored(memory)
        moved = (
            self.put(f"getelementptr {element}, {first}, {self.index} {lane * stride}")
            for lane in range(count)
        )
        return [f"{self.pointer(memory)} {address}, {self.align(memory)}" for address in moved]

    def load(self, memory: Memory, index: Operand, type: Type, count: int, stride: int) -> str:
        element = self.stored(memory)
        whole = self.spell(type, element)
        if count == type.lanes and (stride == 1 or count == 1):
            result = self.put(f"load {whole}, {self.address(memory, index)}, {self.align(memory, count)}")
        elif stride == 1:
            # LLVM splits a narrower vector into plain loads. Masked moves are slow or missing on many CPUs.
            part = f"<{count} x {element}>"
            loaded = self.put(f"load {part}, {self.address(memory, index)}, {self.align(memory)}")
            result = self.shuffle(
                part, loaded, "zeroinitializer", (min(lane, count) for lane in range(type.lanes))
            )
        else:
            result = "zeroinitializer"
            for lane, address in enumerate(self.pieces(memory, index, count, stride)):
                loaded = self.put(f"load {element}, {address}")
                result = self.put(f"insertelement {whole} {result}, {element} {loaded}, i32 {lane}")
        return self.put(f"icmp ne {whole} {result}, zeroinitializer") if type.scalar == "bool" else result

    def store(self, memory: Memory, index: Operand, x: Value, count: int, stride: int) -> None:
        element = self.stored(memory)
        whole = self.spell(x.type, element)
        name = self.put(f"zext {self.typed(x)} to {whole}") if x.type.scalar == "bool" else self.name(x)
        if stride != 1 and count > 1:
            for lane, address in enumerate(self.pieces(memory, index, count, stride)):
                picked = self.put(f"extractelement {whole} {name}, i32 {lane}")
                self.lines.append(f"  store {element} {picked}, {address}")
            return
        if count < x.type.lanes:
            name, whole = self.shuffle(whole, name, "poison", range(count)), f"<{count} x {element}>"
        alignment = self.align(memory, count if count == x.type.lanes else 1)
        self.lines.append(f"  store {whole} {name}, {self.address(memory, index)}, {alignment}")


def _suffix(type: Type) -> str:
    """How the name of an overloaded intrinsic spells a type."""
    return type.scalar if type.lanes == 1 else f"v{type.lanes}{type.scalar}"
