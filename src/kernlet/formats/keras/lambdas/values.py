"""Python's operators on plain values. Each one's cost is counted before it is computed."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.lambdas.limits import DEEPEST, INTEGER_BITS, too_much
from kernlet.formats.keras.lambdas.machine import Machine
from kernlet.formats.keras.ops.sorting import TopK
from kernlet.graph.extents import Extent
from kernlet.support.errors import UnsupportedError

ARRAYS = (Tensor, np.ndarray, np.generic)
SEQUENCES = (str, tuple, list, TopK)
MOST_FACTORS = 16  # in an extent that stays a formula

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    function.__name__: function
    for function in (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
        *(operator.pow, operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor),
        *(operator.neg, operator.pos, operator.invert, operator.abs),
    )
}


@dataclass(eq=False, repr=False)
class Batch:
    """The first extent of a shape. It is a number here, but was None where Keras traced a graph."""

    extent: int


def number(value: Any) -> Any:
    return value.extent if type(value) is Batch else value


def kind_of(value: Any) -> str:
    return "tensor" if isinstance(value, Tensor) else type(value).__name__


def plain(machine: Machine, value: Any, leaf: Callable[[Any], Any] = number, depth: int = 0) -> Any:
    """A copy, which is safe to hand on: a list that holds another twice, level on level, is refused here."""
    if depth > DEEPEST:
        raise too_much(f"containers more than {DEEPEST} deep")
    kind = type(value)
    if kind is range:
        machine.spend(len(value))
    machine.spend(1 + len(value) // 8 if kind in (str, bytes) else 1)
    if kind in (tuple, list, frozenset):
        return kind([plain(machine, item, leaf, depth + 1) for item in value])
    if kind is TopK:
        return TopK(*map(leaf, value))
    if kind is dict:
        return {key: plain(machine, item, leaf, depth + 1) for key, item in value.items()}
    if kind is slice:
        return slice(*plain(machine, (value.start, value.stop, value.step), leaf, depth))
    return leaf(value)


def data(machine: Machine, value: Any) -> Any:
    """For what Python compares, hashes or prints, which must not meet a tensor or a function."""

    def checked(leaf: Any) -> Any:
        leaf = leaf.item() if isinstance(leaf, np.generic) else number(leaf)
        if leaf is None or leaf is ... or isinstance(leaf, int | float | str | bytes | range):
            return leaf
        raise UnsupportedError(f"compares, hashes or prints a {kind_of(leaf)}")

    return plain(machine, value, checked)


def text_of(machine: Machine, value: Any, convert: Callable[[Any], str] = str) -> str:
    text = convert(data(machine, value))
    machine.spend(len(text))
    return text


def fill(machine: Machine, template: str, pattern: str, values: tuple[Any, ...]) -> str:
    """Only the plainest fields: Python's own can read attributes, and pad to any width."""
    machine.spend(len(template))
    parts = re.split(f"({pattern})", template)
    if re.search("[%{}]", "".join(parts[::2])):
        raise UnsupportedError(f"formats text with {template!r:.60}")
    for index, value in zip(range(1, len(parts), 2), values, strict=True):
        is_integer = parts[index] in ("%d", "%i")
        parts[index] = text_of(machine, int(data(machine, value)) if is_integer else value)
    return "".join(parts)


def compare(machine: Machine, name: str, left: Any, right: Any) -> bool:
    left, right = data(machine, left), data(machine, right)
    if name in ("in", "not_in"):
        return (left in right) == (name == "in")
    if {type(left), type(right)} == {list, tuple} and list(left) == list(right):
        raise UnsupportedError("compares a list with a tuple, which are equal only if that was a TensorShape")
    return bool(COMPARISONS[name](left, right))


def compute(machine: Machine, name: str, *operands: Any) -> Any:
    left, right = operands[0], operands[-1]
    if name == "mod" and type(left) is str:
        return fill(machine, left, "%[sdi]", right if type(right) is tuple else (right,))
    if name == "add" and isinstance(left, SEQUENCES) and isinstance(right, SEQUENCES):
        machine.spend(len(left) + len(right))
        # A TensorShape, which is a tuple here, can be joined with a list.
        is_mixed = {type(left), type(right)} == {list, tuple}
        return (*left, *right) if is_mixed else operator.add(left, right)
    if name == "mul" and (isinstance(left, SEQUENCES) or isinstance(right, SEQUENCES)):
        sequence, count = (left, right) if isinstance(left, SEQUENCES) else (right, left)
        machine.spend(len(sequence) * operator.index(count))
        return sequence * operator.index(count)
    if name == "div":  # Python 2's
        name = "floordiv" if isinstance(left, int) and isinstance(right, int) else "truediv"
    if name not in ARITHMETIC or not all(isinstance(x, int | float | complex) for x in operands):
        raise TypeError(f"{name} cannot take {' and '.join(map(kind_of, operands))}")
    grows_fast = name in ("pow", "lshift") and isinstance(left, int) and isinstance(right, int)
    if grows_fast and right > INTEGER_BITS and (abs(left) > 1 or name == "lshift"):
        raise too_much(f"an integer of more than {INTEGER_BITS} bits")
    return bounded(ARITHMETIC[name](*operands))


def bounded(value: Any) -> Any:
    if type(value) is Extent:
        coefficients = map(int.bit_length, value.terms.values())
        if sum(map(len, value.terms)) > MOST_FACTORS or len(value.text) > 200 or max(coefficients) > 64:
            value = int(value)
    if type(value) is int and value.bit_length() > INTEGER_BITS:
        raise too_much(f"an integer of more than {INTEGER_BITS} bits")
    return value
