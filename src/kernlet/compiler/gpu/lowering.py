"""Which GPU schedule computes each group."""

from collections.abc import Mapping, Sequence

from kernlet.compiler.control import ControlLowering
from kernlet.compiler.fusion import Group, attach_padding, fuse
from kernlet.compiler.gpu.indexing import gather, scatter
from kernlet.compiler.gpu.pointwise import count, pointwise
from kernlet.compiler.gpu.products import matrix_product
from kernlet.compiler.gpu.reductions import accumulate, reduce_columns, reduce_rows
from kernlet.compiler.gpu.windows import sliding_window
from kernlet.compiler.launch import divide_up
from kernlet.compiler.memory import Lifetime, share_blocks
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import Buffer, View
from kernlet.graph.core import Graph, Node, constant_value
from kernlet.graph.extents import typical
from kernlet.graph.movement import Broadcast, Gather, Iota, Pad, Reshape, Scatter, Size, Slice, Transpose
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Reduce


def lower(graph: Graph, target: GpuTarget) -> Program:
    return _GpuLowering(target).program(graph)


def _whole(node: Node) -> Node:
    """The value that a view is of."""
    while isinstance(node.op, Reshape | Transpose | Slice | Broadcast):
        (node,) = node.inputs
    return node


class _GpuLowering(ControlLowering):
    target: GpuTarget

    def __init__(self, target: GpuTarget) -> None:
        super().__init__()
        self.target = target

    def is_used_in_place(self, buffer: Buffer) -> bool:
        return True

    def can_bind(self, values: set[Node]) -> bool:
        if self.target.bindings is None:
            return True
        literals = {value for value in values if value.size == 1 and constant_value(value) is not None}
        sizes = (max(1, typical(value.size), typical(_whole(value).size)) for value in values - literals)
        return sum(divide_up(size, self.target.binding_elements) for size in sizes) <= self.target.bindings

    def fuse(self, graph: Graph) -> dict[Node, Group]:
        groups = fuse(graph, self.can_bind)
        for group in set(groups.values()):
            match group.anchor:
                case Node(Depthwise() | Pool()) | Node(Conv(), (Node(Pad(value=0)), _)):
                    attach_padding(graph, group, groups)
        return groups

    def schedule(self, group: Group, views: Mapping[Node, View], output: View) -> list[Launch]:
        match group.anchor.op if group.anchor else None:
            case MatMul() | Conv():
                return matrix_product(self.target, group, views, output)
            case Depthwise() | Pool():
                return [sliding_window(self.target, group, views, output)]
            case Reduce():
                return [reduce_columns(self.target, group, views, output)]
        return [(reduce_rows if group.reductions else pointwise)(self.target, group, views, output)]

    def schedule_alone(self, node: Node, inputs: Sequence[View], output: View) -> Launch:
        match node.op:
            case Gather():
                return gather(self.target, node, inputs[0], inputs[1], output, self.error_word())
            case Iota() | Size():
                return count(self.target, node, output)
            case Scatter():
                return scatter(self.target, node, inputs[1], inputs[2], output, self.error_word())
        return accumulate(self.target, node, inputs[0], output)

    def plan_memory(self, lifetimes: Sequence[Lifetime]) -> tuple[dict[Buffer, int], int]:
        return share_blocks(lifetimes)
