"""Shape arithmetic: how the numbers in an Artifact follow from its free extents."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Values: TypeAlias = Mapping[str, int]  # of the free extents, by name

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "floordiv": lambda dividend, divisor: divisor and dividend // divisor,
    "min": lambda x, y: x if x < y else y,  # twice as quick as the built-in
    "max": lambda x, y: y if x < y else x,
}


class Slot:
    """It stands where an int would, for the number at that place."""

    def __init__(self, place: int) -> None:
        self.place = place


class Formulas(NamedTuple):
    """One list of numbers holds the given ones, each step's result, and at negative places the constants."""

    names: Sequence[str] = ()  # of the given numbers
    steps: Sequence[tuple[str, int, int]] = ()  # an operation, and the places of its operands
    constants: Sequence[int] = (0,)

    def evaluate(self, given: Sequence[int]) -> list[int]:
        numbers = [*given, *[0] * len(self.steps), *self.constants]
        for place, (operation, left, right) in enumerate(self.steps, len(given)):
            numbers[place] = OPERATIONS[operation](numbers[left], numbers[right])
        return numbers

    def at(self, values: Values) -> list[int]:
        return self.evaluate([values[name] for name in self.names])


def number(x: Any, numbers: Sequence[int]) -> int:
    return numbers[x.place] if type(x) is Slot else int(x)


def filled(item: Any, numbers: Sequence[int]) -> Any:
    """Lists and tuples, with a number for each Slot in them."""
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))([filled(x, numbers) for x in item])
    return numbers[item.place] if type(item) is Slot else item


class Signature(NamedTuple):
    """The inputs that some compiled code serves. Its formulas are given every extent of every input."""

    types: Sequence[tuple[int, str]]  # each input's rank and dtype
    formulas: Formulas
    conditions: Sequence[int]  # the places of numbers that must not be negative
    values: Mapping[str, int]  # the place of each free extent

    def match(self, inputs: Sequence[tuple[Sequence[int], Any]]) -> Values | None:
        """For the shape and the dtype of each."""
        if [(len(shape), dtype.str) for shape, dtype in inputs] != self.types:
            return None
        numbers = self.formulas.evaluate([extent for shape, _ in inputs for extent in shape])
        if min(map(numbers.__getitem__, self.conditions), default=0) < 0:
            return None
        return {name: numbers[place] for name, place in self.values.items()}

    @staticmethod
    def from_json(fields: Sequence[Any]) -> "Signature":
        types, formulas, conditions, values = fields
        return Signature(list(map(tuple, types)), Formulas(*formulas), conditions, values)
