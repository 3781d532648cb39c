"""Fusion: which nodes share a kernel, so that their values stay in registers or in cache."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from kernlet.graph.balanced import FromProducts
from kernlet.graph.core import Graph, Node
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.extents import is_same, is_same_shape
from kernlet.graph.movement import Pad, Reshape
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, WeightGradient, Window
from kernlet.graph.reduction import Reduce
from kernlet.graph.winograd import FromPoints, WinogradConv

MOST_NODES = 48  # a tile repeats its epilogue for every register, so the code must stay small
MOST_JOINED = 3 * MOST_NODES  # in a kernel that has its formula only once

# Whether one kernel can have all these values in memory.
CanBind: TypeAlias = Callable[[set[Node]], bool]


@dataclass(eq=False)
class Group:
    """The nodes of one kernel. Only `root` and `kept` are stored; a group with no nodes copies its root."""

    root: Node
    nodes: list[Node] = field(default_factory=list)  # elementwise nodes and row reductions, in order
    anchor: Node | None = None  # the heavy node that they follow
    # A window may also take in its padding, and the group that makes its image; a matmul, the one before it.
    padding: Node | None = None
    source: "Group | None" = None
    kept: list[Node] = field(default_factory=list)  # members that other kernels read too

    def members(self) -> list[Node]:
        before = self.source.members() if self.source else []
        return [*before, *filter(None, (self.padding, self.anchor)), *self.nodes]

    def chain(self) -> list["Group"]:
        """Its sources, and then itself."""
        return [*(self.source.chain() if self.source else ()), self]

    @property
    def reductions(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.op, Reduce)]


def columns_of(node: Node) -> int:
    return node.shape[-1] if node.shape else 1


def _same_matrix(first: Node, second: Node) -> bool:
    return first.size == second.size and columns_of(first) == columns_of(second)


def _reduces_rows(node: Node) -> bool:
    return isinstance(node.op, Reduce) and node.op.axis == len(node.shape) - 1


def _is_anchor(node: Node) -> bool:
    is_heavy = isinstance(
        node.op, MatMul | Conv | Depthwise | Pool | Reduce | FromPoints | FromProducts | WeightGradient
    )
    return is_heavy and not _reduces_rows(node)


def _is_pointwise(node: Node) -> bool:
    """A reshape that keeps the last axis changes no element's row or column."""
    return isinstance(node.op, Elementwise) or (
        isinstance(node.op, Reshape) and _same_matrix(node, *node.inputs)
    )


def fuse(
    graph: Graph,
    can_bind: CanBind = lambda values: True,
    stays_out: Callable[[Node], bool] = lambda node: False,
) -> dict[Node, Group]:
    """The group of every node that a fused kernel computes. Some nodes may stay out of epilogues."""
    groups: dict[Node, Group] = {}
    position = {node: index for index, node in enumerate(graph.nodes)}
    # Later anchors choose first, so that a residual add goes to the branch that finishes last.
    taken = set(filter(stays_out, graph.nodes))
    for node in filter(_is_anchor, reversed(graph.nodes)):
        group = _grow_epilogue(graph, node, position, taken, can_bind)
        taken.update(group.members())
        groups.update(dict.fromkeys(group.members(), group))

    _group_the_rest(graph, groups, can_bind, per_row=True)
    # Only a kernel with reductions has values for each row. Where none joined, they need another kernel.
    for node, group in list(groups.items()):
        if not (group.anchor or group.reductions or _same_matrix(node, group.root)):
            group.nodes.remove(node)
            del groups[node]
    for group in set(groups.values()):
        if not group.anchor and not can_bind(_touched(group.root, group.nodes)):  # as those are now operands
            for node in group.nodes:
                del groups[node]
    _group_the_rest(graph, groups, can_bind, per_row=False)

    for group in set(groups.values()):
        group.nodes.sort(key=position.__getitem__)
    return groups


def _touched(root: Node, members: Sequence[Node]) -> set[Node]:
    """The values that their kernel writes or reads in memory."""
    return {root} | {source for node in members for source in node.inputs}.difference(members)


def _group_the_rest(graph: Graph, groups: dict[Node, Group], can_bind: CanBind, per_row: bool) -> None:
    """From the outputs back, each node joins the group of its users or starts one."""
    for node in reversed(graph.nodes):
        if node not in groups and (_is_pointwise(node) or _reduces_rows(node)):
            host = _absorbing_group(graph, node, groups)
            if (
                host
                and (per_row or _same_matrix(node, host.root))
                and can_bind(_touched(host.root, [*host.members(), node]))
            ):
                host.nodes.append(node)
                groups[node] = host
            elif not isinstance(node.op, Reshape):
                groups[node] = Group(node, [node])


def _grow_epilogue(
    graph: Graph, anchor: Node, position: dict[Node, int], taken: set[Node], can_bind: CanBind
) -> Group:
    """The longest run of pointwise nodes after `anchor` from which only the last value escapes."""
    run: list[Node] = []
    length = 0
    waiting = [position[anchor]]
    while waiting and len(run) < MOST_NODES:
        node = graph.nodes[heapq.heappop(waiting)]
        if node is not anchor:
            if node in taken or not (_is_pointwise(node) and _same_matrix(node, anchor)):
                break
            run.append(node)
            if not waiting and can_bind(_touched(node, [anchor, *run])):
                length = len(run)
        if node in graph.outputs:
            break
        for user in graph.users[node]:
            if position[user] not in waiting:
                heapq.heappush(waiting, position[user])
    return Group(run[length - 1] if length else anchor, run[:length], anchor)


