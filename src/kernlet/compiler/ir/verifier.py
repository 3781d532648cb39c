"""The rules of the kernel IR. Every kernel is checked against them before it reaches an emitter."""

from collections.abc import Callable
from typing import TypeAlias

from kernlet.compiler.ir.nodes import (
    CONDITION,
    INDEX,
    Block,
    Kernel,
    Loop,
    Memory,
    Operand,
    Operation,
    Scalar,
    Type,
    Value,
    Variable,
    operations,
)
from kernlet.compiler.ir.printer import format_kernel

# What a rule sees of an operand: a Value's type, or the Memory or Variable itself.
Seen: TypeAlias = Type | Memory | Variable
Rule: TypeAlias = Callable[[Type | None, list[Seen], tuple[int, ...]], bool]

NUMBERS: tuple[Scalar, ...] = ("f32", "i32", "i64", "index")
COMPARISONS = ("equal", "not_equal", "less", "less_equal")
EFFECTS = {
    "declare",
    "assign",
    "store",
    "store_some",
    "prefetch",
    "atomic_store",
    "atomic_add",
    "pause",
    "call",
    "barrier",
}


class InvalidKernelError(AssertionError):
    """A fault in a schedule, never in the user's model."""


def _uniform(arity: int, *scalars: Scalar) -> Rule:
    return lambda result, seen, _: (
        result is not None and result.scalar in scalars and seen == [result] * arity
    )


def _special(opcode: str) -> Rule:
    def rule(result: Type | None, seen: list[Seen], settings: tuple[int, ...]) -> bool:
        match opcode, result, seen, settings:
            case "compare", Type("bool", lanes), [Type() as left, right], ():
                return left == right and left.lanes == lanes and left.scalar in (*NUMBERS, "bool")
            case "select", Type(_, lanes), [Type("bool", width), chosen, otherwise], ():
                return result == chosen == otherwise and width in (1, lanes)
            case "convert", Type(scalar, lanes), [Type(source, width)], ():
                return lanes == width and scalar != source and "f16" not in (scalar, source)
            case "bitcast", Type(scalar, lanes), [Type(source, width)], ():
                return lanes == width and {scalar, source} in ({"f32", "i32"}, {"f16", "u16"})
            case "splat", Type(scalar, _), [source], ():
                return source == Type(scalar)
            case "join", Type(scalar, lanes), parts, ():
                return parts == [Type(scalar)] * lanes
            case "extract", Type(scalar, 1), [Type(source, lanes)], (lane,):
                return source == scalar and 0 <= lane < lanes
            case "shuffle", Type(scalar, lanes), [Type(source, width) as first, second], picks:
                inside = all(0 <= pick < 2 * width for pick in picks)
                return first == second and source == scalar and len(picks) == lanes and inside
            case "load", Type(scalar, lanes), [Memory() as memory, index], (count, _):
                return index == INDEX and memory.scalar == scalar and 1 <= count <= lanes
            case "store", None, [Memory(element, "write" | "shared"), index, Type(scalar, lanes)], (count, _):
                return index == INDEX and element == scalar and 1 <= count <= lanes
            case "load_some", Type(scalar, _), [Memory() as memory, *indices], ():
                return indices == [INDEX] * 3 and memory.scalar == scalar
            case "store_some", None, [Memory(element, "write"), index, Type(scalar, _), *indices], ():
                return [index, *indices] == [INDEX] * 3 and element == scalar
            case "prefetch", None, [Memory(), index], ():
                return index == INDEX
            case "atomic_load", Type("index", 1), [Memory("index", "shared"), index], ():
                return index == INDEX
            case "atomic_store", None, [Memory("index", "shared"), *indices], ():
                return indices == [INDEX] * 2
            case "atomic_add", Type("index", 1), [Memory("index", "shared"), *indices], ():
                return indices == [INDEX] * 2
            case "read", _, [Variable(type)], ():
                return result == type
            case "declare" | "assign", None, [Variable(type), value], ():
                return value == type
            case "call", None, [*indices, scratch], ():
                return indices == [INDEX] * 4 and (scratch == INDEX or isinstance(scratch, Memory))
            case "pause" | "barrier", None, [], ():
                return True
        return False

    return rule


