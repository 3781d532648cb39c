"""A GPU kernel as LLVM IR for NVPTX. Its parameters are the memories' addresses, then the extents."""

from kernlet.codegen.llvm import Function, link_text
from kernlet.codegen.llvm.dialect import Dialect
from kernlet.codegen.llvm.emitter import Emitter
from kernlet.compiler.ir.nodes import Kernel, Loop, Memory, Operand, Operation, operations

DIALECT = Dialect("nvptx64-nvidia-cuda", index_bits=32)
GLOBAL, SHARED = "addrspace(1)", "addrspace(3)"


def emit_nvvm(kernel: Kernel) -> str:
    group = kernel.workgroup
    assert group is not None
    emitter = _GpuEmitter(set(group.memories))
    names, parameters, arrays = emitter.names, [], []
    staged = _read_between_barriers(kernel)
    for number, memory in enumerate(kernel.memories):
        # With these, the assembler may move a load anywhere: ahead of stores, but also behind a barrier.
        promises = "noalias readonly" if memory.access == "read" and memory not in staged else ""
        names[memory] = f"%memory{number}"
        parameters.append(f"ptr {GLOBAL} {promises} {names[memory]}")
    for number, extent in enumerate(kernel.extents):
        names[extent] = f"%extent{number}"
        parameters.append(emitter.typed(extent))
    for number, (memory, length) in enumerate(group.memories.items()):
        names[memory] = f"@local{number}"
        arrays.append(
            f"@local{number} = internal {SHARED} global [{length} x {emitter.stored(memory)}] undef, align 16"
        )
    for value, register in ((kernel.unit, "ctaid"), (group.thread, "tid")):
        names[value] = emitter.put(emitter.intrinsic(f"nvvm.read.ptx.sreg.{register}.x", "i32"))
    emitter.block(kernel.body)

    heading = f"define ptx_kernel void @{kernel.name}({', '.join(parameters)}) #0 {{"
    lines = [*arrays, heading, "entry:", *emitter.lines, "  ret void\n}"]
    # The assembler fits its registers to the workgroup's size.
    lines += ["!nvvm.annotations = !{!0}", f'!0 = !{{ptr @{kernel.name}, !"maxntidx", i32 {group.threads}}}']
    return link_text([Function("\n".join(lines), frozenset(emitter.declarations))], DIALECT)


def _read_between_barriers(kernel: Kernel) -> set[Operand]:
    """A loop with a barrier loads a turn ahead on purpose. Given the chance, ptxas undoes that."""
    loops = (list(operations(statement.body)) for statement in kernel.body if isinstance(statement, Loop))
    staging = (body for body in loops if any(operation.opcode == "barrier" for operation in body))
    return {operation.operands[0] for body in staging for operation in body if operation.opcode == "load"}


class _GpuEmitter(Emitter):
    def __init__(self, local: set[Memory]) -> None:
        super().__init__(DIALECT)
        self.local = local

    def pointer(self, memory: Memory) -> str:
        return f"ptr {SHARED if memory in self.local else GLOBAL}"

    def effect(self, operation: Operation) -> None:
        if operation.opcode == "barrier":
            self.lines.append(f"  {self.intrinsic('nvvm.barrier0', 'void')}")
        else:
            super().effect(operation)