def _absorbing_group(graph: Graph, node: Node, groups: dict[Node, Group]) -> Group | None:
    """The group that holds all of a node's users, if it can compute the node just once for each element."""
    users = graph.users[node]
    group = groups.get(users[0]) if users and node not in graph.outputs else None
    if group is None or len(group.nodes) >= MOST_NODES or any(user not in group.nodes for user in users):
        return None
    if group.anchor:
        return group if _is_pointwise(node) and _same_matrix(node, group.root) else None

    # With reductions, a node has either a value for each element or one for each row.
    own = [node] if _reduces_rows(node) else []
    spans = [reduction.inputs[0] for reduction in (*group.reductions, *own)] or [group.root]
    whole = spans[0]

    def fits(member: Node) -> bool:
        per_row = columns_of(member) == 1 and member.size * columns_of(whole) == whole.size
        return _same_matrix(member, whole) or per_row

    alike = all(_same_matrix(span, whole) for span in spans)
    return group if alike and fits(node) and fits(group.root) else None


def attach_padding(graph: Graph, group: Group, groups: dict[Node, Group]) -> None:
    """A window's kernel supplies the padding of its image's height and width, if nothing else reads that."""
    assert group.anchor is not None
    image = group.anchor.inputs[0]
    if isinstance(image.op, Pad) and graph.sole_user(image) is group.anchor:
        batch, _, _, channels = image.op.widths
        if batch == channels == (0, 0) and image.inputs[0].size and image not in group.anchor.inputs[1:]:
            group.padding, groups[image] = image, group


def _can_make_image(anchor: Node, reader: Node) -> bool:
    """Winograd's tiles must each hold whole windows of a pool."""
    if not isinstance(anchor.op, WinogradConv):
        return isinstance(anchor.op, Conv)
    if not (isinstance(reader.op, Pool) and is_same_shape(anchor.shape, reader.inputs[0].shape)):
        return False
    window, tiling = reader.op.window, anchor.op.tiling
    is_whole = (x.dilation == 1 and x.outputs % n == 0 for x, n in zip(tiling, window.size, strict=True))
    return window == Window(window.size, window.size) and all(is_whole)


def join_windows(graph: Graph, groups: dict[Node, Group]) -> dict[Node, Group]:
    """Each depthwise conv or pool takes in its padding, and the conv or elementwise group before that."""
    for group in list(dict.fromkeys(groups.values())):
        if group.anchor and isinstance(group.anchor.op, Depthwise | Pool):
            attach_padding(graph, group, groups)
            reader = group.padding or group.anchor
            source = groups.get(image := reader.inputs[0])
            can_join = (
                source
                and graph.sole_user(image) is reader
                and not source.reductions
                and (source.anchor is None or _can_make_image(source.anchor, reader))
            )
            group.source = source if can_join else Group(image)
            groups.update(dict.fromkeys(group.members(), group))
    return groups


def join_reductions(graph: Graph, groups: dict[Node, Group]) -> dict[Node, Group]:
    """A reduction down the columns takes in the elementwise group that makes its terms."""

    def is_view(node: Node) -> bool:
        return node not in groups and node not in graph.inputs and _is_pointwise(node)

    for group in list(dict.fromkeys(groups.values())):
        if (
            group.anchor
            and isinstance(group.anchor.op, Reduce)
            and not is_same(group.anchor.inputs[0].size, 0)
        ):
            (terms,), reader, reshapes = group.anchor.inputs, group.anchor, list[Node]()
            while is_view(terms) and graph.sole_user(terms) is reader:
                reshapes.insert(0, reader := terms)
                (terms,) = terms.inputs
            if (source := groups.get(terms)) and _is_plain(source) and graph.sole_user(terms) is reader:
                group.source = Group(group.anchor.inputs[0], source.nodes + reshapes)
                groups.update(dict.fromkeys(group.members(), group))
    return groups


def _is_plain(group: Group) -> bool:
    return not (group.anchor or group.reductions)


def join_readers(graph: Graph, groups: dict[Node, Group]) -> dict[Node, Group]:
    """An elementwise group takes in those whose results it is the first to read, and stores these too.

    So an optimizer passes over a weight and its slots once, as their gradient is made.
    """
    position, outputs = {node: index for index, node in enumerate(graph.nodes)}, set(graph.outputs)

    def can_join(source: Group, group: Group) -> bool:
        can_lead = (
            source.anchor and isinstance(source.anchor.op, WeightGradient | Reduce) and not group.anchor
        )
        if not (_is_plain(source) or can_lead) or not _same_matrix(source.root, group.root):
            return False
        users = {user for x in (source.root, *source.kept) for user in graph.users[x]}
        if not users.isdisjoint(set(group.members()).difference(group.nodes)):
            return False  # its anchor reads them from memory
        readers = {groups[user].root if user in groups else user for user in users} - {source.root}
        is_first = min(map(position.__getitem__, readers)) == position[group.root]
        return is_first and len(source.nodes) + len(group.nodes) <= MOST_JOINED

    for group in [groups[x] for x in graph.nodes if x in groups and groups[x].root is x]:
        for value in [x for node in group.nodes for x in node.inputs] if _is_plain(group) else ():
            if (source := groups.get(value, group)) is not group and can_join(source, group):
                groups.update(dict.fromkeys(source.members(), group))
                group.nodes = sorted(source.nodes + group.nodes, key=position.__getitem__)
                group.anchor, group.source = group.anchor or source.anchor, group.source or source.source
                group.kept = [
                    x
                    for x in (*group.kept, source.root, *source.kept)
                    if x in outputs or any(groups.get(user) is not group for user in graph.users[x])
                ]
    return groups
