"""Writes the nodes of a trace as keras.ops, for what none of Keras 3's layers computes."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.structure import Layer, Reference
from kernlet.formats.keras.writing.draft import Draft, InexpressibleError, static_shape
from kernlet.graph.core import BOOL, FLOAT32, INT32, Array, DType, Graph, Input, Node, Shape, ancestors
from kernlet.graph.elementwise import Apply, Cast, Where
from kernlet.graph.evaluator import evaluate
from kernlet.graph.extents import is_same, is_same_shape, is_symbolic, length, named, names_in, substitute
from kernlet.graph.movement import (
    BatchGather,
    Broadcast,
    Concat,
    Gather,
    Iota,
    Pad,
    Reshape,
    Size,
    Slice,
    Transpose,
    brings_free_extents,
)
from kernlet.graph.nested import Composite, HostCall
from kernlet.graph.parameters import Parameter, Variable
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, Window
from kernlet.graph.reduction import Cumulative, Reduce, Sort
from kernlet.ops.image.resizing import resize_taps
from kernlet.ops.math import astype

# The classes of the functions whose names in Keras are not just those of the Array API, in camel case.
FUNCTIONS = {
    **{name: f"Arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2")},
    "abs": "Absolute",
    "pow": "Power",
    "remainder": "Mod",
    "larger": "Fmax",
}
REDUCTIONS = {
    "add": "Sum",
    "multiply": "Prod",
    "maximum": "Max",
    "minimum": "Min",
    "larger": "Max",
    "logical_and": "All",
    "logical_or": "Any",
}
SETTINGS: dict[str, dict[str, Any]] = {"Gelu": {"approximate": False}, "Round": {"decimals": 0}}
FREE_RESIZE = "Keras 3 can resize in that way only pictures of a fixed size. Name one with shapes="
EVERYTHING = slice(None)


def operation(kind: str, name: str, **settings: Any) -> Layer:
    return Layer(name, f"ops.{kind}", settings)


class Lowering:
    """Of what one layer computes. Its operations are named after it."""

    def __init__(self, draft: Draft, layer: Layer, fixed: Collection[Variable] | None = None) -> None:
        """`fixed` has the weights that are not trained. Without it, the layer must not read any."""
        self._draft, self._layer, self._fixed = draft, layer, fixed
        self._constants: set[Node] = set()
        self.holds_weights = False

    def tensor(self, node: Node) -> Reference:
        """A constant becomes a tensor too, by way of one that the model has."""
        if isinstance(found := self._lowered(node), Reference):
            return found
        always = self._add("OnesLike", [self._corner()], [(1,), BOOL], dtype="bool")
        always = self._add("Reshape", [always], [(), BOOL], newshape=[])
        return self._draft.note(node, self._add("Where", [always, found, found], node))

    def _lowered(self, result: Node) -> Reference | Array:
        nodes = [x for x in ancestors([result], self._draft.references) if x not in self._draft.references]
        for node in nodes:
            is_fixed = node.op.repeatable and not brings_free_extents(node.op)
            if isinstance(node.op, Parameter) or not (is_fixed and set(node.inputs) <= self._constants):
                self._draft.note(node, self._node(node))
            else:
                self._constants.add(node)
        return self._operand(result)

    def _operand(self, node: Node) -> Reference | Array:
        return self._draft.references.get(node) or np.asarray(evaluate(Graph((), (node,)), [])[0])

    def _add(
        self, kind: str, arguments: list[Any], result: Any, keywords: Any = None, **settings: Any
    ) -> Reference:
        """`result` is its node, or else its shape and dtype."""
        name = self._draft.unused_name(f"{self._layer.name.replace('/', '_')}_{kind.lower()}")
        return self._call(operation(kind, name, **settings), arguments, result, keywords or {})

    def _call(self, layer: Layer, arguments: list[Any], result: Any, keywords: dict[str, Any]) -> Reference:
        reference = self._draft.add_call(layer, arguments, keywords)
        self._draft.nodes[reference] = result if isinstance(result, Node) else Input(*result)()
        return reference

    def _node(self, node: Node) -> Reference:
        if node.dtype.kind not in "fiub" or any(x.dtype.kind not in "fiub" for x in node.inputs):
            raise InexpressibleError(f"keras.ops cannot compute its {node.op.name} of such a type")
        operands: list[Any] = [self._operand(x) for x in node.inputs]
        match node.op:
            case Apply(function) if function != "random_bits":
                kind = FUNCTIONS.get(function) or "".join(map(str.capitalize, function.split("_")))
                return self._add(kind, list(map(_plain, operands)), node, None, **SETTINGS.get(kind, {}))
            case Where():
                return self._add("Where", list(map(_plain, operands)), node)
            case Cast(dtype):
                saturates = node.inputs[0].dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4
                return self._add("SaturateCast" if saturates else "Cast", operands, node, dtype=dtype.name)
            case Reshape() if found := _lookup(node):
                return self._add("Take", list(map(self.tensor, found)), node, axis=0)
            case Reshape():
                return self._reshape(operands[0], node.inputs[0].shape, node)
            case Transpose(axes):
                return self._add("Transpose", operands, node, axes=axes)
            case Slice(ranges):
                return self._sliced(node, ranges)
            case Broadcast(shape):
                return self._broadcast(node.inputs[0], shape)
            case Pad(widths, value):
                if brings_free_extents(node.op):
                    raise InexpressibleError("its padding depends on a free extent. Fix that with shapes=")
                filler = {"constant_values": node.dtype.type(value)}
                return self._add("Pad", operands, node, filler, pad_width=widths, mode="constant")
            case Concat(axis):
                parts = [self.tensor(x) for x in node.inputs if not is_same(x.shape[axis], 0)]
                return self._add("Concatenate", [parts], node, axis=axis)
            case Gather():
                return self._add("Take", [self.tensor(node.inputs[0]), operands[1]], node, axis=0)
            case BatchGather():
                places = self._lowered(Tensor(node.inputs[1])[..., None].node)
                return self._add("TakeAlongAxis", [self.tensor(node.inputs[0]), places], node, axis=1)
            case Reduce("add" | "multiply" as function, axis) if node.dtype.itemsize < 4:  # Keras widens it
                wide = Reduce(function, axis)(
                    Cast(INT32 if node.dtype.kind != "f" else FLOAT32)(*node.inputs)
                )
                return self.tensor(Cast(node.dtype)(wide))
            case Reduce(function, axis):
                return self._add(REDUCTIONS[function], operands, node, axis=axis, keepdims=True)
            case Cumulative("add" | "multiply" as function, axis):
                return self._add(f"Cum{REDUCTIONS[function].lower()}", operands, node, axis=axis)
            case Sort(axis):
                return self._add("Argsort", operands, node, axis=axis)
            case MatMul():
                return self._add("Matmul", operands, node)
            case Conv(window):
                return self._add("Conv", operands, node, **_sliding(window))
            case Depthwise(window):
                kernel = self._lowered(Tensor(node.inputs[1])[..., None].node)
                return self._add("DepthwiseConv", [operands[0], kernel], node, **_sliding(window))
            case Pool(function, window) if window.dilations == (1, 1):
                return self._pool(operands[0], function, window, node)
            case Size(extent):
                return self._size(extent)
            case Iota(count):
                counted = self._add("Cumsum", [self._ones(count, INT32)], node, axis=0)
                return self._add("Subtract", [counted, np.array(1, INT32)], node)
            case Parameter(variable) if self._fixed is not None:
                return self._weight(variable, node, self._layer.trainable and variable not in self._fixed)
            case Composite():
                return self._composite(node.op, node, operands)
            case HostCall(random=True):
                raise InexpressibleError(
                    "it draws random numbers, which Keras 3 can save only as Python code"
                )
        raise InexpressibleError(f"its {node.op.name} step has no counterpart among the saved keras.ops")

    def _composite(self, op: Composite, node: Node, operands: list[Any]) -> Reference:
        match op.op, op.attributes:
            case "softmax" | "log_softmax", {"axis": int(axis)}:
                return self._add("Softmax" if op.op == "softmax" else "LogSoftmax", operands, node, axis=axis)
            case "resize", _:
                return self._resize(node, operands[0], **op.attributes)
        return self.tensor(op.body.apply(node.inputs)[0])

    def _resize(
        self,
        node: Node,
        source: Reference,
        method: str = "bilinear",
        antialias: bool = False,
        coordinates: Any = "half_pixel",
        precision: Any = np.float32,
        **_: Any,
    ) -> Reference:
        """Keras 3 has only half-pixel centres, so other kinds become weighted sums of rows and of columns."""
        old, new = node.inputs[0].shape[1:-1], node.shape[1:-1]
        if is_symbolic(*new) or (is_symbolic(*old) and coordinates != "half_pixel"):
            raise InexpressibleError(FREE_RESIZE)
        if (method, coordinates, len(new), node.inputs[0].dtype) == ("bilinear", "half_pixel", 2, FLOAT32):
            settings = {"interpolation": method, "antialias": antialias, "data_format": "channels_last"}
            return self._add("Resize", [source], node, None, size=new, **settings)
        x = astype(Tensor(node.inputs[0]), node.dtype)
        for axis, extents in enumerate(zip(old, new, strict=True), start=1):
            if is_symbolic(*extents):
                raise InexpressibleError(FREE_RESIZE)
            taps = resize_taps(method, *extents, coordinates, antialias, precision)
            shape, source = (*x.shape[:axis], extents[1], *x.shape[axis + 1 :]), self.tensor(x.node)
            terms = []
            for places, shares in zip(taps[0].T, taps[1].T, strict=True):
                rows = Input(shape, node.dtype)()
                places = np.clip(places, 0, extents[0] - 1).astype(INT32)
                self._draft.note(rows, self._add("Take", [source, places], rows, axis=axis))
                shares = shares.astype(FLOAT32).reshape(-1, *[1] * (x.ndim - 1 - axis))
                terms.append(Tensor(rows) if method == "nearest" else Tensor(rows) * shares)
            x = sum(terms[1:], terms[0])
        return self.tensor(x.node)

    def _pool(self, x: Reference, function: str, window: Window, node: Node) -> Reference:
        settings = {"pool_size": window.size, "strides": window.strides, "data_format": "channels_last"}
        kind = "AveragePool" if function == "add" else "MaxPool"
        pooled = self._add(kind, [x], node, None, padding="valid", **settings)
        return (
            self._add("Multiply", [pooled, float(math.prod(window.size))], node)
            if function == "add"
            else pooled
        )

    def _reshape(self, x: Reference, old: Shape, node: Node) -> Reference:
        """A saved shape can leave only one extent open, besides the batch."""
        shape = [-1 if is_symbolic(extent) else extent for extent in node.shape]
        long_axes = ([extent for extent in each if not is_same(extent, 1)] for each in (old, node.shape))
        if -1 in shape and is_same_shape(*long_axes):  # indexing holds even where a slice comes out short
            for each, index in (old, 0), (node.shape, None):
                if index in (key := [index if is_same(extent, 1) else EVERYTHING for extent in each]):
                    x = self._add("GetItem", [x, key], node)
            return x
        if shape.count(-1) < 2:
            return self._add("Reshape", [x], node, newshape=shape)
        if is_same(old[0], node.shape[0]) and shape.count(-1) == 2 and node.dtype == FLOAT32:
            name = self._draft.unused_name(f"{self._layer.name}_reshape")
            return self._call(Layer(name, "Reshape", {"target_shape": shape[1:]}), [x], node, {})
        raise InexpressibleError(
            f"it reshapes to {static_shape(node.shape)}, with too many free extents. Fix them with shapes="
        )

    def _sliced(self, node: Node, ranges: Sequence[Any]) -> Reference:
        """A saved slice has fixed ends, so one such as `positions[:length]` takes its rows by index."""
        (source,) = node.inputs
        keys = list(map(_slice, ranges, source.shape))
        x = self._add("GetItem", [self.tensor(source), [key or EVERYTHING for key in keys]], node)
        for axis, kept in enumerate(ranges):
            if keys[axis] is None:
                if is_symbolic(kept.start):
                    raise InexpressibleError("it slices from a free extent. Fix that with shapes=")
                places = Tensor(Iota(length(kept))()) * kept.step + kept.start
                x = self._add("Take", [x, self.tensor(places.node)], node, axis=axis)
        return x

    def _broadcast(self, source: Node, shape: Shape) -> Reference:
        x, old = Tensor(source), (*[1] * (len(shape) - len(source.shape)), *source.shape)
        for axis, extent in enumerate(shape):
            if is_same(old[axis], extent) and axis >= len(shape) - len(source.shape):
                continue
            if is_symbolic(extent):
                self._draft.note(ones := Input((extent,), x.dtype)(), self._ones(extent, x.dtype))
            else:
                ones = asarray(np.ones(extent, x.dtype)).node
            spread = Reshape((extent, *[1] * (len(shape) - 1 - axis)))(ones)
            x = Tensor(Apply("logical_and" if x.dtype == BOOL else "multiply")(x.node, spread))
        return self.tensor(x.node)

    def _size(self, extent: int) -> Reference:
        def measured(name: Any) -> Tensor:
            node = Input((), INT32)()
            self._draft.note(
                node, self._add("Sum", [self._ones(named(name), INT32)], node, axis=0, keepdims=False)
            )
            return Tensor(node)

        return self.tensor(substitute(extent, measured).node)

    def _ones(self, extent: int, dtype: DType) -> Reference:
        """A vector of a free length, from a tensor that has such an axis."""
        for node, source in self._draft.references.items():
            axes = [axis for axis, other in enumerate(node.shape) if is_same(other, extent)]
            if axes and node.dtype.kind in "fiub":
                key = [EVERYTHING if axis == axes[0] else 0 for axis in range(len(node.shape))]
                line = self._add("GetItem", [source, key], [(extent,), node.dtype])
                return self._add("OnesLike", [line], [(extent,), dtype], dtype=dtype.name)
        name, times = named(min(names_in(extent))), substitute(extent, lambda name: 1)
        if times > 1 and is_same(extent, times * name):
            return self._add("Repeat", [self._ones(name, dtype)], [(extent,), dtype], repeats=times, axis=0)
        raise InexpressibleError("it needs a free extent that no tensor of the model has")

    def _corner(self) -> Reference:
        """Any one element. Each of Keras's operations must be given a tensor."""
        for node, source in self._draft.references.items():
            if node.shape and node.dtype.kind in "fiub":
                key = [slice(1), *[0] * (len(node.shape) - 1)]
                return self._add("GetItem", [source, key], [(1,), node.dtype])
        raise InexpressibleError("the model has no tensor of numbers before it")

    def _weight(self, variable: Variable, node: Node, is_trained: bool) -> Reference:
        """Only a layer can hold one, so it is the one row of an Embedding."""
        self.holds_weights, name, array = True, variable.name, variable.content.array
        settings = {"input_dim": 1, "output_dim": array.size, "dtype": array.dtype.name}
        table = Layer(self._draft.unused_name(name.replace("/", "_")), "Embedding", settings, is_trained)
        table.weights = {"embeddings": array.reshape(1, -1)}
        zero = self._add("ZerosLike", [self._corner()], [(1,), INT32], dtype="int32")
        row = self._call(table, [zero], [(1, array.size), array.dtype], {})
        return self._add("Reshape", [row], node, newshape=array.shape)


