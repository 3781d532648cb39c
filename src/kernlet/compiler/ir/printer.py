"""Kernel IR as text, for people."""

from collections.abc import Iterator

from kernlet.compiler.ir.nodes import Block, Kernel, Loop, Operand, Operation, Value, Variable, When, While


def format_kernel(kernel: Kernel) -> str:
    names: dict[Operand, str] = {kernel.unit: "unit", kernel.scratch: "scratch"}
    names.update({memory: f"memory{number}" for number, memory in enumerate(kernel.memories)})
    names.update({extent: f"extent{number}" for number, extent in enumerate(kernel.extents)})
    if group := kernel.workgroup:
        names[group.thread] = "thread"
        names.update({memory: f"local{number}" for number, memory in enumerate(group.memories)})

    parameter_count = len(names)

    def name(operand: Operand) -> str:
        if isinstance(operand, Value) and operand.literal is not None:
            return f"{operand.literal:.9g}" if operand.type.scalar == "f32" else str(operand.literal)
        sign = "$" if isinstance(operand, Variable) else "%"
        return names.setdefault(operand, f"{sign}{len(names) - parameter_count}")

    def lines(block: Block, indent: str) -> Iterator[str]:
        for statement in block:
            match statement:
                case Operation(opcode, result, operands, settings):
                    text = f"{opcode} {', '.join(map(name, operands))} {list(settings) or ''}".rstrip()
                    yield indent + (text if result is None else f"{name(result)}: {result.type} = {text}")
                    continue
                case Loop(counter, start, stop):
                    yield f"{indent}for {name(counter)} in {name(start)}..{name(stop)}:"
                case While(condition):
                    yield f"{indent}while {name(condition)}:"
                case When(condition):
                    yield f"{indent}when {name(condition)}:"
            yield from lines(statement.body, indent + "  ")

    parameters = [f"{names[memory]}: {memory.access} {memory.scalar}" for memory in kernel.memories]
    parameters += [names[extent] for extent in kernel.extents]
    if kernel.scratch_floats:
        parameters.append(f"scratch: {kernel.scratch_floats} f32")
    if group:
        parameters.append(f"thread < {group.threads}")
        parameters += [f"{names[memory]}: {size} {memory.scalar}" for memory, size in group.memories.items()]
    return "\n".join([f"kernel {kernel.name}({', '.join(parameters)}):", *lines(kernel.body, "  ")])
