"""How much arithmetic a node stands for."""

import math

from kernlet.graph.attention import Attend
from kernlet.graph.balanced import PairedMatMul
from kernlet.graph.core import Node
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, WeightGradient
from kernlet.graph.reduction import Cumulative, Reduce


def flops(node: Node) -> int:
    """A multiply-add is two, and any elementwise function one."""
    match node.op:
        case PairedMatMul():
            return 2 * node.size * (node.inputs[1].shape[-2] - 1)
        case MatMul():
            return 2 * node.size * node.inputs[0].shape[-1]
        case Attend():
            queries, keys, values, *_ = node.inputs
            return 2 * math.prod(queries.shape[:-1]) * keys.shape[-2] * (keys.shape[-1] + values.shape[-1])
        case Conv() | Depthwise():
            return 2 * node.size * math.prod(node.inputs[1].shape[:-1])
        case WeightGradient(parts=parts):
            return 2 * node.shape[0] // parts * node.inputs[1].size
        case Pool(window=window):
            return node.size * math.prod(window.size)
        case Reduce() | Cumulative():
            return node.inputs[0].size
    return node.size if isinstance(node.op, Elementwise) else 0
