"""Nodes and graphs. Both are immutable, so a pass builds a new graph that shares what it left alone."""

import itertools
import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernlet.graph.extents import Range, is_run_time, is_symbolic, stepping
from kernlet.runtime.artifact import Array as Array
from kernlet.runtime.artifact import DType as DType
from kernlet.runtime.artifact import Shape as Shape
from kernlet.support.errors import UnsupportedError

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)
STRING: DType = np.dtype(object)  # its elements are bytes. No kernel has it, so its ops run on the host
# The dtype of a result that has no shape or dtype until it is computed. It can only be a graph's output.
UNKNOWN: DType = np.dtype(np.void)

MOST_ELEMENTS = 2**31 - 1  # in one tensor, so that an int32 can index it

_origin: ContextVar[str] = ContextVar("origin", default="")

next_serial = itertools.count().__next__  # nodes that are made after a call of it get higher ones


@contextmanager
def origin(name: str) -> Iterator[None]:
    """Label the nodes made inside with the layer that they come from, for profiles."""
    token = _origin.set(name)
    try:
        yield
    finally:
        _origin.reset(token)


class Primitive:
    """An operation with its settings. Calling it on nodes makes a node.

    It is no ABC, as the passes would then spend much of their time in `isinstance`.
    """

    @property
    def repeatable(self) -> bool:
        """Whether the same inputs always give the same result, which may then be computed ahead of time."""
        return True

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def bodies(self) -> tuple["Graph", ...]:
        """The graphs that it holds."""
        return ()

    def with_bodies(self, *bodies: "Graph") -> "Primitive":
        raise NotImplementedError

    def with_extents(self, change: Callable[[int], int]) -> "Primitive":
        """With each Extent in its settings changed. Its bodies stay as they are."""
        settings = [(name, getattr(self, name)) for name in getattr(self, "__dataclass_fields__", ())]
        new = {name: x for name, old in settings if (x := _changed(old, change)) is not old}
        return replace(self, **new) if new else self  # type: ignore[type-var]

    @abstractmethod
    def infer(self, *inputs: "Node") -> tuple[Shape, DType]:
        """The shape rule. Raises InputError where the inputs do not fit."""

    @abstractmethod
    def evaluate(self, *inputs: Any) -> Any:
        """The meaning, on NumPy arrays. Every backend is tested against it."""

    def __call__(self, *inputs: "Node") -> "Node":
        static = self.repeatable and all(node.static for node in inputs)
        return Node(self, inputs, *self.infer(*inputs), static, _origin.get(), next_serial())


def _changed(setting: Any, change: Callable[[int], int]) -> Any:
    if type(setting) is Range:
        return stepping(_changed(setting.start, change), _changed(setting.count, change), setting.step)
    if type(setting) is tuple:
        items = tuple(_changed(item, change) for item in setting)
        return setting if all(map(operator.is_, items, setting)) else items
    return change(setting) if is_symbolic(setting) else setting


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Node:
    op: Primitive
    inputs: tuple["Node", ...] = field(repr=False)
    shape: Shape
    dtype: DType
    static: bool  # it depends on constants alone
    origin: str
    serial: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    shape: Shape
    dtype: DType

    @property
    def repeatable(self) -> bool:
        return False

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.shape, self.dtype

    def evaluate(self, *inputs: Array) -> Array:
        raise AssertionError("a graph uses an input that it does not declare")


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    value: Array

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.value.shape, self.value.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return self.value


def constant(value: Any, dtype: DType) -> Node:
    return Constant(np.asarray(value, dtype))()


def constant_value(node: Node) -> Array | None:
    return node.op.value if isinstance(node.op, Constant) else None


def distinct(value: Array) -> Array:
    """With extent 1 along the axes on which it is broadcast."""
    return value[(*(slice(None) if stride else slice(1) for stride in value.strides), ...)]


def ancestors(outputs: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The outputs and all they need, inputs before users. Iterative, as models can be thousands deep."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop:
                stack.extend((source, False) for source in reversed(node.inputs))
    return ordered


@dataclass(frozen=True, eq=False)
class Graph:
    """What `outputs` need, back to `inputs`. Dead code is removed by never being reached."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes to compute, in order. The inputs are not among them."""
        given = set(self.inputs)
        return [node for node in ancestors(self.outputs, given) if node not in given]

    @cached_property
    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = {node: [] for node in (*self.inputs, *self.nodes)}
        for node in self.nodes:
            for source in dict.fromkeys(node.inputs):
                users[source].append(node)
        return users

    def all_nodes(self) -> Iterator[Node]:
        """With those of the graphs inside them."""
        for node in self.nodes:
            yield node
            for body in node.op.bodies:
                yield from body.all_nodes()

    def check_size(self) -> None:
        """A few bytes of a model file can describe any shape at all."""
        for node in self.nodes:
            if not is_run_time(node.size) and node.size > MOST_ELEMENTS:
                maker = f"layer {node.origin!r}" if node.origin else node.op.name
                raise UnsupportedError(
                    f"{maker} makes a tensor of shape {node.shape}, which is too large: the limit is "
                    f"{MOST_ELEMENTS:,} elements. Use a smaller input or batch."
                )
            for body in node.op.bodies:
                body.check_size()

    @cached_property
    def last_uses(self) -> list[tuple[Node, list[Node]]]:
        """Each node, with the values that nothing needs after it."""
        outputs = set(self.outputs)
        return [
            (node, [x for x in set(node.inputs) if self.users[x][-1] is node and x not in outputs])
            for node in self.nodes
        ]

    def sole_user(self, node: Node) -> Node | None:
        """The one node that reads `node`, if nothing else does and it is not an output."""
        users = self.users[node]
        return users[0] if len(users) == 1 and node not in self.outputs else None

    def apply(
        self, arguments: Sequence[Node], rule: Callable[[Node, Node], Node] = lambda new, old: new
    ) -> tuple[Node, ...]:
        """The outputs when `arguments` stand for the inputs. `rule(rebuilt, original)` may replace a node."""
        replaced = dict(zip(self.inputs, arguments, strict=True))
        token = _origin.set("")
        try:
            for node in self.nodes:
                inputs = tuple([replaced[source] for source in node.inputs])
                _origin.set(node.origin)
                replaced[node] = rule(node if inputs == node.inputs else node.op(*inputs), node)
        finally:
            _origin.reset(token)
        return tuple(replaced[node] for node in self.outputs)

    def rewrite(self, rule: Callable[[Node, Node], Node]) -> "Graph":
        outputs = self.apply(self.inputs, rule)
        return self if outputs == self.outputs else Graph(self.inputs, outputs)

    def with_bodies(self, change: Callable[["Graph"], "Graph"]) -> "Graph":
        """With each graph that its nodes hold changed."""

        def rule(node: Node, original: Node) -> Node:
            return node.op.with_bodies(*map(change, node.op.bodies))(*node.inputs) if node.op.bodies else node

        return self.rewrite(rule) if any(node.op.bodies for node in self.nodes) else self
