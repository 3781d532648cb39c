"""Loops and branches, as sections that repeat or jump."""

from collections.abc import Collection
from dataclasses import replace

from kernlet.compiler.lowering import Lowering
from kernlet.compiler.program import Section
from kernlet.compiler.target import GpuTarget, Target
from kernlet.compiler.views import Buffer, View
from kernlet.graph.building import call, reshaped, where
from kernlet.graph.core import BOOL, INT32, Graph, Input, Node, ancestors, constant
from kernlet.graph.movement import Gather, Reshape, Scatter
from kernlet.graph.nested import Cond, Control, Loop, Scan
from kernlet.graph.symbolic import node_of


class ControlLowering(Lowering):
    target: Target | GpuTarget
    shared: Collection[Buffer] = ()  # what no step changes, in the scan that is being lowered

    def control(self, op: Control, inputs: list[View]) -> list[View]:
        if isinstance(op, Cond):
            return self.branch(op, inputs)
        assert isinstance(op, Loop)
        carries = [self.copy(view, View.allocate(view.shape, view.dtype)) for view in inputs[: op.carries]]
        others = inputs[op.carries :]
        if not isinstance(op, Scan):
            self.repeat_while(op.body, carries, others)
            return carries
        stacks = [View.allocate(*result) for result in op.results[op.carries :]]
        if op.steps < 1:
            return carries + stacks
        if any(isinstance(node.op, Control) for node in op.body.nodes):
            self.outer_scan(op, carries, others, stacks)
            return carries + stacks
        self.sections.append(Section([], op.steps))
        items, outputs = (
            [x.stepped(op.reverse) for x in views] for views in (others[: op.sequences], stacks)
        )
        self.shared = {view.buffer for view in others}
        self.turn(op.body, carries, items + others[op.sequences :], outputs)
        self.shared = ()
        self.sections.append(Section([]))
        return carries + stacks

    def turn(self, body: Graph, carries: list[View], others: list[View], outputs: list[View]) -> None:
        following = body.outputs[: len(carries)]
        self.in_place.update(
            filter(None, map(_update_in_place, [body] * len(carries), body.inputs, following))
        )
        self.lower(body, carries + others, outputs)
        # A next carry that is a view of a current one must be saved before any carry is overwritten.
        current, views = {carry.buffer for carry in carries}, [self.views[node] for node in following]
        saved = [
            self.copy(x, View.allocate(x.shape, x.dtype))
            if x.buffer in current and not x.is_same(carry)
            else x
            for x, carry in zip(views, carries, strict=True)
        ]
        for view, carry in zip(saved, carries, strict=True):
            self.copy(view, carry)

    def outer_scan(self, op: Scan, carries: list[View], others: list[View], stacks: list[View]) -> None:
        """A section has one step number, which is the innermost scan's. So this one counts in memory."""
        counters = [View.of_constant(x.op.evaluate()) for x in (constant(True, BOOL), constant(0, INT32))]
        carries = [*(self.copy(x, View.allocate((), x.dtype)) for x in counters), *carries, *stacks]
        tables = [self.reshape(x, (op.steps, x.size // op.steps)) for x in others[: op.sequences]]
        body, others = _with_counter(op), tables + others[op.sequences :]
        if self.target.jumps:
            self.repeat_while(body, carries, others)
            return
        self.sections.append(Section([]))
        start = len(self.sections) - 1
        self.turn(body, carries, others, [])
        self.sections[start:] = [*self.sections[start:] * op.steps, Section([])]

    def jump_from(self, section: int, condition: View, if_true: int, if_false: int) -> None:
        """At the end of a section, go on with one of these two."""
        self.jump = self.jump or View.allocate((), INT32)
        flag, later = Input((), BOOL)(), self.sections[section + 1 :]
        del self.sections[section + 1 :]
        choice = where(flag, if_true - section - 1, if_false - section - 1)
        self.lower(Graph((flag,), (choice,)), [condition], [self.jump])
        self.sections += later

    def repeat_while(self, body: Graph, carries: list[View], others: list[View]) -> None:
        self.sections.append(Section([]))
        first = len(self.sections) - 1
        self.turn(body, carries, others, [])
        end = len(self.sections)
        for section in first - 1, end - 1:
            self.jump_from(section, carries[0], first, end)
        self.sections[first:] = [*(replace(x, is_looped=True) for x in self.sections[first:]), Section([])]

    def branch(self, op: Cond, inputs: list[View]) -> list[View]:
        results, starts = [View.allocate(*result) for result in op.results], []
        for body in op.bodies:
            starts.append(len(self.sections))
            self.sections.append(Section([]))
            self.lower(body, inputs[1:], results)
        end = len(self.sections)
        self.jump_from(starts[0] - 1, inputs[0], *starts)
        self.jump_from(starts[1] - 1, inputs[0], end, end)
        self.sections.append(Section([]))
        return results


def _with_counter(op: Scan) -> Graph:
    """The body of a While that does the same. It carries the step and the stacks too."""
    flag, step = Input((), BOOL)(), Input((), INT32)()
    row = reshaped(call("subtract", node_of(op.steps - 1), step) if op.reverse else step, (1,))
    carries, rest = op.body.inputs[: op.carries], op.body.inputs[op.carries :]
    items, shared = rest[: op.sequences], rest[op.sequences :]
    tables = [Input((op.steps, item.size), item.dtype)() for item in items]
    read = [reshaped(Gather()(table, row), item.shape) for table, item in zip(tables, items, strict=True)]
    outputs = op.body.apply([*carries, *read, *shared])
    stacks = [Input(*result)() for result in op.results[op.carries :]]
    written = [
        reshaped(Scatter()(reshaped(stack, (op.steps, x.size)), row, reshaped(x, (1, x.size))), stack.shape)
        for stack, x in zip(stacks, outputs[op.carries :], strict=True)
    ]
    following = call("add", step, 1)
    return Graph(
        (flag, step, *carries, *stacks, *tables, *shared),
        (call("less", following, node_of(op.steps)), following, *outputs[: op.carries], *written),
    )


def _update_in_place(body: Graph, carry: Node, following: Node) -> Node | None:
    """The Scatter that makes the next carry, if all else that reads the current one has copied its part."""
    write = following
    while isinstance(write.op, Reshape):
        (write,) = write.inputs
    if not isinstance(write.op, Scatter):
        return None
    aliases = [carry]
    for node in aliases:
        aliases += [user for user in body.users[node] if isinstance(user.op, Reshape)]
    if write.inputs[0] not in aliases or not set(aliases).isdisjoint((*write.inputs[1:], *body.outputs)):
        return None
    readers = {user for node in aliases for user in body.users[node]} - {*aliases, write}
    earlier = set(ancestors(write.inputs[1:]))
    return write if all(isinstance(node.op, Gather) and node in earlier for node in readers) else None
