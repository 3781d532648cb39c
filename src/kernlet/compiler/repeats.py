"""Models repeat their blocks. A group that is like an earlier one but for its buffers takes its kernel."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from kernlet.compiler.fusion import Group
from kernlet.compiler.views import Buffer, View
from kernlet.graph.core import Node


class Likeness(NamedTuple):
    key: Hashable  # all that a schedule can see
    buffers: list[Buffer]  # in an order that is the same for all with that key


def likeness_of(group: Group, views: Mapping[Node, View], output: View) -> Likeness:
    members = group.members()
    numbers = {node: number for number, node in enumerate(members)}
    roots = [x.root for x in group.chain()]
    read = [
        x for x in dict.fromkeys([*(x for node in members for x in node.inputs), *roots]) if x not in numbers
    ]
    numbers |= {node: -1 - number for number, node in enumerate(read)}
    touched = [output, *map(views.__getitem__, (*group.kept, *read))]
    buffers = list(dict.fromkeys(view.buffer for view in touched))

    def form(view: View) -> Hashable:
        place = buffers.index(view.buffer), view.offset, view.step_stride, view.buffer.is_fixed
        return view.dtype, view.shape, view.strides, *place, repr(view.literal)

    # A repr tells 0.0 from -0.0.
    nodes = tuple((repr(x.op), x.shape, x.dtype, *map(numbers.get, x.inputs)) for x in members)
    parts = ((numbers[x.root], x.anchor and numbers[x.anchor], len(x.nodes)) for x in group.chain())
    return Likeness((nodes, tuple(map(numbers.get, group.kept)), tuple(map(form, touched)), *parts), buffers)
