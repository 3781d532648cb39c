"""Whether a graph treats each sample of a batch alone, so that batches may be split, joined and padded.

Each element gets a *fingerprint*: a hash of the operations, constants and samples that it comes from. A
sample is treated alone if its outputs have the same fingerprints whatever its place, its neighbours and
their number. No test on numbers could show that, as one sample may affect another only for rare values.

Fingerprints have extent 1 along each axis on which they do not vary, so most arrays here are tiny.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.graph.core import STRING, Array, Graph, Node, Shape
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.extents import is_run_time, is_same, typical
from kernlet.graph.movement import BatchGather, Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from kernlet.graph.nested import HostCall, Result, Scan, Several, expand_composites
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Cumulative, Reduce, Sort

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: odd, and with evenly mixed bits
# Primes, so that no shorter roll or period of the batch goes into them. The last spans 2.8 years of days.
_LARGE_BATCHES = (13, 37, 131, 367, 1031)
_MOST_ELEMENTS = 1 << 22  # in a tensor of such a batch, as its fingerprints may be as many


def has_batch_axis(graph: Graph, batch: int) -> bool:
    return all(node.shape and is_same(node.shape[0], batch) for node in (*graph.inputs, *graph.outputs))


def largest_tensor(graph: Graph) -> int:
    """In elements. Weights do not count, as they do not grow with the batch."""
    varying = set(graph.inputs)
    for node in expand_composites(graph).nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    return max(typical(node.size) for node in varying if not is_run_time(node.size))


def large_batch(graph: Graph) -> int:
    """A size to compare this trace with. A sample may read the one 7 places before, which a few lack."""
    fitting = _MOST_ELEMENTS * typical(graph.inputs[0].shape[0]) // max(largest_tensor(graph), 1)
    return max((size for size in _LARGE_BATCHES if size <= fitting), default=_LARGE_BATCHES[0])


def treats_samples_alone(fewer: Graph, more: Graph) -> bool:
    """The graphs are one function, traced for two batch sizes. False also where that cannot be shown."""
    few, many = (graph.inputs[0].shape[0] for graph in (fewer, more))
    if not (few < many and has_batch_axis(fewer, few) and has_batch_axis(more, many)):
        return False
    if [node.shape[1:] for node in fewer.outputs] != [node.shape[1:] for node in more.outputs]:
        return False
    fewer, more = expand_composites(fewer), expand_composites(more)
    together = _of_outputs(more, range(many))
    return all(
        (_compact(part) == _compact(whole[first : first + few])).all()
        for first in {0, 1, many - few}
        for part, whole in zip(_of_outputs(fewer, range(first, first + few)), together, strict=True)
    )


def _of_outputs(graph: Graph, samples: range) -> list[Array]:
    numbers = np.array(samples, np.uint64)
    inputs = [
        _hash(f"input {place}", numbers.reshape(-1, *[1] * (len(node.shape) - 1)))
        for place, node in enumerate(graph.inputs)
    ]
    return _through(graph, inputs)


def _through(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """A static node has its real value on the way, since it may be an index."""

    def compute(node: Node, values: Sequence[Any]) -> Any:
        if node.static:
            return evaluate_node(node, values)
        if isinstance(node.op, Gather) and node.inputs[1].static:
            return _chosen_rows(node, *values)
        found = _fingerprint(node, list(map(_as_fingerprint, node.inputs, values)))
        return found if isinstance(node.op, Several) else np.broadcast_to(found, node.shape)

    whole = [np.broadcast_to(x, node.shape) for x, node in zip(inputs, graph.inputs, strict=True)]
    return list(map(_as_fingerprint, graph.outputs, evaluate(graph, whole, compute)))


def _as_fingerprint(node: Node, value: Any) -> Any:
    """A constant's is its bits, without a copy where they fill a word."""
    if not node.static or isinstance(node.op, Several):
        return value
    bits = _compact(value.real)
    if node.dtype == STRING:
        bits = np.vectorize(zlib.crc32, otypes=[np.uint32])(bits)
    return np.broadcast_to(bits.view(f"u{bits.itemsize}"), node.shape)


