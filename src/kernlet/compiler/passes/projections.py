"""Attention's queries, keys and values come from one product, where they are made from the same tokens."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kernlet.compiler.passes.simplification import simplify
from kernlet.graph.attention import Attend
from kernlet.graph.building import call, part
from kernlet.graph.core import Graph, Node, constant
from kernlet.graph.elementwise import Apply
from kernlet.graph.movement import Concat, Reshape, Transpose
from kernlet.graph.parameters import is_fixed
from kernlet.graph.products import MatMul


class _Projection(NamedTuple):
    end: Node
    product: Node
    bias: Node


def _projection(x: Node) -> _Projection | None:
    while isinstance(x.op, Reshape | Transpose):
        (x,) = x.inputs
    product = x.inputs[0] if x.op == Apply("add") else x
    if product.op != MatMul() or len(product.inputs[1].shape) != 2 or not is_fixed(product.inputs[1]):
        return None
    bias = constant(np.zeros(x.shape[-1]), x.dtype) if x is product else x.inputs[1]
    return _Projection(x, product, bias) if is_fixed(bias) and bias.shape == product.shape[-1:] else None


def merge_projections(graph: Graph) -> Graph:
    siblings: dict[tuple[Node, Node], list[_Projection]] = defaultdict(list)  # by attention and tokens
    for attend in (node for node in graph.nodes if isinstance(node.op, Attend)):
        for found in dict.fromkeys(filter(None, map(_projection, attend.inputs[:3]))):
            siblings[attend, found.product.inputs[0]].append(found)
    families = {found.end: family for family in siblings.values() if len(family) > 1 for found in family}
    rebuilt, merged = {node: node for node in graph.inputs}, {}

    def rule(node: Node, original: Node) -> Node:
        if family := families.get(original):
            ends, products, biases = zip(*family, strict=True)
            if ends not in merged:
                weights = simplify(Concat(1)(*(product.inputs[1] for product in products)))
                product = MatMul()(rebuilt[products[0].inputs[0]], weights)
                merged[ends] = call("add", product, simplify(Concat(0)(*biases)))
            start = sum(end.shape[-1] for end in ends[: ends.index(original)])
            node = part(merged[ends], -1, range(start, start + node.shape[-1]))
        rebuilt[original] = node
        return node

    return graph.rewrite(rule) if families else graph
