"""A function as instructions for a stack, in one form for all versions of Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlet.formats.keras.lambdas.unmarshal import Invalid

ENDS = ("return", "raise", "jump", "unsupported")  # the next instruction does not follow these


class Instruction(NamedTuple):
    action: str  # machine.py gives each its meaning
    pops: int
    pushes: int
    argument: Any = None
    target: int | None = None  # the instruction to which it may jump


@dataclass(frozen=True)
class Program:
    name: str
    variables: tuple[str, ...]  # the parameters first, and those of the closure last
    positional: int
    keyword_only: int
    gathers_positional: bool  # *arguments
    gathers_keywords: bool  # **keywords
    free: int  # the size of the closure
    is_generator: bool
    is_python_2: bool
    orders_dicts: bool
    constants: tuple[Any, ...]  # with a Program for each function inside it
    instructions: tuple[Instruction, ...]

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that can be given by name."""
        return self.variables[: self.positional + self.keyword_only]

    def walk(self) -> Iterator["Program"]:
        yield self
        for constant in self.constants:
            if isinstance(constant, Program):
                yield from constant.walk()


def reachable(instructions: Sequence[Instruction]) -> set[int]:
    """Raises unless each is reached with one height of the stack, which is enough for it."""
    heights: dict[int, int] = {}
    pending = [(0, 0)]
    while pending:
        index, height = pending.pop()
        if index >= len(instructions) or heights.get(index, height) != height:
            raise Invalid
        if index in heights:
            continue
        heights[index] = height
        action, pops, pushes, argument, target = instructions[index]
        if pops > height:
            raise Invalid
        height += pushes - pops
        if target is not None:
            drops_iterator = action == "next" and not argument
            pending.append((target, height - 2 if drops_iterator else height))
        if action not in ENDS:
            pending.append((index + 1, height))
    return set(heights)
