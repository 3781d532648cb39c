"""Gives a Program's steps their meaning: tensors go to the namespace, and plain values are computed here."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.lambdas.builtins import TYPES, Builtin, method_of
from kernlet.formats.keras.lambdas.limits import ARRAY_ELEMENTS_PER_STEP, CALLS, STEPS, too_much
from kernlet.formats.keras.lambdas.machine import Closure, Machine
from kernlet.formats.keras.lambdas.names import find_function, find_global, find_member, find_module
from kernlet.formats.keras.lambdas.program import Program
from kernlet.formats.keras.lambdas.supplied import Lookup, nothing
from kernlet.formats.keras.lambdas.values import (
    ARRAYS,
    COMPARISONS,
    SEQUENCES,
    Batch,
    bounded,
    compare,
    compute,
    data,
    kind_of,
    number,
    plain,
)
from kernlet.formats.keras.namespace import Function, Module, Namespace
from kernlet.formats.masked import mask_of
from kernlet.graph.extents import is_same
from kernlet.support.errors import DataDependentError, UnsupportedError

STATIC_SHAPES = ("shape", "_keras_shape", "get_shape", "keras.backend.int_shape")


class Evaluator(Machine):
    """For one call of a Lambda. `batch` is the first extent of its first input."""

    def __init__(
        self,
        space: Namespace,
        program: Program | None,
        batch: int | None,
        is_none: bool,
        lookup: Lookup = nothing,
    ) -> None:
        super().__init__(STEPS)
        self._space, self._batch, self._batch_is_none = space, batch, is_none
        self._is_python_2 = bool(program and program.is_python_2)
        self._orders_dicts = not program or program.orders_dicts
        self._lookup = lookup
        self._calls = 0
        self.has_tested_batch = False  # for being None

    def global_named(self, name: str) -> Any:
        return find_global(self._space, name, self._is_python_2, self._lookup)

    def given_function(self, name: str) -> Any:
        return find_function(self._lookup, name, "is given")

    def module(self, name: str) -> Any:
        return find_module(self._space, name)

    def key(self, value: Any) -> Any:
        if isinstance(value := data(self, value), tuple | frozenset):
            raise UnsupportedError(f"uses a {kind_of(value)} as a key")
        return value

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Module):
            self.spend(10)
            return find_member(self._space, value, name)
        if type(value) is Batch and name == "value":
            return value
        self.spend(len(value) if type(value) is tuple else 0)
        if method := method_of(value, name):
            return method
        return self._marked(name, self._space.attribute(number(value), name))

    def subscript(self, value: Any, key: Any) -> Any:
        if isinstance(value, ARRAYS):
            return self._through(self._space.subscript, [value, key], {})
        if type(value) is dict:
            return value[self.key(key)]
        if type(value) not in (*SEQUENCES, range):
            raise TypeError(f"a {kind_of(value)} has no items")
        found = value[plain(self, key)]
        self.spend(len(found) if type(key) is slice else 0)
        return found

    def operate(self, name: str, *operands: Any) -> Any:
        left, right = operands[0], operands[-1]
        if name in ("truth", "not_"):
            return self.truth(left) == (name == "truth")
        if name in ("is_", "is_not") or (name in ("eq", "ne") and (left is None or right is None)):
            return self._is(left, right) == (name in ("is_", "eq"))
        if name in ("in", "not_in"):
            return self._compare(name, left, self.items(list(right)) if type(right) is dict else right)
        operands = tuple(map(number, operands))
        is_repetition = name == "mul" and {list, tuple} & {type(left), type(right)}
        if is_repetition and any(isinstance(x, np.integer) for x in operands):
            return compute(self, name, *operands)
        if any(isinstance(x, ARRAYS) for x in operands):
            if name == "div":  # Python 2's, which NumPy and TensorFlow followed
                name = "floordiv" if all(map(_is_integral, plain(self, operands))) else "truediv"
            return self._through(partial(self._space.operate, name), operands, {})
        return self._compare(name, left, right) if name in COMPARISONS else compute(self, name, *operands)

    def update(self, name: str, target: Any, operand: Any) -> Any:
        if isinstance(target, np.ndarray):
            raise UnsupportedError("changes a NumPy array in place")
        return super().update(name, target, operand)

    def call(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            return function(*arguments, **keywords)
        if isinstance(function, Builtin):
            if function.name == "isinstance" and type(arguments[0]) is Batch and self._is(arguments[0], None):
                return False
            return function.compute(self, *arguments, **keywords)
        if isinstance(function, Function):
            return self._marked(function.name, self._through(function, arguments, keywords))
        if type(function) is str:  # all that Keras saves of a function in a closure
            return self._through(find_function(self._lookup, function), arguments, keywords)
        raise TypeError(f"a {kind_of(function)} cannot be called")

    def truth(self, value: Any) -> bool:
        if type(value) is Batch:
            return not self._is(value, None) and bool(value.extent)
        try:
            return bool(value)
        except DataDependentError:
            raise DataDependentError("takes a branch that depends on the values of a tensor") from None

    def iterate(self, value: Any) -> Iterator[Any]:
        if isinstance(value, ARRAYS):
            return (self.subscript(value, index) for index in range(value.shape[0]))
        if type(value) is dict:
            if len(value) > 1 and not self._orders_dicts:
                raise UnsupportedError("depends on the order of a dict, which had none before Python 3.6")
            return iter(self.items(list(value)))
        if type(value) in (*SEQUENCES, range) or isinstance(value, Iterator):
            items: Iterator[Any] = iter(value)
            return items
        raise TypeError(f"a {kind_of(value)} cannot be iterated over")

    def _compare(self, name: str, *operands: Any) -> bool:
        """`None in shape` tests the batch too."""
        kinds: set[type] = set()
        plain(self, operands, lambda leaf: kinds.add(type(leaf)))
        if {Batch, type(None)} <= kinds:
            self.has_tested_batch = True
            if self._batch_is_none:
                operands = plain(self, operands, lambda leaf: None if type(leaf) is Batch else leaf)
        return compare(self, name, *operands)

    def _is(self, left: Any, right: Any) -> bool:
        if {type(left), type(right)} == {Batch, type(None)}:
            self.has_tested_batch = True
            return self._batch_is_none
        if not any(x is None or x is ... or type(x) in (bool, Builtin, list, dict) for x in (left, right)):
            raise UnsupportedError(f"asks whether a {kind_of(left)} `is` another, which Python leaves open")
        return left is right

    def _marked(self, name: str, value: Any) -> Any:
        """Any first extent that equals the batch may be it."""
        if name in STATIC_SHAPES and type(value) is tuple and value and self._batch is not None:
            return (Batch(value[0]), *value[1:]) if is_same(value[0], self._batch) else value
        return value

    def _through(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        self._calls += 1
        if self._calls > CALLS:
            raise too_much(f"more than {CALLS:,} operations on tensors")
        arguments, keywords = plain(self, (arguments, keywords), self._counted)
        return plain(self, function(*arguments, **keywords), self._received)

    def _counted(self, value: Any) -> Any:
        self.spend(value.size // ARRAY_ELEMENTS_PER_STEP if isinstance(value, np.ndarray) else 0)
        if isinstance(value, Closure):  # what it returns is checked like an argument
            return lambda *arguments: plain(self, value(*arguments), self._counted)
        if isinstance(value, Builtin) and value.name in ("bool", "float", "int"):  # as a dtype
            return TYPES[value.name]
        return number(value)

    def _received(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value if mask_of(value) is not None else Tensor(value.node)
        return bounded(self._counted(value))


def _is_integral(value: Any) -> bool:
    return (value if isinstance(value, ARRAYS) else np.asarray(value)).dtype.kind in "iub"
