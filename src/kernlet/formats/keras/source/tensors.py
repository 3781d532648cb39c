"""Tensors as the user's code expects them: with TensorFlow's operators, and shapes that have methods."""

from collections.abc import Callable
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.namespace import Namespace
from kernlet.formats.keras.source.runs import RUN, Run, running
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.masked import Masked, mask_of, with_mask

# By their names in `operator`: those that have a reflected form, and the others.
REFLECTED = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and_", "or_", "xor"
UNREFLECTED = "neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"


class TensorShape(tuple[Any, ...]):
    def as_list(self) -> list[Any]:
        return list(self)

    def __getitem__(self, key: Any) -> Any:
        return TensorShape(item) if isinstance(item := super().__getitem__(key), tuple) else item

    rank = ndims = property(len)


def namespace() -> Namespace:
    return Namespace(run.version if (run := RUN.get()) else NEWEST)


def _operator(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """With its reflection."""

    def operate(*operands: Any) -> Any:
        if any(x is None for x in operands):
            return NotImplemented
        return for_user(namespace().operate(name, *from_user(operands)))

    return operate, lambda right, left: operate(left, right)


class KerasTensor(Masked):
    __slots__ = ()

    def get_shape(self) -> Any:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Every shape is known already."""

    @property
    def _keras_mask(self) -> Any:
        return for_user(self.mask)

    def __getitem__(self, key: Any) -> Any:
        return for_user(namespace().subscript(from_user(self), from_user(key)))

    def __hash__(self) -> int:
        return id(self)


for _name in REFLECTED:
    _plain, _reflected = _operator(_name)
    for _prefix, _method in ("", _plain), ("i", _plain), ("r", _reflected):
        setattr(KerasTensor, f"__{_prefix}{_name.rstrip('_')}__", _method)
for _name in UNREFLECTED:
    setattr(KerasTensor, f"__{_name}__", _operator(_name)[0])


def for_user(value: Any) -> Any:
    def dressed(x: Any) -> Any:
        if not isinstance(x, Tensor) or isinstance(x, KerasTensor):
            return x
        result = KerasTensor(x.node)
        result.shape, result.mask = TensorShape(x.shape), mask_of(x)
        return result

    return map_leaves(dressed, value)


def from_user(value: Any) -> Any:
    return map_leaves(lambda x: with_mask(x, x.mask) if isinstance(x, KerasTensor) else x, value)


def call_in_run(version: KerasVersion, function: Callable[..., Any], /, *arguments: Any) -> Any:
    with running(RUN.get() or Run(version)):
        return from_user(function(*for_user(arguments)))
