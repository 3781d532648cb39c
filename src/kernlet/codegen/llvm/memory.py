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
            is_unchanged = right == "0" and instruction != "mul"
            self.sums[result] = (
                left if is_unchanged else self.put(f"{instruction} {self.index} {left}, {right}"),
                constant,
            )

    def address(self, memory: Memory, index: Operand) -> str:
        start = f"getelementptr {self.stored(memory)}, {self.typed(memory)}"
        name, constant = self.as_sum(index)
        if not 0 <= self.item_bytes(memory.scalar) * constant < self.dialect.largest_offset:
            return f"{self.pointer(memory)} " + self.put(f"{start}, {self.typed(index)}")
        # Frozen, or LLVM rewrites a loop's addresses and forgets that the offset cannot wrap.
        if (key := (self.label, memory, name)) not in self.bases:
            self.bases[key] = self.put("freeze ptr " + self.put(f"{start}, {self.index} {name}"))
        base = self.bases[key]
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

    def some_lanes(
        self, memory: Memory, lanes: int, index: Operand, count: Operand, stride: Value
    ) -> tuple[str, str]:
        """Where they lie, and the mask of the first `count`."""

        def spread(x: str, element: str) -> str:
            first = self.put(f"insertelement <{lanes} x {element}> poison, {element} {x}, i32 0")
            return self.shuffle(f"<{lanes} x {element}>", first, "poison", [0] * lanes)

        numbers, indices = f"<{', '.join(f'i32 {lane}' for lane in range(lanes))}>", f"<{lanes} x i32>"
        limit, step = (
            spread(self.name(x) if self.index == "i32" else self.put(f"trunc {self.typed(x)} to i32"), "i32")
            for x in (count, stride)
        )
        place = self.address(memory, index)
        if stride.literal != 1:
            offsets = self.put(f"mul {indices} {numbers}, {step}")
            place = f"<{lanes} x ptr> " + self.put(
                f"getelementptr {self.stored(memory)}, {place}, {indices} {offsets}"
            )
        return place, f"<{lanes} x i1> " + self.put(f"icmp slt {indices} {numbers}, {limit}")

    def masked(self, kind: str, whole: str, place: str, *arguments: str) -> str:
        pointer = place.rpartition(" ")[0]
        types = [whole if x.startswith(f"{whole} ") else x.rpartition(" ")[0] for x in arguments]
        result = whole if kind in ("load", "gather") else "void"
        return self.intrinsic(
            f"masked.{kind}.{_mangled(whole)}.{_mangled(pointer)}", result, *arguments, types=types
        )

    def load_some(self, memory: Memory, type: Type, index: Operand, count: Operand, stride: Value) -> str:
        whole = self.spell(type, self.stored(memory))
        place, mask = self.some_lanes(memory, type.lanes, index, count, stride)
        kind = "load" if stride.literal == 1 else "gather"
        result = self.put(self.masked(kind, whole, place, place, mask, f"{whole} zeroinitializer"))
        return self.put(f"icmp ne {whole} {result}, zeroinitializer") if type.scalar == "bool" else result

    def store_some(self, memory: Memory, x: Value, index: Operand, count: Operand, stride: Value) -> None:
        whole = self.spell(x.type, self.stored(memory))
        name = self.put(f"zext {self.typed(x)} to {whole}") if x.type.scalar == "bool" else self.name(x)
        place, mask = self.some_lanes(memory, x.type.lanes, index, count, stride)
        kind = "store" if stride.literal == 1 else "scatter"
        self.lines.append(f"  {self.masked(kind, whole, place, f'{whole} {name}', place, mask)}")


def _mangled(type: str) -> str:
    """As the name of an overloaded intrinsic spells it."""
    return type.replace("<", "v").strip(">").replace(" x ", "").replace("float", "f32").replace("ptr", "p0")
