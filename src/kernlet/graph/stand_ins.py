"""Objects that Python and NumPy take for an integer."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np


def on_numbers(function: Callable[..., Any]) -> Any:
    """An operator and its reflection."""

    def either(left: Any, right: Any) -> Any:
        if not all(issubclass(type(x), StandIn | Real) for x in (left, right)):
            return NotImplemented
        return function(_plain(left), _plain(right))

    return either, lambda right, left: either(left, right)


def _plain(x: Any) -> Any:
    return operator.index(x) if issubclass(type(x), StandIn) else x


class StandIn:
    """Every use of it asks for its number. It is no subclass of int, whose value C code would read unseen."""

    number: int

    def __index__(self) -> int:
        return self.number

    @property
    def is_its_number(self) -> bool:
        return True

    __add__, __radd__ = on_numbers(operator.add)
    __sub__, __rsub__ = on_numbers(operator.sub)
    __mul__, __rmul__ = on_numbers(operator.mul)
    __floordiv__, __rfloordiv__ = on_numbers(operator.floordiv)
    __mod__, __rmod__ = on_numbers(operator.mod)
    __divmod__, __rdivmod__ = on_numbers(divmod)
    __truediv__, __rtruediv__ = on_numbers(operator.truediv)
    __pow__, __rpow__ = on_numbers(operator.pow)
    __lshift__, __rlshift__ = on_numbers(operator.lshift)
    __rshift__, __rrshift__ = on_numbers(operator.rshift)
    __and__, __rand__ = on_numbers(operator.and_)
    __or__, __ror__ = on_numbers(operator.or_)
    __xor__, __rxor__ = on_numbers(operator.xor)
    __eq__, _ = on_numbers(operator.eq)
    __lt__, __gt__ = on_numbers(operator.lt)
    __le__, __ge__ = on_numbers(operator.le)

    def __pos__(self) -> Any:
        return self

    __floor__ = __ceil__ = __trunc__ = __pos__

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None else round(int(self), digits)

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(int(self), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return int if self.is_its_number else type(self)

    def _shown(self) -> int | str:
        return int(self)

    def __hash__(self) -> int:
        return hash(self._shown())

    def __repr__(self) -> str:
        return str(self._shown())

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return int, (int(self),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Only an array of objects holds it as it is."""
        if self.is_its_number and (dtype is None or np.dtype(dtype).kind != "O"):
            return np.array(int(self), dtype)
        (held := np.empty((), object)).flat[0] = self
        return held

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """Unlike an array, a Python number leaves the dtype to the other operand."""
        takes_objects = ufunc.ntypes == 1 or any(
            type(x) is np.ndarray and x.dtype == object for x in operands
        )

        def operand(x: Any) -> Any:
            return x.__array__(object) if takes_objects or not x.is_its_number else int(x)

        return getattr(ufunc, method)(
            *(operand(x) if issubclass(type(x), StandIn) else x for x in operands), **options
        )
