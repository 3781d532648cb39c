"""NumPy and `math`, which compute on constants alone, and only on small ones."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, known
from kernlet.formats.keras.namespace.members import CONSTANTS, Module, function
from kernlet.formats.keras.structure import DTYPES, flatten
from kernlet.support.errors import UnsupportedError

MOST_ELEMENTS = 2**22
NUMBER_TYPES = {f"numpy.{name}": name for name in DTYPES if name != "bool"}

CONSTANTS |= {
    f"{module}.{name}": getattr(math, name)
    for module in ("math", "numpy")
    for name in ("pi", "e", "inf", "nan")
}
CONSTANTS["numpy.newaxis"] = None
# What `np.finfo` gives is a module, so that these are all that it has.
CONSTANTS |= {
    f"numpy.limits.{dtype}.{name}": getattr(np.finfo(dtype), name)
    for dtype in ("float16", "float32", "float64")
    for name in ("eps", "max", "min", "tiny")
}
function("numpy.finfo")(lambda dtype: Module(f"numpy.limits.{_dtype(dtype)}"))


def _check_size(count: float) -> None:
    if not count <= MOST_ELEMENTS:
        raise UnsupportedError(f"it makes a NumPy array of more than {MOST_ELEMENTS:,} elements.")


def _sizes(value: Any) -> Iterator[int]:
    if isinstance(value, list | tuple):
        yield 1
        for item in value:
            yield from _sizes(item)
    else:
        yield len(value) if isinstance(value, range) else getattr(value, "size", 1)


def _numbers(value: Any) -> Any:
    """Python's own stay so, as they leave the dtype to the other operand."""
    if isinstance(value, bool | int | float):
        return int(value) if type(value) not in (bool, float, np.float64) else value
    total = 0
    for size in _sizes(value):  # a list may hold one list many times over
        _check_size(total := total + size)
    if any(isinstance(item, Tensor) for item in flatten(value)) and not isinstance(value, Tensor):
        raise UnsupportedError("NumPy cannot compute on a list of tensors.")
    array = known(value) if isinstance(value, Tensor) else np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise UnsupportedError(f"{value!r:.60} is not made of numbers.")
    return array[()]


def _dtype(name: Any) -> str | None:
    name = {"f": "float32", "d": "float64", "float": "float64", "int": "int64"}.get(name, name)
    if name is not None and name not in DTYPES:
        raise UnsupportedError(f"the dtype {name!r:.60} is not implemented.")
    return name  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def elementwise(compute: Callable[..., Any], /, *operands: Any) -> Any:
    values = list(map(_numbers, operands))
    _check_size(math.prod(np.broadcast_shapes(*map(np.shape, values))))
    return compute(*values)


def _ufunc(ufunc: np.ufunc, /, *operands: Any) -> Any:
    if len(operands) != ufunc.nin:  # another would be written to
        raise TypeError(f"it takes {ufunc.nin} arguments")
    return elementwise(ufunc, *operands)


for _name in (
    *("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "abs", "square", "floor", "ceil"),
    *("power", "maximum", "minimum", "add", "subtract", "multiply", "divide", "radians", "deg2rad"),
):
    function(f"numpy.{_name}")(partial(_ufunc, getattr(np, _name)))
for _name in (
    "sqrt",
    "exp",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "tanh",
    "floor",
    "ceil",
    "pow",
    "radians",
):
    function(f"math.{_name}")(getattr(math, _name))


@np.errstate(all="ignore")
def _reduce(reduce: Callable[..., Any], /, a: Any, axis: int | None = None) -> Any:
    return reduce(_numbers(a), axis)


for _name in "prod", "sum", "mean", "max", "min", "std", "cumsum":
    function(f"numpy.{_name}")(partial(_reduce, getattr(np, _name)))


@function("numpy.array", "numpy.asarray")
@np.errstate(all="ignore")
def array(value: Any, dtype: Any = None) -> Any:
    return np.array(_numbers(value), _dtype(dtype))


for _name, _kind in NUMBER_TYPES.items():
    function(_name)(partial(lambda kind, value: array(value, kind)[()], _kind))


def _filled(value: int, /, shape: Any, dtype: Any = "float64") -> Any:
    extents = list(map(operator.index, shape if isinstance(shape, list | tuple) else [shape]))
    _check_size(math.prod(map(abs, extents)))
    return np.full(extents, value, _dtype(dtype))


function("numpy.zeros")(partial(_filled, 0))
function("numpy.ones")(partial(_filled, 1))
function("numpy.reshape")(lambda a, shape: np.reshape(_numbers(a), shape))
function("numpy.expand_dims")(lambda a, axis: np.expand_dims(_numbers(a), axis))
function("numpy.round")(lambda a: elementwise(np.round, a))
function("numpy.transpose")(lambda a, axes=None: np.transpose(_numbers(a), axes))


def _joined(join: Callable[..., Any], /, arrays: Any, axis: int = 0) -> Any:
    _check_size(sum(_sizes(arrays)))
    return join(list(map(_numbers, arrays)), axis)


function("numpy.concatenate")(partial(_joined, np.concatenate))
function("numpy.stack")(partial(_joined, np.stack))


def _triangle(keep: Callable[..., Any], /, m: Any, k: int = 0) -> Any:
    """A vector stands for the rows of a square."""
    values = _numbers(m)
    _check_size(math.prod(max(extent, 1) for extent in np.shape(values)) ** (1 + (np.ndim(values) == 1)))
    return keep(values, operator.index(k))


function("numpy.tril")(partial(_triangle, np.tril))
function("numpy.triu")(partial(_triangle, np.triu))


@function("numpy.eye")
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = "float64") -> Any:
    rows, columns = operator.index(N), operator.index(N if M is None else M)
    _check_size(max(rows, 1) * max(columns, 1))
    return np.eye(rows, columns, k, _dtype(dtype))


@function("numpy.arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop, step = map(_numbers, (0, start, step) if stop is None else (start, stop, step))
    _check_size((float(stop) - float(start)) / float(step))
    return np.arange(start, stop, step, dtype=_dtype(dtype))


@function("numpy.linspace")
def linspace(start: float, stop: float, num: int = 50, endpoint: bool = True) -> Any:
    _check_size(num)
    return np.linspace(float(start), float(stop), int(num), endpoint)


def subscript(values: Any, key: Any) -> Any:
    """By numbers and slices alone, which can make nothing larger."""
    for item in key if isinstance(key, tuple) else [key]:
        if not (item is None or item is ... or isinstance(item, int | np.integer | slice)):
            raise UnsupportedError(f"a NumPy array cannot be indexed by {item!r:.60}.")
    return values[key]


METHODS: dict[str, Callable[..., Any]] = {
    "astype": array,
    "reshape": lambda values, *shape: np.reshape(values, flatten(shape)),
    "tolist": lambda values: values.tolist(),
}
