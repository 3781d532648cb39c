"""Which SIMD schedule computes each group, and the packed weights that those read."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from kernlet.compiler.control import ControlLowering
from kernlet.compiler.fusion import Group, columns_of, fuse, join_readers, join_reductions, join_windows
from kernlet.compiler.ir.functions import COSTLY
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.launch import layers_of
from kernlet.compiler.memory import Lifetime, share_bytes
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.repeats import likeness_of
from kernlet.compiler.simd.attention import attend, is_scattered
from kernlet.compiler.simd.balancing import balance_rows, from_products
from kernlet.compiler.simd.blocks import join_products, matrix_product, product_chain
from kernlet.compiler.simd.indexing import gather, scatter
from kernlet.compiler.simd.packing import pack, packed_shape
from kernlet.compiler.simd.pointwise import check_finite, count, pointwise
from kernlet.compiler.simd.products import Packer
from kernlet.compiler.simd.reductions import accumulate, reduce_columns, reduce_rows
from kernlet.compiler.simd.slabs import cut_into_slabs
from kernlet.compiler.simd.weight_gradients import DepthwiseSums, ProductSums, cut_into_parts, weight_gradient
from kernlet.compiler.simd.windows import sliding_window
from kernlet.compiler.simd.winograd.choice import use_winograd
from kernlet.compiler.simd.winograd.gradients import PointSums
from kernlet.compiler.simd.winograd.schedules import from_points, to_points, winograd_conv
from kernlet.compiler.simd.winograd.transforms import pack_points
from kernlet.compiler.target import Target
from kernlet.compiler.views import Buffer, View
from kernlet.graph.attention import Attend
from kernlet.graph.balanced import BalanceRows, FromProducts
from kernlet.graph.core import Graph, Node
from kernlet.graph.elementwise import Finite
from kernlet.graph.extents import is_symbolic, typical
from kernlet.graph.movement import Gather, Iota, Scatter, Size
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, WeightGradient
from kernlet.graph.reduction import Reduce
from kernlet.graph.winograd import FromPoints, ToPoints, WinogradConv, WinogradWeightGradient, count_points

MANY_VALUES = 256  # enough to pay for a launch


def lower(graph: Graph, target: Target, on_kernel: Callable[[Kernel], None] = lambda kernel: None) -> Program:
    graph = cut_into_parts(cut_into_slabs(use_winograd(graph, target, may_fail=False), target), target)
    return _SimdLowering(target, on_kernel).program(graph)


class _SimdLowering(ControlLowering):
    target: Target

    def __init__(self, target: Target, on_kernel: Callable[[Kernel], None]) -> None:
        super().__init__()
        self.target, self.on_kernel = target, on_kernel
        self.packed: dict[tuple[Buffer, str], View] = {}
        # By likeness: a launch, its group's buffers, and which members' weights it had packed.
        self.scheduled: dict[Hashable, tuple[Launch, list[Buffer], list[tuple[int, View]]]] = {}

    def add(self, *launches: Launch) -> None:
        super().add(*launches)
        for launch in launches:
            self.on_kernel(launch.kernel)

    def is_used_in_place(self, buffer: Buffer) -> bool:
        """Copying a small one to or from the arena is quicker than pointing the launches at it."""
        return self.target.in_place and (is_symbolic(buffer.size) or buffer.size > self.target.level1_bytes)

    def fuse(self, graph: Graph) -> dict[Node, Group]:
        def wastes_lanes(node: Node) -> bool:
            """A long function of few columns is quicker in a kernel of its own, which sees one long row."""
            is_narrow = 2 * typical(columns_of(node)) <= self.target.lanes
            return node.op.name in COSTLY and is_narrow and typical(node.size) >= MANY_VALUES

        groups = join_products(graph, join_windows(graph, fuse(graph, stays_out=wastes_lanes)), self.target)
        return join_readers(graph, join_reductions(graph, groups))

    def schedule(self, group: Group, views: Mapping[Node, View], output: View) -> list[Launch]:
        (key, buffers), members = likeness_of(group, views, output), group.members()
        if earlier := self.scheduled.get(key):
            launch, old_buffers, packs = earlier
            moved = dict(zip(old_buffers, buffers, strict=True))
            moved |= {old.buffer: self.pack(members[place], old.shape[-1]).buffer for place, old in packs}
            given = tuple(replace(x, buffer=moved.get(x.buffer, x.buffer)) for x in launch.views)
            return [replace(launch, views=given, layers=layers_of(members))]

        def pack(node: Node, width: int) -> View:
            packs.append((members.index(node), self.pack(node, width)))
            return packs[-1][1]

        packs = []
        self.scheduled[key] = (launch := self.schedule_anew(group, views, pack, output)), buffers, packs
        return [launch]

    def schedule_anew(self, group: Group, views: Mapping[Node, View], pack: Packer, output: View) -> Launch:
        if any(isinstance(node.op, WinogradConv) for node in group.members()):
            return winograd_conv(self.target, group, views, pack, output)
        match group.anchor.op if group.anchor else None:
            case MatMul() | Conv():
                return (product_chain if group.source else matrix_product)(
                    self.target, group, views, pack, output
                )
            case Depthwise() | Pool():
                return sliding_window(self.target, group, views, pack, output)
            case WinogradWeightGradient():
                return weight_gradient(self.target, PointSums, group, views, output)
            case WeightGradient(is_depthwise=is_depthwise):
                return weight_gradient(
                    self.target, DepthwiseSums if is_depthwise else ProductSums, group, views, output
                )
            case FromPoints():
                return from_points(self.target, group, views, output, self.error_word())
            case FromProducts():
                return from_products(self.target, group, views, output)
            case Reduce():
                return reduce_columns(self.target, group, views, output)
        return (reduce_rows if group.reductions else pointwise)(self.target, group, views, output)

    def schedule_alone(self, node: Node, inputs: Sequence[View], output: View) -> Launch:
        match node.op:
            case Gather():
                return gather(self.target, node, inputs[0], inputs[1], output, self.error_word())
            case Attend():
                read = [
                    self.copy(x, View.allocate(x.shape, x.dtype)) if is_scattered(self.target, x) else x
                    for x in inputs[1:3]
                ]
                return attend(self.target, node, [inputs[0], *read, *inputs[3:]], output)
            case Iota() | Size():
                return count(self.target, node, output)
            case Finite():
                return check_finite(self.target, node, inputs[0], self.error_word())
            case ToPoints():
                return to_points(self.target, node, inputs[0], output)
            case BalanceRows():
                return balance_rows(self.target, node, inputs[0], inputs[1], output, self.error_word())
            case Scatter():
                return scatter(self.target, node, inputs[1], inputs[2], output, self.error_word())
        return accumulate(self.target, node, inputs[0], output)

    def plan_memory(self, lifetimes: Sequence[Lifetime]) -> tuple[dict[Buffer, int], int]:
        return share_bytes(lifetimes)

    def pack(self, node: Node, width: int) -> View:
        """A product's weights in panels. Constants are packed once; anything else, on every run."""
        weights = self.views[node.inputs[1]]
        tiling = node.op.tiling if isinstance(node.op, WinogradConv) else None
        if tiling:
            shape = packed_shape((count_points(tiling), *weights.shape[2:]), width)
            packer = partial(pack_points, self.target, tiling, weights)
        else:
            if not isinstance(node.op, MatMul):
                weights = self.reshape(weights, (math.prod(weights.shape[:-1]), weights.shape[-1]))
            shape, packer = packed_shape(weights.shape, width), partial(pack, self.target, weights)
        if not weights.buffer.is_fixed or weights.step_stride or weights.is_free:
            self.add(packer(packed := View.allocate(shape, weights.dtype)))
            if weights.buffer in self.shared and not weights.step_stride:  # once, before the scan
                self.sections[-2].launches.append(self.sections[-1].launches.pop())
            return packed

        key = weights.buffer, f"{weights.shape} {weights.strides} {weights.offset} {width} {tiling}"
        if key not in self.packed:
            self.packed[key] = packed = View.allocate(shape, weights.dtype, layout=key[1])
            self.packing[packed.buffer] = launch = packer(packed)
            self.on_kernel(launch.kernel)
        return self.packed[key]
