"""The functional API: `Input`, the tensors that come of it, and the graph between them."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.input_specs import declared_dtype
from kernlet.formats.keras.source.names import default_name
from kernlet.formats.keras.source.runs import sketching
from kernlet.formats.keras.source.tensors import REFLECTED, UNREFLECTED, TensorShape, for_user
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import rehearsing
from kernlet.formats.widths import at_width
from kernlet.graph import core
from kernlet.support.errors import InputError

# Each call is traced with these for the batch and for the other free extents. What differs is free.
EXAMPLES = (2, 384), (3, 768)


@dataclass(eq=False)
class Node:
    """One call of a layer, or of an Operation."""

    callee: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: Any = None

    @property
    def parents(self) -> list["Node"]:
        return [x.node for x in symbols_in([self.arguments, self.keywords])]


class Symbolic:
    __array_ufunc__ = None  # so that `array * x` comes here

    def __init__(self, node: Node, index: int, examples: tuple[Tensor, Tensor]) -> None:
        self.node, self.index, self.examples = node, index, examples
        self.shape = _merged(TensorShape(examples[0].shape), examples[1].shape, None)
        self.ndim, self.dtype = (
            examples[0].ndim,
            "string" if _is_text(examples[0]) else examples[0].dtype.name,
        )

    def __repr__(self) -> str:
        return f"<KerasTensor shape={self.shape}, dtype={self.dtype}>"

    @property
    def name(self) -> str:
        return str(self.node.callee.name)

    def get_shape(self) -> Any:
        return self.shape

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError(
            "this tensor has a shape but no values: it comes from keras.Input, or from a model whose weights "
            "have not been loaded. Call load_weights, and then the model."
        )

    __bool__ = __iter__ = __array__ = numpy = _refuse
    __hash__ = object.__hash__


def _is_text(x: Tensor) -> bool:
    return x.dtype == core.STRING


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if name in ("eq", "ne") and operands[1] is None:
            return NotImplemented
        return operate(getattr(operator, name), *operands[:: -1 if is_reflected else 1])

    return method


for _name in *REFLECTED, *UNREFLECTED, "getitem":
    setattr(Symbolic, f"__{_name.rstrip('_')}__", _operator(_name))
for _name in REFLECTED:
    setattr(Symbolic, f"__r{_name.rstrip('_')}__", _operator(_name, is_reflected=True))


class InputLayer:
    def __init__(
        self,
        shape: Any = None,
        batch_size: int | None = None,
        *later: Any,
        dtype: Any = None,
        name: str | None = None,
        **others: Any,
    ) -> None:
        shape = others.pop("input_shape", shape)
        whole = others.pop("batch_shape", None) or others.pop("batch_input_shape", None)
        if later or (
            unknown := [key for key, value in others.items() if value is not None and value is not False]
        ):
            raise InputError(
                f"keras.Input does not take {later or unknown!r}. Give dtype and name by keyword."
            )
        if whole is None and shape is None:
            raise InputError("keras.Input needs a shape.")
        self.shape = list(whole or [batch_size, *([shape] if isinstance(shape, int) else shape)])
        self.dtype = str(getattr(dtype, "__name__", dtype or "float32")).replace(
            "str", "string", dtype is str
        )
        self.name, self.trainable = name or default_name("InputLayer"), False
        node, kind = Node(self, (), {}), declared_dtype({"dtype": self.dtype})
        shapes = (tuple(x or sizes[axis > 0] for axis, x in enumerate(self.shape)) for sizes in EXAMPLES)
        one, other = (for_user(Tensor(core.Input(shape, kind)())) for shape in shapes)
        self.input = self.output = node.results = Symbolic(node, 0, (one, other))

    @property
    def output_shape(self) -> Any:
        return self.output.shape

    def get_weights(self) -> list[Any]:
        return []


def Input(*arguments: Any, **keywords: Any) -> Symbolic:
    if isinstance(tensor := keywords.get("tensor"), Symbolic) and isinstance(tensor.node.callee, InputLayer):
        return tensor
    return InputLayer(*arguments, **keywords).output


@dataclass(eq=False)
class Operation:
    """A function in a model's graph. Its other arguments are bound."""

    function: Callable[..., Any]
    name: str = "operation"

    def __call__(self, *tensors: Any) -> Any:
        return self.function(*tensors)


