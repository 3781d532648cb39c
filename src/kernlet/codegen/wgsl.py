"""A GPU launch as WGSL.

Binding 0 is a uniform: zero, the step, the number of workgroups, then the extents. Each other binding is one
*page* of a buffer. Most buffers fit in one. A bool takes a whole word, as WGSL has no bytes.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from kernlet.codegen.wgsl_floats import GUARDED, definitions
from kernlet.compiler.ir.nodes import (
    Block,
    Loop,
    Memory,
    Operand,
    Operation,
    Type,
    Value,
    Variable,
    operations,
)
from kernlet.compiler.launch import divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.views import Buffer, View
from kernlet.graph.extents import is_symbolic, most

_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "quotient": "/",
    "and": "&",
    "or": "|",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
}
_BUILT_IN = {"minimum": "min", "maximum": "max", "multiply_add": "fma"}
_SCALARS = {"f32": "f32", "i32": "i32", "bool": "bool", "index": "i32"}
_STORED = _SCALARS | {"bool": "u32"}


class Binding(NamedTuple):
    buffer: Buffer
    page: int
    is_written: bool


class Shader(NamedTuple):
    code: str
    bindings: list[Binding]  # from binding 1 on
    extents: list[int]  # the launch's own, and then the free offsets of its views


def emit_wgsl(launch: Launch, page_elements: int) -> Shader:
    return _Emitter(launch, page_elements).shader()


def _vector(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"vec{lanes}<{scalar}>"


def _spell(type: Type) -> str:
    return _vector(_SCALARS[type.scalar], type.lanes)


def _is_literal(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.literal is not None


def _is_whole(operation: Operation) -> bool:
    """Whether a load or a store is of one aligned vector."""
    memory = operation.operands[0]
    return isinstance(memory, Memory) and memory.is_aligned and operation.settings == (4, 1)


@dataclass
class _Array:
    """What the memories that lie in one buffer share, as WebGPU forbids aliases of a written binding."""

    name: str
    scalar: str
    pages: int
    accesses: list[Operation]
    is_atomic: bool = False

    def __post_init__(self) -> None:
        stores = [access for access in self.accesses if access.opcode == "store"]
        self.is_written = bool(stores)
        # A store to one lane may write the whole vector, over the stores of other threads.
        self.has_vectors = any(map(_is_whole, self.accesses)) and all(map(_is_whole, stores))
        self.element = _vector(self.scalar, 4 if self.has_vectors else 1)

    def read(self, index: str) -> str:
        return f"{self.name}_0[{index}]" if self.pages == 1 else f"read_{self.name}({index})"

    def write(self, index: str, value: str) -> str:
        if self.is_atomic:
            return f"atomicStore(&{self.name}_0[{index}], {value});"
        return (
            f"{self.name}_0[{index}] = {value};"
            if self.pages == 1
            else f"write_{self.name}({index}, {value});"
        )

    def page_functions(self, page_elements: int) -> Iterable[str]:
        length = page_elements // (4 if self.has_vectors else 1)

        def switch(action: str) -> str:
            labels = [f"case {page}" for page in range(self.pages - 1)] + ["default"]
            cases = (
                f"{label}: {{ {action.format(f'{self.name}_{page}[i % {length}]')}; }}"
                for page, label in enumerate(labels)
            )
            return f"switch i / {length} {{ {' '.join(cases)} }}"

        if self.pages > 1:
            body = f"var x: {self.element}; {switch('x = {}')} return x;"
            yield f"fn read_{self.name}(i: i32) -> {self.element} {{ {body} }}"
            if self.is_written:
                yield f"fn write_{self.name}(i: i32, x: {self.element}) {{ {switch('{} = x')} }}"


class _Emitter:
    def __init__(self, launch: Launch, page_elements: int) -> None:
        self.launch, self.kernel, self.page_elements = launch, launch.kernel, page_elements
        self.names: dict[Operand, str] = {}
        self.literals: list[str] = []
        self.lines: list[str] = []
        self.helpers: set[tuple[str, int]] = set()
        self.views: dict[Memory, View] = dict(zip(self.kernel.memories, launch.views, strict=True))
        self.arrays: dict[Memory, _Array] = {}
        self.extents = list(launch.extents)

    def shader(self) -> Shader:
        kernel, group = self.kernel, self.kernel.workgroup
        assert group is not None
        declarations, bindings = self.declare_arrays(group.memories)
        self.names.update({kernel.unit: "unit", group.thread: "thread"})
        self.names.update((extent, f"given.extent{number}") for number, extent in enumerate(kernel.extents))
        self.block(kernel.body, "  ")
        extents = [f"extent{number}" for number in range(len(self.extents))]
        members = "".join(f", {name}: i32" for name in ("step", "units", *extents))
        lines = [
            f"struct Given {{ zero: u32{members} }}",
            "@group(0) @binding(0) var<uniform> given: Given;",
            *declarations,
            *definitions(self.helpers),
            f"@compute @workgroup_size({group.threads})",
            "fn main(@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,",
            "    @builtin(local_invocation_index) number: u32) {",
            "  let unit = i32(place.y * grid.x + place.x);",
            "  let thread = i32(number);",
            "  if unit >= given.units { return; }",
            *self.literals,
            *self.lines,
            "}\n",
        ]
        return Shader("\n".join(lines), bindings, self.extents)

    def declare_arrays(self, local: dict[Memory, int]) -> tuple[list[str], list[Binding]]:
        accesses: dict[Buffer | Memory, list[Operation]] = {}
        for operation in operations(self.kernel.body):
            if operation.operands and isinstance(memory := operation.operands[0], Memory):
                accesses.setdefault(memory if memory in local else self.views[memory].buffer, []).append(
                    operation
                )
        lines: list[str] = []
        bindings: list[Binding] = []
        for number, (home, uses) in enumerate(accesses.items()):
            memories = [memory for use in uses if isinstance(memory := use.operands[0], Memory)]
            first = memories[0]
            if isinstance(home, Memory):
                array = _Array(f"local{number}", _STORED[first.scalar], 1, uses)
                length = local[home] // (4 if array.has_vectors else 1)
                lines.append(f"var<workgroup> {array.name}_0: array<{array.element}, {length}>;")
            else:
                pages = int(
                    most(1, divide_up(home.size // self.views[first].dtype.itemsize, self.page_elements))
                )
                array = _Array(
                    f"memory{number}", _STORED[first.scalar], pages, uses, first.access == "shared"
                )
                space = "storage, read_write" if array.is_written else "storage"
                element = f"atomic<{array.element}>" if array.is_atomic else array.element
                for page in range(pages):
                    bindings.append(Binding(home, page, array.is_written))
                    place = f"@group(0) @binding({len(bindings)})"
                    lines.append(f"{place} var<{space}> {array.name}_{page}: array<{element}>;")
                lines += array.page_functions(self.page_elements)
            self.arrays.update(dict.fromkeys(memories, array))
        return lines, bindings

    # Text

    def name(self, operand: Operand) -> str:
        if operand not in self.names and isinstance(operand, Value) and operand.literal is not None:
            if operand.type.scalar == "index":
                return f"{operand.literal}i" if operand.literal >= 0 else f"i32({operand.literal})"
            # Behind a `let`, an overflow or a division by zero is no reason to refuse the shader.
            value = f"{_spell(operand.type)}({_literal(operand.type, operand.literal)})"
            self.literals.append(f"  let {self.fresh(operand)} = {value};")
        return self.names[operand]

    def fresh(self, operand: Operand) -> str:
        return self.names.setdefault(operand, f"v{len(self.names)}")

    def helper(self, name: str, lanes: int, *arguments: str) -> str:
        self.helpers.add((name, lanes))
        return f"{name}{lanes}({', '.join(arguments)})"

    def block(self, block: Block, indent: str) -> None:
        for statement in block:
            if isinstance(statement, Operation):
                self.lines += (indent + line for line in self.statements(statement))
                continue
            if isinstance(statement, Loop):
                start, stop, counter = (
                    self.name(statement.start),
                    self.name(statement.stop),
                    self.fresh(statement.counter),
                )
                heading = f"for (var {counter} = {start}; {counter} < {stop}; {counter}++)"
            else:
                keyword = "while" if isinstance(statement.condition, Variable) else "if"
                heading = f"{keyword} {self.name(statement.condition)}"
            self.lines.append(f"{indent}{heading} {{")
            self.block(statement.body, indent + "  ")
            self.lines.append(f"{indent}}}")

    # Operations

    def statements(self, operation: Operation) -> list[str]:
        match operation.opcode, operation.operands, operation.result:
            case "barrier", (), None:
                return ["workgroupBarrier();"]
            case "declare", (variable, x), None:
                value = self.name(x)
                return [f"var {self.fresh(variable)} = {value};"]
            case "assign", (variable, x), None:
                return [f"{self.name(variable)} = {self.name(x)};"]
            case "store", (Memory(), _, Value() as x), None:
                return self.store(operation, x)
            case opcode, _, Value() as result:
                value = (
                    self.load(operation, result.type)
                    if opcode == "load"
                    else self.value(operation, result.type)
                )
                return [f"let {self.fresh(result)} = {value};"]
        raise AssertionError(f"no WGSL form for {operation.opcode}")

    def value(self, operation: Operation, type: Type) -> str:
        opcode, spelled, lanes = operation.opcode, _spell(type), type.lanes
        names = list(map(self.name, operation.operands))
        source = operation.operands[0]
        assert not isinstance(source, Memory)
        if source.type.scalar == "f32" and (guarded := self.float_value(operation, type, names)):
            return guarded
        match opcode, names:
            case "quotient", [left, right] if type.scalar == "index":  # cheaper, and nothing is negative
                return f"i32(u32({left}) / u32({right}))"
            case _, [left, right] if opcode in _OPERATORS:
                return f"({left} {_OPERATORS[opcode]} {right})"
            case "shift_left" | "shift_right", [x, count]:
                return f"{x} {'<<' if opcode == 'shift_left' else '>>'} {_vector('u32', lanes)}({count})"
            case "select", [condition, chosen, otherwise]:
                return f"select({otherwise}, {chosen}, {condition})"
            case "convert" | "splat" | "join", _:
                return f"{spelled}({', '.join(names)})"
            case "bitcast", [x]:
                return f"bitcast<{spelled}>({x})"
            case "extract", [x]:
                return f"{x}[{operation.settings[0]}]"
            case "shuffle", _:
                picks = (divmod(pick, source.type.lanes) for pick in operation.settings)
                return f"{spelled}({', '.join(f'{names[side]}[{lane}]' for side, lane in picks)})"
            case "read", [variable]:
                return variable
        return f"{_BUILT_IN.get(opcode, opcode)}({', '.join(names)})"

    def float_value(self, operation: Operation, type: Type, names: list[str]) -> str | None:
        """For the operations on floats in which WGSL allows a driver to stray from IEEE 754."""
        opcode, operands, lanes = operation.opcode, operation.operands, type.lanes
        if opcode == "convert":
            return self.helper(f"to_{type.scalar}", lanes, *names)
        if opcode == "negative":
            return self.helper("opaque", lanes, f"-{names[0]}")
        if opcode in ("subtract", "divide") and not _is_literal(operands[1]):
            names[1] = self.helper("opaque", lanes, names[1])  # x - x is not always 0
        if opcode in GUARDED:
            return self.helper(opcode, lanes, *names)
        if opcode in ("add", "subtract", "multiply"):
            return self.helper("opaque", lanes, f" {_OPERATORS[opcode]} ".join(names))
        # A product's own sums may be reordered, and must stay one instruction each.
        if opcode == "multiply_add" and any(map(_is_literal, operands)):
            return self.helper("opaque", lanes, f"fma({', '.join(names)})")
        return None

    # Memory

    def number(self, extent: int) -> str:
        if not is_symbolic(extent):
            return str(extent)
        self.extents += [extent] * (extent not in self.extents)
        return f"given.extent{self.extents.index(extent)}"

    def elements(self, operation: Operation) -> tuple[_Array, list[str]]:
        """The index of each lane of a load or a store."""
        (memory, index, *_), (count, stride) = operation.operands, operation.settings
        assert isinstance(memory, Memory)
        start, offset = self.name(index), 0
        if view := self.views.get(memory):
            start += f" + given.step * {self.number(view.step_stride)}" if view.step_stride else ""
            start, offset = (
                (f"{start} + {self.number(view.offset)}", 0)
                if is_symbolic(view.offset)
                else (start, view.offset)
            )
        displacements = (offset + lane * stride for lane in range(count))
        return self.arrays[memory], [
            f"({start} + {moved})" if moved else f"({start})" for moved in displacements
        ]

    def load(self, operation: Operation, type: Type) -> str:
        array, indices = self.elements(operation)
        if not array.has_vectors:
            parts = list(map(array.read, indices))
        elif _is_whole(operation):
            parts = [array.read(f"{indices[0]} >> 2")]
        else:
            parts = [f"{array.read(f'{index} >> 2')}[{index} & 3]" for index in indices]
        parts += ["0"] * (type.lanes - len(indices))
        value = parts[0] if len(parts) == 1 else f"{_vector(array.scalar, type.lanes)}({', '.join(parts)})"
        return f"{_spell(type)}({value})" if type.scalar == "bool" else value

    def store(self, operation: Operation, x: Value) -> list[str]:
        (array, indices), value = self.elements(operation), self.name(x)
        if x.type.scalar == "bool":
            value = f"{_vector('u32', x.type.lanes)}({value})"
        if array.has_vectors:
            return [array.write(f"{indices[0]} >> 2", value)]
        return [
            array.write(index, value if x.type.lanes == 1 else f"{value}[{lane}]")
            for lane, index in enumerate(indices)
        ]


def _literal(type: Type, number: float) -> str:
    if type.scalar != "f32":
        return str(bool(number)).lower() if type.scalar == "bool" else str(number)
    if 2.0**-126 <= abs(number) < math.inf:
        return f"{number!r}f"
    # A constant may not be infinite or NaN, and a driver would make 0 of anything times a constant 0.
    return f"bitcast<f32>(0x{struct.pack('>f', number).hex()}u | given.zero)"
