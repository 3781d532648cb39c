"""A large, deep matmul as a sum of shallower ones, so that a panel and a block of rows both fit in cache."""

from kernlet.compiler.launch import FLOAT_BYTES, divide_up
from kernlet.compiler.target import Target
from kernlet.graph.building import part
from kernlet.graph.core import Graph, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.extents import is_symbolic, typical
from kernlet.graph.products import MatMul

SLAB_DEPTH = 1024  # deep enough to pay for reading and writing the sums once more
FEWEST_ROWS = 32  # fewer make one block, which reads each panel only once anyway


def cut_into_slabs(graph: Graph, target: Target) -> Graph:
    """Each addition becomes the epilogue of the product before it."""

    def rule(node: Node, original: Node) -> Node:
        if node.op != MatMul():
            return node
        left, right = node.inputs
        depth, columns = right.shape[-2:]
        if is_symbolic(depth, columns):
            return node
        is_large = depth * columns * FLOAT_BYTES > 2 * target.level2_bytes
        if not is_large or depth <= SLAB_DEPTH or typical(node.size) < FEWEST_ROWS * columns:
            return node
        step = 16 * divide_up(depth, 16 * divide_up(depth, SLAB_DEPTH))  # whole cache lines
        slabs = (range(start, min(start + step, depth)) for start in range(0, depth, step))
        total, *others = (node.op(part(left, -1, slab), part(right, -2, slab)) for slab in slabs)
        for product in others:
            total = Apply("add")(total, product)
        return total

    return graph.rewrite(rule)
