"""Halves and small integers are stored as they are, and computed on in 32 bits.

Each result is cast back at once, so it rounds or wraps as in its own type. The casts are fused.
"""

from kernlet.compiler.ir.nodes import NARROW
from kernlet.graph.core import FLOAT32, INT32, Graph, Node
from kernlet.graph.elementwise import Apply, Cast
from kernlet.graph.movement import Scatter
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Cumulative, Reduce, Sort

_ARITHMETIC = Apply | Reduce | Cumulative | Sort | MatMul | Conv | Depthwise | Pool


def computes_narrow(node: Node) -> bool:
    is_arithmetic = isinstance(node.op, _ARITHMETIC) or (isinstance(node.op, Scatter) and node.op.adds)
    return is_arithmetic and node.inputs[0].dtype in NARROW


def widen_arithmetic(graph: Graph) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        # These depend on the type itself: its spacing, and its limits as the extremes of nothing.
        if not computes_narrow(node) or node.op == Apply("nextafter") or not node.inputs[0].size:
            return node
        result = node.op(*(Cast(FLOAT32 if x.dtype.kind == "f" else INT32)(x) for x in node.inputs))
        return Cast(node.dtype)(result)

    has_any = any(map(computes_narrow, graph.all_nodes()))
    return graph.with_bodies(widen_arithmetic).rewrite(rule) if has_any else graph
