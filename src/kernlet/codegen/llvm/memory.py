"""Addresses, and whole, partial and strided loads and stores."""

from kernlet.codegen.llvm.text import Text
from kernlet.compiler.ir.nodes import (
    DTYPES,
    Memory,
    Operand,
    Operation,
    Scalar,
    Type,
    Value,
)


class MemoryAccess(Text):
    def stored(self, memory: Memory) -> str:
        return "i8" if memory.scalar == "bool" else self.elements[memory.scalar]

    def item_bytes(self, scalar: Scalar) -> int:
        return self.dialect.index_bits // 8 if scalar == "index" else DTYPES[scalar].itemsize

    def align(self, memory: Memory, lanes: int = 1) -> str:
        return f"align {self.item_bytes(memory.scalar) * (lanes if memory.is_aligned else 1)}"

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
        if not 0 <= self.item_bytes(memory.scalar) * constant < self.dialect.lowest_address:
            return f"{self.pointer(memory)} " + self.put(f"{start}, {self.typed(index)}")
        # Frozen, or LLVM rewrites a loop's addresses and forgets that the offset cannot wrap.
        base = self.put("freeze ptr " + self.put(f"{start}, {self.index} {name}"))
        return "ptr " + self.put(
            f"getelementptr inbounds {self.stored(memory)}, ptr {base}, {self.index} {constant}"
        )

    def lane_addresses(self, memory: Memory, index: Operand, count: int, stride: int) -> list[str]:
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
            for lane, address in enumerate(self.lane_addresses(memory, index, count, stride)):
                loaded = self.put(f"load {element}, {address}")
                result = self.put(f"insertelement {whole} {result}, {element} {loaded}, i32 {lane}")
        return self.put(f"icmp ne {whole} {result}, zeroinitializer") if type.scalar == "bool" else result

    def store(self, memory: Memory, index: Operand, x: Value, count: int, stride: int) -> None:
        element = self.stored(memory)
        whole = self.spell(x.type, element)
        name = self.put(f"zext {self.typed(x)} to {whole}") if x.type.scalar == "bool" else self.name(x)
        if stride != 1 and count > 1:
            for lane, address in enumerate(self.lane_addresses(memory, index, count, stride)):
                picked = self.put(f"extractelement {whole} {name}, i32 {lane}")
                self.lines.append(f"  store {element} {picked}, {address}")
            return
        if count < x.type.lanes:
            name, whole = self.shuffle(whole, name, "poison", range(count)), f"<{count} x {element}>"
        alignment = self.align(memory, count if count == x.type.lanes else 1)
        self.lines.append(f"  store {whole} {name}, {self.address(memory, index)}, {alignment}")