def _fingerprint(node: Node, inputs: Sequence[Any]) -> Any:
    op = node.op
    match op:
        case Reshape() | Transpose() | Slice() | Broadcast():
            return op.evaluate(*inputs)
        case Concat(axis):
            varying = [item for x in inputs for item, extent in enumerate(_compact(x).shape) if extent > 1]
            return np.concatenate([_compact(x, [axis, *varying]) for x in inputs], axis, dtype=np.uint64)
        case Pad(widths):
            return np.pad(
                _compact(inputs[0], [axis for axis, pair in enumerate(widths) if any(pair)]), widths
            )
        case Elementwise():
            return _hash(op.name, *inputs)
        case Reduce(axis=axis):
            return _hash(op.name, _in_order(inputs[0], axis))
        case Cumulative(axis=axis) | Sort(axis):
            return _hash(op.name, _in_order(inputs[0], axis), _places(node.shape, [axis]))
        case MatMul():
            return _hash(op.name, _in_order(inputs[0], inputs[0].ndim - 1), _total(inputs[1], -2))
        case Conv() | Depthwise() | Pool():
            return _hash(op.name, _total(inputs[0], 1, 2, 3), *map(_sum_of_all, inputs[1:]))
        case Gather():
            return _hash(op.name, _sum_of_all(inputs[0]), inputs[1][:, None])
        case BatchGather():
            return _hash(op.name, _total(inputs[0], 1), inputs[1][..., None])
        case Scan():
            return _of_scan(op, inputs)
        case HostCall(last_axes=int(count)):
            return [_hash(op.name, *(_total(x, *range(-count, 0)) for x in inputs))]
        case Several():
            return [_hash(op.name, *map(_sum_of_all, inputs))] * len(op.results)
        case Result(index):
            source = node.inputs[0].op
            is_opaque = not (isinstance(source, Scan) or (isinstance(source, HostCall) and source.last_axes))
            return _hash("", inputs[0][index], _places(node.shape)) if is_opaque else inputs[0][index]
    return _hash(op.name, *map(_sum_of_all, inputs), _places(node.shape))


def _chosen_rows(node: Node, table: Array, indices: Array) -> Array:
    return np.broadcast_to(node.op.evaluate(_compact(table, [0]), indices), node.shape)


def _of_scan(op: Scan, inputs: Sequence[Array]) -> list[Array]:
    """Every step gets all of each sequence. In one step for each carry, all that can spread has spread."""
    carries, rest = inputs[: op.carries], inputs[op.carries :]
    others = [*(_total(x, 0)[0] for x in rest[: op.sequences]), *rest[op.sequences :]]
    for _ in range(op.carries + 1):
        results = _through(op.body, [*carries, *others])
        carries = results[: op.carries]
    steps = np.arange(op.steps, dtype=np.uint64)
    return [*carries, *(_hash("", x[None], steps.reshape(-1, *[1] * x.ndim)) for x in results[op.carries :])]


def _hash(name: str, *operands: Array) -> Array:
    result = np.array([zlib.crc32(name.encode())], np.uint64)
    for x in operands:
        result = (result + _compact(x)) * _GOLDEN
        result ^= result >> 32
    return result.reshape(np.broadcast_shapes(*(_compact(x).shape for x in operands)))


def _compact(x: Array, whole: Sequence[int] = ()) -> Array:
    """With extent 1 along the axes on which it is broadcast, but for those to keep `whole`."""
    kept = [slice(None if stride or axis in whole else 1) for axis, stride in enumerate(x.strides)]
    return x[(*kept, ...)]


def _total(x: Array, *axes: int) -> Array:
    """Over these axes, which stay with extent 1."""
    small = _compact(x)
    repeats = np.prod([x.shape[axis] // max(small.shape[axis], 1) for axis in axes], dtype=np.uint64)
    return np.asarray(small.sum(axes, np.uint64, keepdims=True) * repeats)


def _sum_of_all(x: Array) -> Array:
    return _total(x, *range(x.ndim)).reshape(())


def _in_order(x: Array, axis: int) -> Array:
    """A total in which the order counts too."""
    weights = _hash("", _places(x.shape, [axis])) | 1
    if (small := _compact(x)).shape[axis] == 1:
        weights = weights.sum(keepdims=True)
    return np.asarray((small * weights).sum(axis, keepdims=True))


def _places(shape: Shape, axes: Sequence[int] | None = None) -> Array:
    """A number for each position along these axes, by default all."""
    kept = [extent if axes is None or axis in axes else 1 for axis, extent in enumerate(shape)]
    return np.arange(np.prod(kept, dtype=int), dtype=np.uint64).reshape(kept)
