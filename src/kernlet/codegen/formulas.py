"""Extents as the steps of arithmetic that the runtime follows."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

from kernlet.graph.assumptions import assumed_values
from kernlet.graph.core import DType, Shape
from kernlet.graph.extents import Derived, Extent, Factor, is_symbolic, least, most, named
from kernlet.runtime.formulas import OPERATIONS, Formulas, Signature, Slot


class FormulaBuilder:
    """Nothing is computed twice."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.places: dict[str, int] = {name: place for place, name in enumerate(names)}  # by their texts
        self._steps: dict[tuple[str, int, int], int] = {}
        self._constants = {0: -1}

    def formulas(self) -> Formulas:
        return Formulas(self._names, list(self._steps), list(self._constants)[::-1])

    def number(self, extent: int) -> int:
        """A Slot passes for an int."""
        return cast(int, Slot(self.place(extent))) if is_symbolic(extent) else int(extent)

    def place(self, extent: Any) -> int:
        if type(extent) is not Extent:
            return self._constants.setdefault(int(extent), -1 - len(self._constants))
        if extent.text not in self.places:
            terms = [self._term(*term) for term in sorted(extent.terms.items(), reverse=True)]
            self.places[extent.text] = reduce(lambda x, y: self.step("add", x, y), terms)
        return self.places[extent.text]

    def step(self, operation: str, left: int, right: int) -> int:
        return self._steps.setdefault((operation, left, right), len(self._names) + len(self._steps))

    def _term(self, factors: Sequence[Factor], coefficient: int) -> int:
        places = list(map(self._factor, factors))
        places += [self.place(coefficient)] * (coefficient != 1 or not places)
        return reduce(lambda x, y: self.step("multiply", x, y), places)

    def _factor(self, factor: Factor) -> int:
        if factor not in self.places:
            assert isinstance(factor, Derived), f"no input has the extent {factor}"
            self.places[factor] = self.step(factor.function, *map(self.place, factor.operands))
        return self.places[factor]


def extents_from(formulas: Formulas, places: Sequence[int]) -> list[int]:
    """The way back, for the free names that are assumed."""
    operations: dict[str, Any] = {**OPERATIONS, "min": least, "max": most}
    names = {name: named(name) for name in assumed_values()}
    known = {place: names[name] for place, name in enumerate(formulas.names)}

    def extent(place: int) -> int:
        if place < 0:
            return formulas.constants[place]
        if place not in known:
            operation, *operands = formulas.steps[place - len(names)]
            known[place] = operations[operation](*map(extent, operands))
        return known[place]

    return list(map(extent, places))


def signature_of(inputs: Sequence[tuple[Shape, DType]], conditions: Sequence[int]) -> Signature:
    """Each free name is found from an extent that is a multiple of it, plus a constant."""
    extents: list[Any] = [extent for shape, _ in inputs for extent in shape]
    builder = FormulaBuilder([f"extent {place}" for place in range(len(extents))])
    values: dict[Any, int] = {}
    for place, extent in enumerate(extents):
        terms: Mapping[Any, int] = extent.terms if is_symbolic(extent) else {}
        match [factors for factors in terms if factors]:
            case [(name,)] if not isinstance(name, Derived) and name not in values:
                multiple = builder.step("add", place, builder.place(-terms.get((), 0)))
                values[name] = builder.step("floordiv", multiple, builder.place(terms[name,]))
    builder.places |= values
    places = [builder.place(x) for x in (*conditions, *(named(name) - 1 for name in values))]
    for place, extent in enumerate(extents):
        difference = builder.step("add", place, builder.place(-extent))
        places += difference, builder.step("multiply", difference, builder.place(-1))
    types = [(len(shape), dtype.str) for shape, dtype in inputs]
    return Signature(types, builder.formulas(), list(dict.fromkeys(places)), values)
