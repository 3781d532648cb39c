"""Extents that are not plain numbers: sums, products and floor divisions of names and integers.

An Extent stands in a shape where an int would, and arithmetic on it gives another. A name is either *free*,
like the batch, or *run-time*, like the number of boxes that a detector keeps. They differ in what happens
when Python code needs the number itself: a free name has a value to give, which is then an assumption, and a
run-time one only has bounds.
"""

import hashlib
import math
import operator
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from numbers import Integral
from typing import Any, Self, TypeAlias, cast

from kernlet.graph.assumptions import ASSUMED, Assumptions
from kernlet.graph.stand_ins import StandIn, on_numbers
from kernlet.support.errors import DataDependentError

LONGEST_TEXT = 400  # of a factor. Nested ones would double it at each level
Bounds: TypeAlias = tuple[int, int]
UNBOUNDED = cast(int, math.inf)


class Factor(str):
    """Two with one text are the same, so terms are compared and sorted at the speed of strings."""

    ends: Bounds  # the least and the most that it can be, whatever the free names are
    names: frozenset["Name"]


class Free(Factor):
    typical: int  # its value where no other is assumed
    traced: Assumptions | None = None  # while it is being traced

    def __new__(cls, name: str, typical: int) -> Self:
        self = super().__new__(cls, name)
        self.typical, self.ends, self.names = typical, (1, UNBOUNDED), frozenset([self])
        return self


class RunTime(Factor):
    source: Any  # the int32 scalar Node that has its value
    ceilings: tuple[int, ...]  # other extents that it never exceeds

    def __new__(cls, name: str, low: int, high: int, source: Any, ceilings: tuple[int, ...] = ()) -> Self:
        self = super().__new__(cls, name)
        self.ends, self.source, self.ceilings, self.names = (low, high), source, ceilings, frozenset([self])
        return self


class Derived(Factor):
    """A floor division, a minimum or a maximum. Only the compiler makes the last two."""

    function: str
    operands: tuple[Any, Any]

    def __new__(cls, function: str, left: Any, right: Any) -> Self:
        sides = [text_of(x) for x in (left, right)]
        if function == "floordiv":
            text = " // ".join(x if x.isidentifier() or x.isdecimal() else f"({x})" for x in sides)
        else:
            text = f"{function}({', '.join(sorted(sides))})"
        if len(text) > LONGEST_TEXT:
            text = f"{function}_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        self = super().__new__(cls, text)
        self.function, self.operands, self.names = function, (left, right), names_in(left) | names_in(right)
        self.ends = _derived_ends(function, _ends(left), _ends(right))
        return self


Name: TypeAlias = Free | RunTime
Terms: TypeAlias = Mapping[tuple[Factor, ...], int]  # each product of factors, with its coefficient


def named(name: Factor) -> int:
    """An Extent. It passes for an int, as shapes are typed."""
    return cast(int, Extent({(name,): 1}))


def _terms(extent: Any) -> Terms:
    return extent.terms if type(extent) is Extent else {(): operator.index(extent)}


def _sum(terms: Iterable[tuple[tuple[Factor, ...], int]]) -> Any:
    """A plain int where no name is left."""
    totals: dict[tuple[Factor, ...], int] = {}
    for factors, coefficient in terms:
        totals[factors] = totals.get(factors, 0) + coefficient
    kept = {factors: total for factors, total in totals.items() if total}
    return Extent(kept) if any(kept) else kept.get((), 0)


def _arithmetic(plain: Callable[[Any, Any], Any], symbolic: Callable[[Any, Any], Any]) -> Any:
    """An operator and its reflection. With a float, it needs the number."""
    numeric, _ = on_numbers(plain)

    def either(left: Any, right: Any) -> Any:
        other = right if type(left) is Extent else left
        if type(other) in (int, Extent):
            return symbolic(left, right)
        if not isinstance(other, Integral):
            return numeric(left, right)
        return symbolic(left, int(right)) if other is right else symbolic(int(left), right)

    return either, lambda right, left: either(left, right)


