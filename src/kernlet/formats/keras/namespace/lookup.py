"""Finds what a name, an attribute or an operator meant to the Keras that saved a model."""

import inspect
import operator
import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.namespace import attributes, constants
from kernlet.formats.keras.namespace.members import CONSTANTS, FUNCTIONS, VERSION_1, Function, Module
from kernlet.formats.keras.namespace.operations import Operation, operations, tf
from kernlet.formats.keras.ops.arguments import as_tensor
from kernlet.formats.keras.ops.indexing import get_item
from kernlet.formats.keras.ops.sorting import TopK
from kernlet.formats.keras.structure import DTYPES, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import Masked
from kernlet.support.errors import KernletError, UnsupportedError

# Other ways to the same module, applied in turn.
ALIASES = (
    (r"^tensorflow\.compat\.v2\b", "tensorflow"),
    (r"^(tensorflow(\.python|\.compat\.v1)?\.keras|tf_keras)\b", "keras"),
    (r"^keras\.backend\.(tensorflow|theano)_backend\b", "keras.backend"),
    (r"^keras\.backend\.tf\b", "tensorflow"),
    (r"^tensorflow\.compat\.v1\.compat\b", "tensorflow.compat"),
)
# By the names of Python's `operator`, TensorFlow's function for numbers, and that for bools if it is another.
OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "truediv",
    "pow": "pow",
    "floordiv": "math.floordiv",
    "mod": "math.floormod",
    "matmul": "matmul",
    "neg": "negative",
    "pos": "identity",
    "abs": "abs",
    "invert": "bitwise.invert",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "and_": "bitwise.bitwise_and",
    "or_": "bitwise.bitwise_or",
    "xor": "bitwise.bitwise_xor",
}
FOR_BOOLS = {"and_": "logical_and", "or_": "logical_or", "xor": "math.logical_xor", "invert": "logical_not"}
# As dtypes: in NumPy, and in the others.
PYTHON_TYPES = {bool: ("bool", "bool"), int: ("int64", "int64"), float: ("float64", "float32")}

for _module in "backend", "control", "draws", "images", "layers", "losses", "tensorflow", "windows":
    import_module(f"{__package__}.{_module}")  # which registers its functions


@cache
def _modules() -> set[str]:
    names = (*FUNCTIONS, *CONSTANTS, *operations())
    return {name[:end] for name in names for end, mark in enumerate(name) if mark == "."}


def members_of(module: str) -> list[str]:
    names = (name.rpartition(".") for name in (*FUNCTIONS, *CONSTANTS, *operations()))
    return [member for owner, _, member in names if owner == module]


def canonical(name: str) -> str:
    for pattern, other in ALIASES:
        name = re.sub(pattern, other, name)
    return name