RULES: dict[str, Rule] = {
    # Index arithmetic must not overflow; other integers wrap. A minimum or maximum with NaN is NaN.
    **dict.fromkeys(("add", "subtract", "multiply", "minimum", "maximum"), _uniform(2, *NUMBERS)),
    "divide": _uniform(2, "f32"),
    "quotient": _uniform(2, "index", "i32", "i64"),  # truncates, and must be defined. No index is negative
    "multiply_add": _uniform(3, "f32"),  # rounds once or twice, as the target prefers
    "accumulate": _uniform(3, "f32"),  # the same, into the addend's own register. GPUs lack it
    **dict.fromkeys(("negative", "abs", "sqrt", "floor", "round"), _uniform(1, "f32")),
    **dict.fromkeys(("and", "or"), _uniform(2, "bool", "i32", "i64")),
    **dict.fromkeys(("shift_left", "shift_right"), _uniform(2, "i32", "i64")),  # the sign is kept
    **dict.fromkeys(COMPARISONS, _special("compare")),  # only not_equal holds for NaN
    **{
        opcode: _special(opcode)
        for opcode in (
            "select",  # condition, chosen, otherwise
            "convert",  # integers wrap. f32 to i32 or i64 truncates and saturates, and NaN becomes 0
            "bitcast",
            "splat",  # a scalar in every lane
            "join",  # a scalar for each lane
            "extract",  # a vector; settings: the lane
            "shuffle",  # first, second; settings: the lanes to pick from the two side by side
            "load",  # memory, index; settings: count, stride. Lanes past count touch no memory and are 0
            "store",  # memory, index, value; settings: count, stride
            "load_some",  # memory, index, count, stride. The count may be anything. GPUs lack it
            "store_some",  # memory, index, value, count, stride
            "prefetch",  # memory, index. A hint: the index may be out of range
            "atomic_load",  # memory, index; acquires
            "atomic_store",  # memory, index, value; releases
            "atomic_add",  # memory, index, value; acquires and releases, and gives the value before
            "declare",  # variable, first value
            "read",
            "assign",
            "call",  # a kernel's handle, the address of its arguments, unit, step, scratch or its address
            "pause",  # this thread is spinning
            "barrier",  # waits for the whole workgroup, whose stores to its own memories can then be read
        )
    },
}


def verify(kernel: Kernel) -> None:
    """Check types, and that everything is defined once, before its uses and in a scope around them."""
    defined: set[Operand] = set()

    def require(holds: bool, problem: str) -> None:
        if not holds:
            raise InvalidKernelError(f"{problem}, in:\n{format_kernel(kernel)}")

    def check(block: Block, scope: set[Operand]) -> None:
        def see(operand: Operand) -> Seen:
            is_literal = isinstance(operand, Value) and operand.literal is not None
            require(is_literal or operand in scope, "an operand is out of scope")
            return operand.type if isinstance(operand, Value) else operand

        def define(operand: Operand) -> None:
            require(operand not in defined, "a value is defined twice")
            defined.add(operand)
            scope.add(operand)

        for statement in block:
            if isinstance(statement, Operation):
                opcode, result = statement.opcode, statement.result
                if opcode == "declare":
                    define(statement.operands[0])
                seen = [see(operand) for operand in statement.operands]
                require(opcode in RULES, f"{opcode} is not an opcode")
                fits = RULES[opcode](None if result is None else result.type, seen, statement.settings)
                require(fits, f"the operands of {opcode} do not fit")
                if result is not None:
                    define(result)
            elif isinstance(statement, Loop):
                require(
                    see(statement.start) == see(statement.stop) == INDEX, "a loop's bounds are not indices"
                )
                check(statement.body, scope | {statement.counter})
            else:
                see(statement.condition)
                require(statement.condition.type == CONDITION, "a condition is not one bool")
                check(statement.body, set(scope))

    group = kernel.workgroup
    own: list[Operand] = [group.thread, *group.memories] if group else [kernel.scratch]
    check(kernel.body, {*kernel.memories, *kernel.extents, kernel.unit, *own})
    if group:
        require(_barriers_are_uniform(kernel.body, {group.thread}), "some threads may miss a barrier")


def _barriers_are_uniform(block: Block, varying: set[Operand]) -> bool:
    """`varying` has the values that may differ within a workgroup. Any from a variable or from memory may."""
    for statement in block:
        if isinstance(statement, Operation):
            varies = any(x in varying or not isinstance(x, Value) for x in statement.operands)
            if varies and statement.result is not None:
                varying.add(statement.result)
            continue
        controls = (
            (statement.start, statement.stop) if isinstance(statement, Loop) else (statement.condition,)
        )
        if any(x in varying or isinstance(x, Variable) for x in controls):
            if any(operation.opcode == "barrier" for operation in operations(statement.body)):
                return False
        elif not _barriers_are_uniform(statement.body, varying):
            return False
    return True