def _add(left: Any, right: Any) -> Any:
    return _sum((*_terms(left).items(), *_terms(right).items()))


def _multiply(left: Any, right: Any) -> Any:
    extent, number = (right, left) if type(left) is int else (left, right)
    if type(number) is int:
        return extent if number == 1 else number and Extent({x: n * number for x, n in extent.terms.items()})
    return _sum(
        (tuple(sorted(first + second)), a * b)
        for first, a in _terms(left).items()
        for second, b in _terms(right).items()
    )


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    if type(divisor) is Extent:
        if _is_traced() and not is_run_time(divisor) and not divisor:
            raise ZeroDivisionError("integer division or modulo by zero")
        if (quotient := _exact_quotient(dividend, divisor)) is not None:
            return quotient
        if _is_traced() or is_run_time(divisor) or is_run_time(dividend):
            return int(dividend) // int(divisor)
        return named(Derived("floordiv", dividend, divisor))
    divisor = int(divisor)
    if divisor < 0:
        return -dividend // -divisor
    if divisor and all(coefficient < 0 for factors, coefficient in dividend.terms.items() if factors):
        return -((divisor - 1 - dividend) // divisor)  # so that both ways to round up are one expression
    even, rest = (
        _sum((factors, part(coefficient, divisor)) for factors, coefficient in dividend.terms.items())
        for part in (operator.floordiv, operator.mod)
    )
    if type(rest) is not Extent:
        return even
    if (common := math.gcd(divisor, *(number for factors, number in rest.terms.items() if factors))) > 1:
        return even + rest // common // (divisor // common)
    # (a // m + b) // n is (a + b m) // (m n), so a stack of strides stays one division.
    for factors, coefficient in rest.terms.items():
        if coefficient == 1 and len(factors) == 1 and (m := fixed_divisor(inner := factors[0])):
            return even + (cast(Derived, inner).operands[0] + (rest - named(inner)) * m) // (m * divisor)
    return even + named(Derived("floordiv", rest, divisor))


def fixed_divisor(factor: Factor) -> int | None:
    """Of a division by an integer."""
    is_one = isinstance(factor, Derived) and factor.function == "floordiv" and type(factor.operands[1]) is int
    return cast(Derived, factor).operands[1] if is_one else None


def _exact_quotient(dividend: Any, divisor: "Extent") -> Any:
    """By long division. None if something is left."""

    def leading(extent: Any) -> tuple[tuple[Factor, ...], int]:
        return max(_terms(extent).items(), key=lambda term: (len(term[0]), term[0]))

    quotient, (factors, coefficient) = 0, leading(divisor)
    while not is_same(dividend, 0):
        first, amount = leading(dividend)
        if amount % coefficient or Counter(factors) - Counter(first):
            return None
        term = _sum([(tuple((Counter(first) - Counter(factors)).elements()), amount // coefficient)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _is_traced() -> bool:
    return (assumed := ASSUMED.get()) is None or assumed.is_tracing


def _assumptions(extent: "Extent") -> Assumptions | None:
    """Traced code may hand an extent to another thread."""
    return ASSUMED.get() or next((x.traced for x in extent.names if type(x) is Free and x.traced), None)


def _note(kind: str, extent: "Extent") -> None:
    if assumed := _assumptions(extent):
        getattr(assumed, kind)[extent.text] = extent


def _is_negative(extent: Any) -> bool:
    low, high = bounds(extent) if is_run_time(extent) else _ends(extent)
    if low >= 0 or high < 0:
        return high < 0
    if is_run_time(extent):
        raise DataDependentError(f"the sign of {extent} depends on the data.")
    answer = typical(extent) < 0
    _note("not_negative", -extent - 1 if answer else extent)
    return answer


def _is_equal(left: Any, right: Any) -> bool:
    if not _is_traced() or is_same(left, right):
        return is_same(left, right)
    difference = left - right
    low, high = bounds(difference) if is_run_time(difference) else _ends(difference)
    if low == high or not low <= 0 <= high:
        return low == high == 0
    if is_run_time(difference):
        raise DataDependentError(f"how {left} compares with {right} depends on the data.")
    answer = typical(difference) == 0
    _note("zero" if answer else "not_zero", difference)
    return answer


class Extent(StandIn):
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        if (assumed := ASSUMED.get()) and assumed.is_tracing:
            assumed.made.append(weakref.ref(self))

    __add__, __radd__ = _arithmetic(operator.add, _add)
    __sub__, __rsub__ = _arithmetic(operator.sub, lambda left, right: _add(left, -right))
    __mul__, __rmul__ = _arithmetic(operator.mul, _multiply)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod, lambda left, right: left - left // right * right)
    __divmod__, __rdivmod__ = _arithmetic(divmod, lambda left, right: (left // right, left % right))
    __eq__, _ = _arithmetic(operator.eq, _is_equal)
    __lt__, __gt__ = _arithmetic(operator.lt, lambda left, right: _is_negative(left - right))
    __le__, __ge__ = _arithmetic(operator.le, lambda left, right: not _is_negative(right - left))

    __hash__ = StandIn.__hash__

    def __index__(self) -> int:
        if is_run_time(self):
            raise DataDependentError(f"the extent {self} is needed, but it depends on the data.")
        _note("zero", self - (value := typical(self)))
        if (assumed := _assumptions(self)) and assumed.is_tracing:
            assumed.pinned |= self.names
        return value

    @property
    def is_its_number(self) -> bool:
        return _is_traced() and not is_run_time(self)

    def _shown(self) -> int | str:
        return int(self) if self.is_its_number else self.text

    def retire(self) -> None:
        """From now on it is only its number, in any trace."""
        self.number = typical(self)
        vars(object)["__class__"].__set__(self, StandIn)

    @cached_property
    def names(self) -> frozenset[Name]:
        return frozenset().union(*(factor.names for factors in self.terms for factor in factors))

    @cached_property
    def is_run_time(self) -> bool:
        return RunTime in map(type, self.names)

    @cached_property
    def text(self) -> str:
        def term(factors: tuple[Factor, ...], coefficient: int) -> str:
            is_product = len(factors) > 1 or coefficient != 1
            names = [f"({x})" if is_product and " // " in x else x for x in factors]
            return " * ".join(names if coefficient == 1 and names else [str(coefficient), *names])

        ordered = sorted((not factors, term(factors, count)) for factors, count in self.terms.items())
        return " + ".join(text for _, text in ordered).replace("+ -1 * ", "- ").replace("+ -", "- ")


def text_of(extent: Any) -> str:
    return extent.text if type(extent) is Extent else str(extent)


def names_in(*extents: Any) -> frozenset[Name]:
    return frozenset().union(*(x.names for x in extents if type(x) is Extent))


def _extreme(function: str, left: Any, right: Any) -> Any:
    low, high = _ends(left - right)
    if low >= 0 or high <= 0:
        return left if (low >= 0) == (function == "max") else right
    return named(Derived(function, left, right))


def least(*extents: int) -> int:
    """Like `min`, but it assumes nothing."""
    return reduce(lambda x, y: _extreme("min", x, y), extents) if is_symbolic(*extents) else min(extents)


def most(*extents: int) -> int:
    return reduce(lambda x, y: _extreme("max", x, y), extents) if is_symbolic(*extents) else max(extents)


_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floordiv": lambda x, y: 0 if type(y) is int and not y else x // y,
    "min": least,
    "max": most,
}


def substitute(extent: Any, value_of: Callable[[Any], Any], known: dict[Factor, Any] | None = None) -> Any:
    """With a value for each name: anything that adds, multiplies and divides."""
    known = {} if known is None else known

    def factor(x: Factor) -> Any:
        if not isinstance(x, Derived):
            return value_of(x)
        if x not in known:
            known[x] = _FUNCTIONS[x.function](*(substitute(side, value_of, known) for side in x.operands))
        return known[x]

    return sum(math.prod(map(factor, factors), start=count) for factors, count in _terms(extent).items())


def typical(extent: Any) -> int:
    """A free extent's value for the sizes at hand. Only choices that are right for any may use it."""
    if type(extent) is not Extent:
        return int(extent)
    values = assumed.values if (assumed := ASSUMED.get()) else {}
    return int(substitute(extent, lambda name: values.get(name, name.typical)))


def is_symbolic(*extents: object) -> bool:
    """Whether any of them is an Extent."""
    return Extent in map(type, extents)


def is_run_time(extent: object) -> bool:
    return type(extent) is Extent and extent.is_run_time


def is_same(left: Any, right: Any) -> bool:
    """Whether they are equal for all values. Unlike `==`, it neither assumes nor raises."""
    if type(left) is Extent or type(right) is Extent:
        return _terms(left) == _terms(right)
    return bool(left == right)


def is_same_shape(left: Iterable[int], right: Iterable[int]) -> bool:
    return list(map(_terms, left)) == list(map(_terms, right))


def surely(comparison: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    """False also where only the data could tell."""
    try:
        return bool(comparison(left, right))
    except DataDependentError:
        return False


def lowest(extent: Any) -> int:
    """It is never below this, whatever the free names are."""
    return _ends(extent)[0]


def _ends(extent: Any, of_factor: Callable[[Factor], Bounds] = operator.attrgetter("ends")) -> Bounds:
    low = high = 0
    for factors, coefficient in _terms(extent).items():
        ends = [coefficient]
        for factor in factors:
            products = [end and other and end * other for end in ends for other in of_factor(factor)]
            ends = [min(products), max(products)]
        low, high = low + ends[0], high + ends[-1]
    return low, high


def _derived_ends(function: str, left: Bounds, right: Bounds) -> Bounds:
    if function != "floordiv":
        return cast(Bounds, tuple(map(_FUNCTIONS[function], left, right)))
    if right[0] == right[1]:
        return cast(Bounds, tuple(end if math.isinf(end) else end // right[0] for end in left))
    return (0, left[1]) if min(left[0], right[0]) >= 0 else (-UNBOUNDED, UNBOUNDED)


def bounds(extent: Any) -> Bounds:
    """The least and the most that it can be at run time. The numbers of its free names are needed."""
    low, high = _ends(extent, _factor_bounds)
    # min(n, 100) - n is never above zero, though the bounds of its two terms do not show that.
    for factors, coefficient in _terms(extent).items():
        if len(factors) == 1 and isinstance(name := factors[0], RunTime):
            for ceiling in name.ceilings:
                if names_in(ceiling) & extent.names:
                    floor, top = bounds(extent + coefficient * (ceiling - named(name)))
                    low, high = (max(low, floor), high) if coefficient < 0 else (low, min(high, top))
    return low, high


def _factor_bounds(factor: Factor) -> Bounds:
    if isinstance(factor, Derived):
        return _derived_ends(factor.function, *map(bounds, factor.operands))
    return factor.ends if isinstance(factor, RunTime) else (int(named(factor)),) * 2


@dataclass(frozen=True)
class Range:
    """A `range` that has an Extent in it."""

    start: int
    count: int
    step: int

    @property
    def stop(self) -> int:
        return self.start + self.count * self.step


def stepping(start: int, count: int, step: int = 1) -> range:
    """A Range passes for a `range`, but its length comes from `length`."""
    if is_symbolic(start, count):
        return cast(range, Range(start, count, step))
    return range(start, start + count * step, step)


def whole(extent: int) -> range:
    return stepping(0, extent)


def length(positions: Any) -> int:
    return positions.count if type(positions) is Range else len(positions)
