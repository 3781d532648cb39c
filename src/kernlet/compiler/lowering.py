"""From an optimised graph to a Program: where each value lives, and the launches that compute it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kernlet.compiler.fusion import Group
from kernlet.compiler.memory import Lifetime, lifetimes
from kernlet.compiler.parallel_loops import gather_loops
from kernlet.compiler.program import Launch, Program, Section
from kernlet.compiler.views import Buffer, View
from kernlet.graph.attention import Attend
from kernlet.graph.balanced import BalanceRows
from kernlet.graph.core import INT32, Constant, Graph, Input, Node, Shape
from kernlet.graph.elementwise import Finite
from kernlet.graph.extents import stepping
from kernlet.graph.movement import (
    Broadcast,
    Concat,
    Gather,
    Iota,
    Pad,
    Reshape,
    Scatter,
    Size,
    Slice,
    Transpose,
)
from kernlet.graph.nested import Control, Result
from kernlet.graph.parameters import Weight
from kernlet.graph.reduction import Cumulative
from kernlet.graph.winograd import ToPoints


def _allocate(node: Node) -> View:
    return View.allocate(node.shape, node.dtype)


def _parts(node: Node, whole: View) -> list[View]:
    """Where the inputs of a Pad or a Concat lie in its result."""
    if isinstance(node.op, Pad):
        pairs = zip(node.op.widths, node.inputs[0].shape, strict=True)
        return [whole.slice([stepping(before, extent) for (before, _), extent in pairs])]
    assert isinstance(node.op, Concat)
    parts, start = [], 0
    for source in node.inputs:
        parts.append(whole.narrow(node.op.axis, start, start := start + source.shape[node.op.axis]))
    return parts


class Lowering(ABC):
    """A family of schedules fills in the abstract methods. It lowers one graph."""

    def __init__(self) -> None:
        self.views: dict[Node, View] = {}
        self.weights: dict[Weight, View] = {}
        self.sections = [Section([])]
        self.packing: dict[Buffer, Launch] = {}
        self.error: View | None = None
        self.jump: View | None = None
        self.in_place: set[Node] = set()  # Scatters whose tables nothing else will read
        self.layer = ""  # where the node being lowered comes from

    @abstractmethod
    def is_used_in_place(self, buffer: Buffer) -> bool:
        """Whether kernels reach an input or an output where the caller has it, and not in the arena."""

    @abstractmethod
    def fuse(self, graph: Graph) -> dict[Node, Group]: ...

    @abstractmethod
    def schedule(self, group: Group, views: Mapping[Node, View], output: View) -> Sequence[Launch]: ...

    @abstractmethod
    def schedule_alone(self, node: Node, inputs: Sequence[View], output: View) -> Launch:
        """A node that fuses with nothing. A Scatter's table is in `output` already."""

    @abstractmethod
    def control(self, op: Control, inputs: list[View]) -> list[View]:
        """Where its results lie."""

    @abstractmethod
    def plan_memory(self, lifetimes: Sequence[Lifetime]) -> tuple[dict[Buffer, int], int]:
        """Each buffer's offset, and the arena's size."""

    def program(self, graph: Graph) -> Program:
        inputs, outputs = (list(map(self.argument, nodes)) for nodes in (graph.inputs, graph.outputs))
        self.lower(graph, inputs, outputs)
        sections = self.sections if self.jump else gather_loops(x for x in self.sections if x.launches)
        words = [word for word in (self.error, self.jump) if word]
        offsets, arena_bytes = self.plan_memory(lifetimes(sections, inputs + words, outputs + words))
        return Program(self.packing, sections, inputs, outputs, self.error, self.jump, offsets, arena_bytes)

    def argument(self, node: Node) -> View:
        view = _allocate(node)
        return replace(view, buffer=replace(view.buffer, is_callers=self.is_used_in_place(view.buffer)))

    def lower(self, graph: Graph, inputs: list[View], outputs: list[View]) -> None:
        """Compute the graph's last outputs into `outputs`. Any before them stay where they are made."""
        self.views.update(zip(graph.inputs, inputs, strict=True))
        groups = self.fuse(graph)
        placed = list(zip(reversed(graph.outputs), reversed(outputs), strict=False))

        # A value is written straight to where an output, a Concat or a Pad wants it.
        homes = dict(placed)
        for node in reversed(graph.nodes):
            if isinstance(node.op, Pad | Concat) and node not in groups:
                parts = _parts(node, homes.setdefault(node, _allocate(node)))
                for source, part in zip(node.inputs, parts, strict=True):
                    homes.setdefault(source, part)
            elif isinstance(node.op, Reshape) and node in homes and node not in groups:
                (source,) = node.inputs
                if graph.sole_user(source) and (home := homes[node].reshape(source.shape)):
                    homes.setdefault(source, home)

        for node in graph.nodes:
            group, self.layer = groups.get(node), node.origin
            if group is None:
                self.lower_node(node, homes.get(node) or _allocate(node), graph)
            elif node is group.root:
                self.views.update({x: homes.get(x) or _allocate(x) for x in (node, *group.kept)})
                if node.size:
                    self.add(*self.schedule(group, self.views, self.views[node]))
        for node, output in placed:
            self.copy(self.views[node], output)

    def add(self, *launches: Launch) -> None:
        for launch in launches:
            named = replace(launch, layers=(self.layer,)) if self.layer and not launch.layers else launch
            self.sections[-1].launches.append(named)

    def copy(self, source: View, output: View) -> View:
        if output.size and not source.is_same(output):
            node = Input(source.shape, source.dtype)()
            self.add(*self.schedule(Group(node), {node: source}, output))
        return output

    def reshape(self, view: View, shape: Shape) -> View:
        if (reshaped := view.reshape(shape)) is None:
            return self.reshape(self.copy(view, View.allocate(view.shape, view.dtype)), shape)
        return reshaped

    def lower_node(self, node: Node, output: View, graph: Graph) -> None:
        """A node that is in no group. It is a view of its input, or is computed into `output`."""
        if isinstance(node.op, Result):
            return  # its loop or branch has placed it
        inputs = [self.views[source] for source in node.inputs]
        match node.op:
            case Constant(value):
                output = View.of_constant(value)
            case Weight() as weight:
                output = self.weights.setdefault(weight, View.allocate(node.shape, node.dtype, weight=weight))
            case Reshape(shape) if not inputs[0].reshape(shape) and (home := output.reshape(inputs[0].shape)):
                self.copy(inputs[0], home)
            case Reshape(shape):
                output = self.reshape(inputs[0], shape)
            case Transpose(axes):
                output = inputs[0].transpose(axes)
            case Slice(ranges):
                output = inputs[0].slice(ranges)
            case Broadcast(shape):
                output = inputs[0].broadcast(shape)
            case Control() as op:
                results = self.control(op, inputs)
                for user in graph.users[node]:
                    assert isinstance(user.op, Result)
                    self.views[user] = results[user.op.index]
            case _ if node.size == 0:
                pass
            case Pad() | Concat():
                for source, part in zip(inputs, _parts(node, output), strict=True):
                    self.copy(source, part)
                if isinstance(node.op, Pad):
                    self.fill_border(node.op, output)
            case Scatter():
                output = inputs[0] if node in self.in_place else self.copy(inputs[0], output)
                self.add(self.schedule_alone(node, inputs, output))
            case Finite():
                (output,) = inputs
                self.add(self.schedule_alone(node, inputs, output))
            case Attend() | Gather() | Cumulative() | ToPoints() | BalanceRows() | Iota() | Size():
                self.add(self.schedule_alone(node, inputs, output))
            case _:
                raise AssertionError(f"no schedule for {node.op.name}")
        self.views[node] = output

    def error_word(self) -> View:
        self.error = self.error or View.allocate((), INT32)
        return self.error

    def fill_border(self, op: Pad, view: View) -> None:
        value = View.of_constant(np.array(op.value, view.dtype))
        for axis, (before, after) in enumerate(op.widths):
            extent = view.shape[axis]
            for side in (view.narrow(axis, 0, before), view.narrow(axis, extent - after, extent)):
                self.copy(value.broadcast(side.shape), side)
            view = view.narrow(axis, before, extent - after)
