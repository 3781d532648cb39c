"""A Tensor's operators. Each calls the function of the same meaning, so a registered kernel serves both."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from kernlet.graph.extents import Extent
from kernlet.support.errors import InputError

Kind = TypeVar("Kind", bound="Operators")


class _Operations(dict[str, Callable[..., Any]]):
    """Filled by `dispatch.operation`, as the modules that define the functions are imported."""

    def __missing__(self, name: str) -> Callable[..., Any]:
        for module in "math", "linalg", "shapes", "subscripts":
            importlib.import_module(f"kernlet.ops.{module}")
        return dict(self)[name]


OPERATIONS = _Operations()
# By an operation's name and two tensors' shapes and dtypes: the quickest way, which may decline with None.
DIRECT: dict[tuple[Any, ...], Callable[[Any, Any], Any]] = {}


def _unary(name: str) -> Callable[[Kind], Kind]:
    return lambda self: OPERATIONS[name](self)


def _binary(
    name: str,
) -> tuple[Callable[[Kind, Any], Kind], Callable[[Kind, Any], Kind], Callable[[Kind, Any], Kind]]:
    """The plain, the reflected and the in-place method."""

    def plain(self: Any, other: Any, /) -> Any:
        if type(other) is type(self) and self._node is other._node is None:
            direct = DIRECT.get((name, self.shape, self.dtype, other.shape, other.dtype))
            if direct is not None and (result := direct(self, other)) is not None:
                return result
        return OPERATIONS[name](self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def reflected(self: Any, other: Any, /) -> Any:
        return OPERATIONS[name](other, self) if isinstance(other, _OPERANDS) else NotImplemented

    def in_place(self: Any, other: Any, /) -> Any:
        result = OPERATIONS[name](self, other)
        if result.shape != self.shape or result.dtype.kind != self.dtype.kind:
            raise InputError(
                f"{name} in place would turn {self.dtype} {self.shape} into {result.dtype} {result.shape}. "
                "Assign the result to a name instead."
            )
        self._become(OPERATIONS["astype"](result, self.dtype, copy=False))
        return self

    return plain, reflected, in_place


class _Counter:
    def __setitem__(self, key: None, counts: list[int], /) -> None:
        counts.append(sys.getrefcount(self))


_NAMELESS: list[int] = []  # the references that `__setitem__` sees to an object that nothing else holds
_Counter()[None] = _NAMELESS


class Operators:
    __slots__ = ()
    shape: tuple[int, ...]

    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")
    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("remainder")
    __pow__, __rpow__, __ipow__ = _binary("pow")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _binary("bitwise_right_shift")
    __lt__ = _binary("less")[0]
    __le__ = _binary("less_equal")[0]
    __gt__ = _binary("greater")[0]
    __ge__ = _binary("greater_equal")[0]
    __eq__ = _binary("equal")[0]  # type: ignore[assignment]
    __ne__ = _binary("not_equal")[0]  # type: ignore[assignment]

    @property
    def mT(self) -> Self:
        return cast(Self, OPERATIONS["matrix_transpose"](self))

    @property
    def T(self) -> Self:
        if len(self.shape) != 2:
            raise InputError(
                f"T is for matrices, and this has shape {self.shape}. Use `mT` or `permute_dims`."
            )
        return cast(Self, OPERATIONS["matrix_transpose"](self))

    def __getitem__(self, key: Any, /) -> Self:
        return cast(Self, OPERATIONS["ops.get_item"](self, key))

    def __setitem__(self: Any, key: Any, value: Any, /) -> None:
        # Since Python 3.14, a local name may not count as a reference.
        if sys.getrefcount(self) <= _NAMELESS[0] and id(self) not in map(
            id, sys._getframe(1).f_locals.values()
        ):
            raise InputError(
                "this assigns into a copy that nothing keeps, as `x[i][j] = y` does. Write `x[i, j] = y`."
            )
        self._become(OPERATIONS["ops.set_item"](self, key, value))


_OPERANDS = (Operators, int, float, np.ndarray, np.generic, complex, list, tuple, Extent)