class Namespace:
    def __init__(self, version: KerasVersion) -> None:
        self._version = version

    def module(self, name: str) -> Module | None:
        return Module(name) if (name := canonical(name)) in _modules() else None

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Module):
            return self._member(f"{value.name}.{name}")
        if isinstance(value, Tensor | np.ndarray | np.generic):
            if name in attributes.OF_TENSORS:
                return attributes.OF_TENSORS[name](value)
            if not isinstance(value, Tensor):
                if name in constants.METHODS:
                    return self._function(f"numpy.ndarray.{name}", partial(constants.METHODS[name], value))
            # Those of Keras 3's backends differ from each other.
            elif name in attributes.THEANO_METHODS and not self._version.saves_keras_ops:
                method = self._function(f"Tensor.{name}", attributes.THEANO_METHODS[name])
                return Function(method.name, partial(method, value))
        elif isinstance(value, TopK) and name in TopK._fields:
            return getattr(value, name)
        elif isinstance(value, tuple) and name in attributes.OF_SHAPES:
            return attributes.OF_SHAPES[name](value)
        elif isinstance(value, str) and value in DTYPES and name in attributes.OF_DTYPES:
            return attributes.OF_DTYPES[name](value)
        elif isinstance(value, int) and name == "value":
            return value  # of an extent in TensorFlow 1
        kind = "tensor" if isinstance(value, Tensor) else type(value).__name__
        raise UnsupportedError(f"the attribute {name!r:.80} of a {kind} is not implemented.")

    def subscript(self, x: Any, key: Any) -> Any:
        if isinstance(x, Tensor):
            return self._function("indexing", get_item)(x, list(key) if isinstance(key, tuple) else [key])
        return self._function("indexing", constants.subscript)(x, key)

    def operate(self, name: str, *operands: Any) -> Any:
        if name not in OPERATORS:
            raise UnsupportedError(f"the operator {name!r} is not implemented for tensors and arrays.")
        tensors = [x for x in operands if isinstance(x, Tensor)]
        if not tensors and name != "matmul":
            return self._function(name, constants.elementwise)(getattr(operator, name), *operands)
        if name in ("eq", "ne") and self._version.may_be_tensorflow_1:
            raise UnsupportedError("== and != compared tensors by identity before TensorFlow 2.")
        is_bool = name in FOR_BOOLS and tensors[0].dtype == bool
        return self._function(name, tf)((FOR_BOOLS if is_bool else OPERATORS)[name], *operands)

    def _member(self, name: str) -> Any:
        name = canonical(name)
        if name in _modules():
            return Module(name)
        names = [name]
        if name.startswith("tensorflow.") and not name.startswith(VERSION_1):
            # With `import tensorflow.compat.v1 as tf`, a later file may use the older names too.
            names.append(name.replace("tensorflow", VERSION_1, 1))
            if self._version.is_tensorflow_1:
                names.reverse()
        if known := [x for x in names if x in CONSTANTS]:
            return CONSTANTS[known[0]]
        found: list[Any] = [x for x in (FUNCTIONS.get(x) or operations().get(x) for x in names) if x]
        found = found[:1] if found and found[0] is found[-1] else found
        if not found:
            raise UnsupportedError(f"{name!r:.120} is not implemented.")
        return self._function(name, partial(self._either, name, found) if len(found) > 1 else found[0])

    def _either(self, name: str, functions: list[Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Of TensorFlow 1 and 2, the likelier one's function, or else the one that takes these arguments."""
        fitting = [x for x in functions if _takes(x, arguments, keywords)] or functions
        is_open = self._version.may_be_tensorflow_1 and not self._version.is_tensorflow_1 and len(fitting) > 1
        if is_open and _has_changed(name, arguments, keywords):
            raise UnsupportedError(
                f"it changed in TensorFlow 2, and Keras {self._version.release} ran on both 1 and 2."
            )
        return fitting[0](*arguments, **keywords)

    def _function(self, name: str, compute: Callable[..., Any]) -> Function:
        takes_version = isinstance(compute, Operation) or (
            name in FUNCTIONS and _takes_version(FUNCTIONS[name])
        )

        def call(*arguments: Any, **keywords: Any) -> Any:
            given = {key: _plain(name, value) for key, value in keywords.items()}
            given |= {"version": self._version} if takes_version else {}
            try:
                result = compute(*(_plain(name, x) for x in arguments), **given)
            except UnsupportedError as problem:
                raise UnsupportedError(f"{name}: {problem}") from problem
            except KernletError:
                raise
            except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as problem:
                raise UnsupportedError(f"{name} cannot take these arguments: {problem!s:.200}") from problem
            # An op that happens to change nothing still drops the mask. One that keeps it says `unchanged`.
            operands = {id(x) for x in flatten([arguments, list(keywords.values())]) if isinstance(x, Masked)}
            return map_leaves(lambda x: Tensor(x.node) if id(x) in operands else x, result)

        return Function(name, call)


def _plain(function: str, value: Any) -> Any:
    """Python's and NumPy's types are functions, and also dtypes."""
    if isinstance(value, type) and value in PYTHON_TYPES:
        return PYTHON_TYPES[value][not function.startswith("numpy.")]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return constants.NUMBER_TYPES.get(value.name, value) if isinstance(value, Function) else value


def _takes_version(function: Callable[..., Any]) -> bool:
    return not inspect.isbuiltin(function) and "version" in inspect.signature(function).parameters


def _takes(function: Any, arguments: Any, keywords: Any) -> bool:
    signature = function.signature() if hasattr(function, "signature") else inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _has_changed(name: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """`where` lined a vector of conditions up with the first axis, and `resize` had no half-pixel centres.

    `dropout` took the share to keep.
    """
    arguments = [*positional, *keywords.values()]
    if name == "tensorflow.where":
        return len({as_tensor(x).ndim for x in arguments[:2]}) > 1 and as_tensor(arguments[0]).ndim == 1
    if name == "tensorflow.nn.dropout":
        return len(positional) > 1
    return name == "tensorflow.image.resize"
