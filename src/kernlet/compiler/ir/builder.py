"""Writes kernel IR, folding index arithmetic and sharing repeated values on the way."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from kernlet.compiler.ir.nodes import (
    INDEX,
    Block,
    Index,
    Kernel,
    Loop,
    Memory,
    Operand,
    Operation,
    Scalar,
    Type,
    Value,
    Variable,
    When,
    While,
    rounded,
)
from kernlet.compiler.ir.verifier import COMPARISONS, EFFECTS, verify
from kernlet.support.settings import is_set

_FOLDS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "quotient": operator.floordiv,
    "minimum": min,
    "maximum": max,
}

# Index operations that move out of the loops on which they do not depend. LLVM does the same for additions,
# where it pays, and must see them beside their loads to fold them into addresses.
_HOISTED = ("multiply", "minimum", "maximum")


@dataclass
class _Scope:
    block: Block
    known: dict[Hashable, Value] = field(default_factory=dict)  # its values, by how they were computed


class KernelBuilder:
    def __init__(self, name: str) -> None:
        self.kernel = Kernel(name, [], [], Value(INDEX, self), Memory("f32", "write"), 0, [])
        self.unit = self.kernel.unit
        self._scopes = [_Scope(self.kernel.body)]
        self._depths: dict[Operand, int] = {}  # the scope that defines a value; parameters are in the first
        self._literals: dict[Hashable, Value] = {}
        self._displaced: dict[Value, tuple[Value, int]] = {}  # indices that are another plus a constant

    def finish(self) -> Kernel:
        _remove_unused(self.kernel.body, set())
        if is_set("KERNLET_VERIFY"):
            verify(self.kernel)
        return self.kernel

    # Parameters

    def add_memory(self, memory: Memory) -> Memory:
        self.kernel.memories.append(memory)
        return memory

    def add_extent(self) -> Value:
        self.kernel.extents.append(Value(INDEX, self))
        return self.kernel.extents[-1]

    def reserve_scratch(self, floats: int) -> int:
        """Where that many floats start in the kernel's scratch memory."""
        start = self.kernel.scratch_floats
        self.kernel.scratch_floats += floats
        return start

    # Values

    def value(self, number: Value | float, type: Type = INDEX) -> Value:
        if isinstance(number, Value):
            return number
        key = type, number or repr(number)  # -0.0 is not 0.0
        if (known := self._literals.get(key)) is None:
            known = self._literals[key] = Value(type, self, rounded(type.scalar, number))
        return known

    def emit(self, opcode: str, type: Type, *operands: Operand, settings: tuple[int, ...] = ()) -> Value:
        """An operation whose result depends on the moment when it runs."""
        result = Value(type, self)
        self._depths[result] = len(self._scopes) - 1
        self._scopes[-1].block.append(Operation(opcode, result, operands, settings))
        return result

    def compute(self, opcode: str, type: Type, *operands: Operand, settings: tuple[int, ...] = ()) -> Value:
        """An operation whose result depends on its operands alone."""
        key = (opcode, type, operands, settings)
        for scope in reversed(self._scopes):
            if (known := scope.known.get(key)) is not None:
                return known
        depth = innermost = len(self._scopes) - 1
        if type == INDEX and opcode in _HOISTED:
            depth = max(self._depths.get(operand, 0) for operand in operands)
        result, scope = Value(type, self), self._scopes[depth]
        # An outer block ends with the statement that is still being built.
        scope.block.insert(
            len(scope.block) - (depth < innermost), Operation(opcode, result, operands, settings)
        )
        scope.known[key], self._depths[result] = result, depth
        return result

    def perform(self, opcode: str, *operands: Operand, settings: tuple[int, ...] = ()) -> None:
        self._scopes[-1].block.append(Operation(opcode, None, operands, settings))

    def _alike(self, *operands: Value | float) -> list[Value]:
        type = INDEX
        for operand in operands:
            if isinstance(operand, Value):
                type = operand.type
                break
        return [x if isinstance(x, Value) else self.value(x, type) for x in operands]

    def unary(self, opcode: str, x: Value) -> Value:
        return self.compute(opcode, x.type, x)

    def binary(self, opcode: str, left: Value | float, right: Value | float) -> Value:
        left, right = self._alike(left, right)
        if opcode in COMPARISONS:
            return self.compute(opcode, Type("bool", left.type.lanes), left, right)
        if left.type == INDEX and opcode in _FOLDS:
            return self._index_arithmetic(opcode, left, right)
        return self.compute(opcode, left.type, left, right)

    def _index_arithmetic(self, opcode: str, left: Value, right: Value) -> Value:
        """Moves constants outward, so that the addresses of a tile are one register plus displacements."""
        if left.literal is not None and right.literal is not None:
            return self.value(_FOLDS[opcode](left.literal, right.literal))
        if left.literal is not None and opcode in ("add", "multiply"):
            left, right = right, left
        base, displacement = self._displaced.get(left, (left, 0))
        constant = None if right.literal is None else int(right.literal)
        match opcode, constant:
            case "multiply" | "quotient", 1:
                return left
            case "multiply", 0:
                return right
            case "multiply", int(factor):
                return self._displace(self.compute(opcode, INDEX, base, right), displacement * factor)
            case "add", int(term):
                return self._displace(base, displacement + term)
            case "subtract", int(term):
                return self._displace(base, displacement - term)
            case "add", None:
                other, term = self._displaced.get(right, (right, 0))
                return self._displace(self.compute(opcode, INDEX, base, other), displacement + term)
            case "subtract", None if base is right:
                return self.value(displacement)
            case "subtract", None if left is right:
                return self.value(0)
        return self.compute(opcode, INDEX, left, right)

    def _displace(self, base: Value, displacement: int) -> Value:
        if displacement == 0:
            return base
        result = self.compute("add", INDEX, base, self.value(displacement))
        self._displaced[result] = base, displacement
        return result

    def assume_quotient(self, dividend: Value, divisor: Index, quotient: Value) -> None:
        """Where a schedule knows a quotient already, whoever divides in this scope is given it."""
        self._scopes[-1].known["quotient", INDEX, (dividend, self.value(divisor)), ()] = quotient

    def minimum(self, left: Value | float, right: Value | float) -> Value:
        return self.binary("minimum", left, right)

    def maximum(self, left: Value | float, right: Value | float) -> Value:
        return self.binary("maximum", left, right)

    def multiply_add(self, left: Value | float, right: Value | float, addend: Value | float) -> Value:
        operands = self._alike(left, right, addend)
        return self.compute("multiply_add", operands[0].type, *operands)

    def accumulate(self, left: Value, right: Value, total: Value) -> Value:
        return self.compute("accumulate", total.type, left, right, total)

    def select(self, condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
        choices = self._alike(chosen, otherwise)
        return self.compute("select", choices[0].type, condition, *choices)

    def convert(self, x: Value, scalar: Scalar) -> Value:
        return x if x.type.scalar == scalar else self.compute("convert", Type(scalar, x.type.lanes), x)

    def bitcast(self, x: Value, scalar: Scalar) -> Value:
        return self.compute("bitcast", Type(scalar, x.type.lanes), x)

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        return self.compute(
            "shuffle", Type(first.type.scalar, len(lanes)), first, second, settings=tuple(lanes)
        )

    def splat(self, x: Value, lanes: int) -> Value:
        return x if lanes == 1 else self.compute("splat", Type(x.type.scalar, lanes), x)

    def join(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.compute("join", Type(parts[0].type.scalar, len(parts)), *parts)

    def extract(self, x: Value, lane: int) -> Value:
        return x if x.type.lanes == 1 else self.compute("extract", Type(x.type.scalar), x, settings=(lane,))

    def across_lanes(self, combine: Callable[[Value, Value], Value], x: Value) -> Value:
        """Swapping ever smaller halves leaves the combination of all lanes in each of them."""
        lanes = x.type.lanes
        for bit in reversed(range(lanes.bit_length() - 1)):
            x = combine(x, self.shuffle(x, x, [lane ^ 1 << bit for lane in range(lanes)]))
        return x

    def any(self, mask: Value) -> Value:
        return self.extract(self.across_lanes(operator.or_, mask), 0)

    @contextmanager
    def interleaved(self) -> Iterator[None]:
        """Orders the arithmetic inside by its depth, so that independent chains advance together.

        A core looks too few instructions ahead to overlap long chains that follow each other.
        """
        block = self._scopes[-1].block
        start = len(block)
        yield
        added = [x for x in block[start:] if isinstance(x, Operation) and x.result is not None]
        if len(added) == len(block) - start:  # no loops and no effects
            depths: dict[Operand | None, int] = {}
            for operation in added:
                depths[operation.result] = 1 + max(depths.get(x, 0) for x in operation.operands)
            block[start:] = sorted(added, key=lambda operation: depths[operation.result])

    # Memory

    def locate(self, memory: Memory, index: Index) -> tuple[Memory, Value]:
        """A builder may let a memory stand for a part of another."""
        return memory, self.value(index)

    def load(
        self, memory: Memory, index: Index, lanes: int = 1, count: Index | None = None, stride: Index = 1
    ) -> Value:
        """`count` elements (by default one for each lane), `stride` apart. Stride 0 fills every lane."""
        if stride == 0 and lanes > 1:
            return self.splat(self.load(memory, index), lanes)
        memory, index = self.locate(memory, index)
        add, kind = self.compute if memory.access == "read" else self.emit, Type(memory.scalar, lanes)
        count = lanes if count is None else count
        if type(count) is not int:
            return add("load_some", kind, memory, index, self.value(count), self.value(stride))
        if type(stride) is not int and count > 1:
            parts = [self.load(memory, index + lane * stride) for lane in range(count)]
            return self.join([*parts, *[self.value(0, Type(memory.scalar))] * (lanes - count)])
        return add("load", kind, memory, index, settings=(count, stride if type(stride) is int else 1))

    def store(
        self, memory: Memory, index: Index, value: Value, count: Index | None = None, stride: Index = 1
    ) -> None:
        (memory, index), count = self.locate(memory, index), value.type.lanes if count is None else count
        if type(count) is not int:
            self.perform("store_some", memory, index, value, self.value(count), self.value(stride))
        elif type(stride) is not int:
            for lane in range(count):
                self.store(memory, index + lane * stride, self.extract(value, lane))
        else:
            self.perform("store", memory, index, value, settings=(count, stride))

    def prefetch(self, memory: Memory, index: Index) -> None:
        self.perform("prefetch", *self.locate(memory, index))

    # Variables and control

    def variable(self, initial: Value) -> Variable:
        variable = Variable(initial.type)
        self.perform("declare", variable, initial)
        return variable

    def read(self, variable: Variable) -> Value:
        return self.emit("read", variable.type, variable)

    def assign(self, variable: Variable, value: Value | float) -> None:
        self.perform("assign", variable, self.value(value, variable.type))

    @contextmanager
    def _inside(self, statement: Loop | While | When) -> Iterator[None]:
        self._scopes[-1].block.append(statement)
        self._scopes.append(_Scope(statement.body))
        yield
        self._scopes.pop()

    @contextmanager
    def loop(self, stop: Index, *, start: Index = 0) -> Iterator[Value]:
        first, last = self.value(start), self.value(stop)
        if first.literal is not None and last.literal == first.literal + 1:
            yield first
        else:
            loop = Loop(Value(INDEX, self), first, last, [])
            self._depths[loop.counter] = len(self._scopes)
            with self._inside(loop):
                yield loop.counter

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._inside(When(condition, [])):
            yield

    @contextmanager
    def as_long_as(self, condition: Variable) -> Iterator[None]:
        with self._inside(While(condition, [])):
            yield


def _remove_unused(block: Block, used: set[Operand]) -> None:
    """Drop what folding left behind. Going backwards, every use is seen before its definition."""
    kept: Block = []
    for statement in reversed(block):
        match statement:
            case Operation() if statement.opcode not in EFFECTS and statement.result not in used:
                continue
            case Operation():
                used.update(statement.operands)
            case Loop():
                used.update((statement.start, statement.stop))
            case _:
                used.add(statement.condition)
        if not isinstance(statement, Operation):
            _remove_unused(statement.body, used)
        kept.append(statement)
    block[:] = reversed(kept)
