"""Extents that are not plain numbers: sums, products and floor divisions of names and integers.

An Extent stands in a shape where an int would, and arithmetic on it gives another. A name is either *free*,
like the batch, or *run-time*, like the number of boxes that a detector keeps. They differ in what happens
when Python code needs the number itself: a free name has a typical value to give, and a run-time one only
has bounds.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias, cast

from kernlet.support.errors import DataDependentError


@dataclass(unsafe_hash=True)
class Free:
    name: str
    typical: int
    # Whether a trace has used the typical value, and so holds for no other.
    is_pinned: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class RunTime:
    name: str
    low: int = field(compare=False)
    high: int = field(compare=False)
    source: Any = field(compare=False)  # the int32 scalar Node that has its value
    ceilings: tuple[int, ...] = field(default=(), compare=False)  # other extents that it never exceeds


@dataclass(frozen=True)
class Quotient:
    dividend: "Extent"
    divisor: int

    @cached_property
    def name(self) -> str:
        text = str(self.dividend)
        return f"{text if text.isidentifier() else f'({text})'} // {self.divisor}"

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is Quotient
            and self.divisor == other.divisor
            and is_same(self.dividend, other.dividend)
        )


Name: TypeAlias = Free | RunTime
Factor: TypeAlias = Name | Quotient
Terms: TypeAlias = Mapping[tuple[Factor, ...], int]  # each product of factors, with its coefficient
Bounds: TypeAlias = tuple[int, int]


def named(name: Factor) -> int:
    """An Extent. It passes for an int, as shapes are typed."""
    return cast(int, Extent({(name,): 1}))


def _terms(extent: Any) -> Terms:
    return extent.terms if type(extent) is Extent else {(): operator.index(extent)}


def _sum(terms: Iterable[tuple[tuple[Factor, ...], int]]) -> Any:
    """A plain int where no name is left."""
    totals: Counter[tuple[Factor, ...]] = Counter()
    for factors, coefficient in terms:
        totals[factors] += coefficient
    kept = {factors: total for factors, total in totals.items() if total}
    return Extent(kept) if any(kept) else totals[()]


def _arithmetic(plain: Callable[[Any, Any], Any], symbolic: Callable[[Any, Any], Any] | None = None) -> Any:
    """An operator and its reflection. With a float, or with no symbolic form, it needs the number."""

    def either(left: Any, right: Any) -> Any:
        other = right if type(left) is Extent else left
        if type(other) is not Extent and not isinstance(other, Real):
            return NotImplemented
        if symbolic and (type(other) is Extent or isinstance(other, Integral)):
            return symbolic(left, right)
        return plain(*(int(x) if type(x) is Extent else x for x in (left, right)))

    return either, lambda right, left: either(left, right)


def _add(left: Any, right: Any) -> Any:
    return _sum((*_terms(left).items(), *_terms(right).items()))


def _multiply(left: Any, right: Any) -> Any:
    return _sum(
        (tuple(sorted(first + second, key=operator.attrgetter("name"))), a * b)
        for first, a in _terms(left).items()
        for second, b in _terms(right).items()
    )


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    if type(divisor) is Extent:
        quotient = _exact_quotient(dividend, divisor)
        return int(dividend) // int(divisor) if quotient is None else quotient
    if divisor < 0:
        return -dividend // -divisor
    whole, rest = (
        _sum((factors, part(coefficient, int(divisor))) for factors, coefficient in dividend.terms.items())
        for part in (operator.floordiv, operator.mod)
    )
    if type(rest) is not Extent:
        return whole
    # (a // m + b) // n is (a + b m) // (m n), so a stack of strides stays one division.
    for factors, coefficient in rest.terms.items():
        if coefficient == 1 and len(factors) == 1 and isinstance(inner := factors[0], Quotient):
            return whole + (inner.dividend + (rest - named(inner)) * inner.divisor) // (
                inner.divisor * divisor
            )
    return whole + named(Quotient(rest, int(divisor)))


def _exact_quotient(dividend: Any, divisor: "Extent") -> Any:
    """By long division. None if something is left."""

    def leading(extent: Any) -> tuple[tuple[Factor, ...], int]:
        return max(_terms(extent).items(), key=lambda term: (len(term[0]), [x.name for x in term[0]]))

    quotient, (factors, coefficient) = 0, leading(divisor)
    while not is_same(dividend, 0):
        first, amount = leading(dividend)
        if amount % coefficient or Counter(factors) - Counter(first):
            return None
        term = _sum([(tuple((Counter(first) - Counter(factors)).elements()), amount // coefficient)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _comparison(holds: Callable[[Any, Any], bool]) -> Any:
    def symbolic(left: Any, right: Any) -> bool:
        difference = left - right
        if not is_run_time(difference):
            usual = typical(difference)
            # An equality that fails at twice the size holds only here.
            if holds in (operator.eq, operator.ne) and usual == 0 and typical(difference, 2) != 0:
                int(difference)
            return holds(usual, 0)
        low, high = bounds(difference)
        if holds(low, 0) == holds(high, 0) == holds(min(max(low, 0), high), 0):
            return holds(low, 0)
        raise DataDependentError(f"how {left} compares with {right} depends on the data.")

    return _arithmetic(holds, symbolic)[0]


class Extent:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    __add__, __radd__ = _arithmetic(operator.add, _add)
    __sub__, __rsub__ = _arithmetic(operator.sub, lambda left, right: _add(left, -right))
    __mul__, __rmul__ = _arithmetic(operator.mul, _multiply)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod, lambda left, right: left - left // right * right)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return _multiply(self, -1)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __index__(self) -> int:
        if is_run_time(self):
            raise DataDependentError(f"the extent {self} is needed, but it depends on the data.")
        return int(substitute(self, _pinned))

    @cached_property
    def names(self) -> frozenset[Name]:
        return frozenset(_names(self))

    def __repr__(self) -> str:
        def term(factors: tuple[Factor, ...], coefficient: int) -> str:
            is_product = len(factors) > 1 or coefficient != 1
            names = [f"({x.name})" if is_product and type(x) is Quotient else x.name for x in factors]
            return " * ".join(names if coefficient == 1 and names else [str(coefficient), *names])

        ordered = sorted((not factors, term(factors, count)) for factors, count in self.terms.items())
        return " + ".join(text for _, text in ordered).replace("+ -1 * ", "- ").replace("+ -", "- ")


def _names(extent: Extent) -> Iterator[Name]:
    for factors in extent.terms:
        for factor in factors:
            yield from factor.dividend.names if isinstance(factor, Quotient) else [factor]


def _pinned(name: Any) -> int:
    name.is_pinned = True
    return int(name.typical)


def substitute(extent: Any, value_of: Callable[[Any], Any]) -> Any:
    """With a value for each name: anything that adds, multiplies and divides."""

    def factor(x: Factor) -> Any:
        return substitute(x.dividend, value_of) // x.divisor if isinstance(x, Quotient) else value_of(x)

    return sum(math.prod(map(factor, factors), start=count) for factors, count in _terms(extent).items())


def typical(extent: Any, scale: int = 1) -> int:
    """Of a free extent, without pinning it."""
    return int(substitute(extent, lambda name: name.typical * scale))


def is_symbolic(*extents: object) -> bool:
    """Whether any of them is an Extent."""
    return Extent in map(type, extents)


def is_run_time(extent: object) -> bool:
    return type(extent) is Extent and any(type(name) is RunTime for name in extent.names)


def is_same(left: Any, right: Any) -> bool:
    """Whether they are equal for all values. Unlike `==`, it neither pins nor raises."""
    if type(left) is Extent or type(right) is Extent:
        return _terms(left) == _terms(right)
    return bool(left == right)


def surely(comparison: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    """False also where only the data could tell."""
    try:
        return bool(comparison(left, right))
    except DataDependentError:
        return False


def bounds(extent: Any) -> Bounds:
    """The least and the most that it can be. Free names in it are pinned."""
    low = high = 0
    for factors, coefficient in _terms(extent).items():
        ends = [coefficient]
        for factor in factors:
            products = [end * other for end in ends for other in _factor_bounds(factor)]
            ends = [min(products), max(products)]
        low, high = low + ends[0], high + ends[-1]
    # min(n, 100) - n is never above zero, though the bounds of its two terms do not show that.
    for factors, coefficient in _terms(extent).items():
        if len(factors) == 1 and isinstance(name := factors[0], RunTime):
            for ceiling in name.ceilings:
                if isinstance(ceiling, Extent) and ceiling.names & extent.names:
                    least, most = bounds(extent + coefficient * (ceiling - named(name)))
                    low, high = (max(low, least), high) if coefficient < 0 else (low, min(high, most))
    return low, high


def _factor_bounds(factor: Factor) -> Bounds:
    if isinstance(factor, Quotient):
        low, high = bounds(factor.dividend)
        return low // factor.divisor, high // factor.divisor
    return (factor.low, factor.high) if isinstance(factor, RunTime) else (_pinned(factor),) * 2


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


def length(positions: Any) -> int:
    return positions.count if type(positions) is Range else len(positions)