def _plain(operand: Reference | Array) -> Any:
    """In Keras a Python float takes the type of the tensor beside it."""
    is_number = isinstance(operand, np.ndarray) and operand.dtype == FLOAT32 and not operand.ndim
    return float(operand) if is_number else operand  # type: ignore[arg-type]


def _sliding(window: Window) -> dict[str, Any]:
    steps = {"strides": window.strides, "dilation_rate": window.dilations}
    return {**steps, "padding": "valid", "data_format": "channels_last"}


def _lookup(node: Node) -> tuple[Node, Node] | None:
    """The table and the ids, if it only gives gathered rows the free shape of their ids."""

    def unshaped(x: Node) -> Node:
        return unshaped(x.inputs[0]) if isinstance(x.op, Reshape) or x.op == Transpose((0, 1)) else x

    if isinstance((rows := unshaped(node)).op, Gather):
        table, ids = rows.inputs[0], unshaped(rows.inputs[1])
        if is_symbolic(*ids.shape) and is_same_shape(node.shape, (*ids.shape, table.shape[1])):
            return table, ids
    return None


def _slice(kept: Any, extent: int) -> slice | None:
    """An end that moves with the axis's free extent is counted from that. None if it moves with another."""

    def place(position: int) -> int | None:
        if not is_symbolic(position):
            return None if position < 0 else position
        return position - extent if position - extent < 0 else None

    start, step = kept.start, kept.step
    reaches_end = step > 0 and is_same(length(kept), (extent - start + step - 1) // step)
    stop = -1 if reaches_end else start + length(kept) * step
    if any(is_symbolic(end) and is_symbolic(end - extent) for end in (start, stop)):
        return None
    return slice(place(start), place(stop), step)
