"""A kernel's body: its arguments, then its branches and loops, with their phis."""

from collections.abc import Callable

from kernlet.codegen.llvm.operations import Operations
from kernlet.compiler.ir.nodes import (
    INDEX,
    Block,
    Kernel,
    Loop,
    Operation,
    Value,
    Variable,
    When,
    While,
    operations,
)


class Emitter(Operations):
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
        if self.dialect.index_bits == 64:
            self.invert_divisors(kernel)
        self.block(kernel.body)

    def invert_divisors(self, kernel: Kernel) -> None:
        """A loop multiplies where it would divide by an extent. That is exact for numbers below 2^31."""
        inside = operations([x for x in kernel.body if not isinstance(x, Operation)])
        divisors = {x.operands[1] for x in inside if x.opcode == "quotient"}
        for divisor in (x for x in kernel.extents if x in divisors):
            positive = self.put(self.intrinsic("smax.i64", "i64", self.typed(divisor), "i64 1"))
            reciprocal = self.put(f"add i64 {self.put(f'udiv i64 {2**63 - 1}, {positive}')}, 1")
            self.reciprocals[divisor] = self.put(f"freeze i64 {reciprocal}")  # or LLVM divides in 128 bits

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Operation(result=None):
                    self.effect(statement)
                case Operation(result=Value() as result):
                    self.names[result] = self.value(statement, result.type)
                    if self.dialect.largest_offset and result.type == INDEX:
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