def symbols_in(nested: Any) -> list[Symbolic]:
    return [x for x in flatten(nested) if isinstance(x, Symbolic)]


def substituted(nested: Any, value_of: Callable[[Symbolic], Any]) -> Any:
    return map_leaves(lambda x: value_of(x) if isinstance(x, Symbolic) else x, nested)


def operate(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    symbols = symbols_in([arguments, keywords])
    given = substituted((arguments, keywords), lambda x: x)  # a copy, as a list may grow later

    def bound(*tensors: Any) -> Any:
        values, named = substituted(given, dict(zip(symbols, tensors, strict=True)).__getitem__)
        return function(*values, **named)

    return connect(Operation(bound), tuple(symbols), {}).results


def connect(callee: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Node:
    node = Node(callee, *substituted((arguments, keywords), lambda x: x))

    def example(number: int) -> Any:
        values, named = substituted((arguments, keywords), lambda x: x.examples[number])
        return at_width(EXAMPLES[number][1], partial(callee, *values, **named))

    with sketching(), rehearsing():
        one, other, places = example(0), example(1), itertools.count()
        node.results = _merged(one, other, lambda *pair: Symbolic(node, next(places), pair))
    return node


def _merged(one: Any, other: Any, symbol: Any) -> Any:
    if isinstance(one, dict):
        return {key: _merged(one[key], other[key], symbol) for key in sorted(one)}
    if isinstance(one, list | tuple):
        return getattr(one, "_make", type(one))(map(partial(_merged, symbol=symbol), one, other))
    return symbol(one, other) if isinstance(one, Tensor) else one if one == other else None


def visits(outputs: Any) -> Iterator[tuple[Node, bool]]:
    """Depth first, from the outputs: each node when it is entered, and with True when it is left."""
    seen: set[Node] = set()
    stack = [(x.node, False) for x in reversed(symbols_in(outputs))]
    while stack:
        node, is_left = stack.pop()
        if is_left or node not in seen:
            yield node, is_left
        if node not in seen:
            seen.add(node)
            stack += [(node, True), *((parent, False) for parent in reversed(node.parents))]


def nodes_of(outputs: Any) -> list[Node]:
    """Each after those that it reads."""
    return [node for node, is_left in visits(outputs) if is_left]


def in_keras_order(inputs: Any, outputs: Any, length: Callable[[Any], int] = lambda callee: 1) -> list[Any]:
    """The order of a model's layers, and so of its weights: the farthest from the outputs come first."""
    depths = {node.callee: 0 for node, _ in visits([outputs, inputs])}
    least: dict[Node, int] = {}
    for node in reversed(nodes_of(outputs)):
        depth = depths[node.callee] = max(least.get(node, 0), depths[node.callee])
        least |= {parent: max(least.get(parent, 0), depth + length(node.callee)) for parent in node.parents}
    return sorted(depths, key=lambda callee: -depths[callee])


def evaluate(outputs: Any, given: Mapping[Node, Any], call: Callable[[Node, Any, Any], Any]) -> Any:
    """`call` gets each node that is not given, with its arguments and keywords."""
    results = {node: [x] for node, x in given.items()}

    def value_of(x: Symbolic) -> Any:
        return results[x.node][x.index]

    for node in nodes_of(outputs):
        if node not in results:
            found = flatten(call(node, *substituted((node.arguments, node.keywords), value_of)))
            results[node] = [x for x in found if isinstance(x, Tensor | Symbolic)]
    return substituted(outputs, value_of)
