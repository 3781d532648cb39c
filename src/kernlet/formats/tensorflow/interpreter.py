"""Runs a graph's nodes on Tensors, which traces them."""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeAlias

from kernlet.engine.context import CONTEXT
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import parameter
from kernlet.formats.custom import CustomLayer, call_custom
from kernlet.formats.damage import damaged, inside
from kernlet.formats.tensorflow.arguments import decided
from kernlet.formats.tensorflow.blocks import (
    Backlog,
    Block,
    Loop,
    Step,
    as_functions,
    functions_of,
    needed_by,
    nodes_in,
    products,
)
from kernlet.formats.tensorflow.budget import Budget, LoopWatch
from kernlet.formats.tensorflow.control_flow import Value, Values, branch, iterate
from kernlet.formats.tensorflow.dialect import Dialect
from kernlet.formats.tensorflow.graphdef import FunctionName, NodeDef, Port, weight_name
from kernlet.formats.tensorflow.lookahead import goes_on
from kernlet.formats.tensorflow.ops.control import while_
from kernlet.formats.tensorflow.ops.resources import HIDDEN_WRITE
from kernlet.formats.tensorflow.scopes import Absent, Results, Scope, is_put_off, read_port
from kernlet.graph.bounded import has_run_time_extents
from kernlet.graph.core import Array, Graph, Node, origin
from kernlet.graph.evaluator import evaluate
from kernlet.graph.parameters import Variable
from kernlet.support.errors import DataDependentError, InputError

# Ops that are part of the interpreter, and so are not in the table.
BUILT_IN = ("Const", "Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Placeholder", "Switch")
MOST_MERGES = 32  # in a traced branch. Each is tried again at every depth, so more are left to the host


# What some conditions are taken to be: a loop's by its port, and a branch's by its value, which its Switches
# read through different Identities.
Choices: TypeAlias = Mapping[Port | Node, bool]

NO_CHOICES: Choices = {}


@dataclass(frozen=True)
class Library:
    """What nodes refer to by name."""

    dialect: Dialect
    weights: Mapping[str, Array]
    functions: Mapping[str, Block]
    custom: Mapping[str, Callable[..., Any]]
    tables: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """A scalar is more likely a setting, which kernels can have as a literal."""
        return {name: Variable(name, x) for name, x in self.weights.items() if x.dtype.kind == "f" and x.ndim}

    def constant(self, name: str) -> Any:
        if name in self.tables:
            return self.tables[name]
        return parameter(self.variables[name]) if name in self.variables else asarray(self.weights[name])

    def custom_for(self, node: NodeDef) -> Callable[..., Any] | None:
        return self.custom.get(node.name) or self.custom.get(node.op)


class Interpreter:
    def __init__(self, library: Library, eager: bool) -> None:
        self._library, self._eager = library, eager
        self._budget = Budget()

    def run(
        self, steps: Sequence[Step], scope: Scope, choices: Choices = NO_CHOICES, *, may_put_off: bool = False
    ) -> list[Step]:
        """Gives those that were put off."""
        put_off = Backlog()
        for step in steps:
            self._budget.spend()
            try:
                if isinstance(step, NodeDef) and step.op == "Merge":
                    scope[step.name] = _merge(step, scope)
                    if scope[step.name] is Absent.UNDECIDED:
                        scope[step.name] = self._merge_branches(step, put_off, scope, choices)
                else:
                    self._run_step(step, scope, choices)
            except DataDependentError:
                if not may_put_off:
                    raise
                scope.update(dict.fromkeys(products(step), Absent.LATER))
            if any(is_put_off(scope[name]) for name in products(step)):
                put_off.add(step)
        return put_off.steps

    def _merge_branches(self, merge: NodeDef, put_off: Backlog, scope: Scope, choices: Choices) -> Results:
        """TensorFlow 1's `cond`: what leads to the Merge is traced once for each way that its Switches go."""
        steps = [*put_off.leading_to(merge), merge]
        first = steps[0]
        if isinstance(first, Loop) or first.op != "Switch":
            return Absent.UNDECIDED
        ops = Counter(node.op for node in nodes_in(steps))
        if ops["Merge"] > MOST_MERGES or ops[HIDDEN_WRITE]:  # the host refuses a write only if it comes to it
            return Absent.UNDECIDED

        def chosen(condition: Tensor, holds: bool) -> Values:
            self.run(steps, inner := ChainMap({}, scope), {**choices, condition.node: holds})
            return [read_port(inner, Port(merge.name, position)) for position in (0, 1)]

        if isinstance(condition := read_port(scope, first.inputs[1]), Tensor):
            with suppress(DataDependentError), origin(merge.name):
                return branch(condition, partial(chosen, condition, True), partial(chosen, condition, False))
        return Absent.UNDECIDED

    def _run_step(self, step: Step, scope: Scope, choices: Choices) -> None:
        inputs = [read_port(scope, port) for port in step.inputs]
        # Waiting for a node matters only in that it may be dead.
        waits = [results for name in step.controls if (results := scope.get(name)) is not Absent.LATER]
        for absent in (Absent.DEAD, Absent.UNDECIDED, Absent.LATER):
            if any(item is absent for item in (*inputs, *waits)):
                may_die = absent is Absent.LATER and isinstance(step, NodeDef) and step.op == "Switch"
                scope.update(dict.fromkeys(products(step), Absent.UNDECIDED if may_die else absent))
                return
        if isinstance(step, Loop):
            with origin(step.name):
                self._run_loop(step, scope, choices)
            return
        with inside(step.name, f"node {step.name!r} ({step.op})", "inputs or attributes"):
            scope[step.name] = (
                _switch(step, inputs, choices) if step.op == "Switch" else self._compute(step, inputs)
            )

    def _watch(self, name: str, condition: Block, body: Block, outside: Mapping[Port, Tensor]) -> LoopWatch:
        def compute(node: NodeDef, inputs: list[Tensor]) -> Sequence[Any]:
            if functions_of(node) or self._library.custom_for(node):
                return []
            with inside(node.name, f"node {node.name!r} ({node.op})", "inputs or attributes"):
                return self._apply(node, inputs)

        nodes = len(body.steps) + 1
        return LoopWatch(self._budget, name, nodes, partial(goes_on, condition, body, outside, compute))

    def _run_loop(self, loop: Loop, scope: Scope, choices: Choices) -> None:
        conditions = [step.name for step in loop.steps if isinstance(step, NodeDef) and step.op == "LoopCond"]
        if len(conditions) != 1:
            raise damaged(f"loop {loop.name!r} has {len(conditions)} conditions")
        test, body = as_functions(loop, conditions[0])
        merges = [step for step in loop.steps if step.name in body.parameters]
        steps = [step for step in loop.steps if step.name not in body.parameters]
        firsts = [port for merge in merges for port in merge.inputs if port not in body.results]
        if len(firsts) != len(merges):
            raise damaged(f"a variable of loop {loop.name!r} does not have one first value")

        def computed(ports: Sequence[Port], holds: bool | None = None) -> Callable[[Values], Values]:
            """From the loop's variables. `holds` is what its Switches take its condition to be."""
            told = choices if holds is None else {**choices, Port(conditions[0]): holds}
            needed = needed_by([port.node for port in ports], steps)

            def compute(values: Values) -> Values:
                given: Scope = {name: [x] for name, x in zip(body.parameters, values, strict=False)}
                self.run(needed, inner := ChainMap(given, scope), told)
                return _settled([read_port(inner, port) for port in ports])

            return compute

        outside = {port: x for port in loop.inputs if isinstance(x := read_port(scope, port), Tensor)}
        watch, goes_on = self._watch(loop.name, test, body, outside), computed(test.results)
        repeat = partial(iterate, on_turn=watch.turn, may_compile=not self._eager)
        last = repeat(lambda values: goes_on(values)[0], computed(body.results, True), computed(firsts)([]))
        exits = computed(list(map(Port, loop.exits)), False)(last)
        scope.update({name: [value] for name, value in zip(loop.exits, exits, strict=True)})

    def _compute(self, node: NodeDef, inputs: list[Any]) -> Results:
        try:
            results = self._apply(node, inputs)
        except (InputError, TypeError, AttributeError) as problem:
            # Code that takes an extent for a plain number fails in these ways. The real values will tell.
            if any(isinstance(x, Tensor) and _gave_run_time_extents(x) for x in inputs):
                raise DataDependentError(str(problem)) from problem
            raise
        if self._eager and any(isinstance(x, Tensor) and x.node.inputs for x in results):
            # Values are computed at once, so that a long loop holds only its latest ones.
            nodes = tuple(x.node for x in results if isinstance(x, Tensor))
            arrays = iter(evaluate(Graph((), nodes), ()))
            return [asarray(next(arrays)) if isinstance(x, Tensor) else x for x in results]
        return results

    def _apply(self, node: NodeDef, inputs: list[Any]) -> list[Any]:
        match node.op:
            case "Const":
                return [self._library.constant(weight_name(node))]
            case "Enter" | "Exit" | "LoopCond" | "NextIteration":
                return inputs
        if custom := self._library.custom_for(node):
            result = call_custom(custom, inputs, CustomLayer(node.name, node.attributes))
        else:
            definition = self._library.dialect.ops[node.op]
            given = {
                name: self._bind(value)
                for name, value in node.attributes.items()
                if name in definition.attributes
            }
            if definition.function is while_:
                inputs = [self._iterate(node), *inputs]
            result = definition.function(*inputs, **given)
        return list(result) if isinstance(result, list | tuple) else [result]

    def _iterate(self, node: NodeDef) -> Callable[..., Values]:
        condition, body = (self._library.functions[node.attributes[role].name] for role in ("cond", "body"))
        watch = self._watch(node.name, condition, body, {})
        return partial(iterate, on_turn=watch.turn, may_compile=not self._eager)

    def _bind(self, attribute: Any) -> Any:
        if isinstance(attribute, list):
            return list(map(self._bind, attribute))
        return partial(self._call, attribute.name) if isinstance(attribute, FunctionName) else attribute

    def _call(self, name: str, *arguments: Value) -> Values:
        self._budget.spend()
        block = self._library.functions[name]
        scope: Scope = {name: [value] for name, value in zip(block.parameters, arguments, strict=True)}
        self.run(block.steps, scope)
        return _settled([read_port(scope, port) for port in block.results])


def _gave_run_time_extents(x: Tensor) -> bool:
    """As its shape, or as elements that were read for a size or an axis."""
    state = CONTEXT.get().trace
    read = state.extents[x.node].flat if state and x.node in state.extents else ()
    return has_run_time_extents([*x.shape, *read])


def _settled(values: Values) -> Values:
    if any(value is Absent.UNDECIDED for value in values):
        raise DataDependentError("whether a value exists depends on the data.")
    return values


def _switch(node: NodeDef, inputs: list[Any], choices: Choices) -> Results:
    value, condition = inputs
    told = choices.get(node.inputs[1], choices.get(condition.node))
    if (holds := decided(condition) if told is None else told) is None:
        return Absent.UNDECIDED
    return [Absent.DEAD, value] if holds else [value, Absent.DEAD]


def _merge(node: NodeDef, scope: Scope) -> Results:
    """The input that is alive, and its position."""
    arrived = [(index, read_port(scope, port)) for index, port in enumerate(node.inputs)]
    if any(value is Absent.LATER or value is Absent.UNDECIDED for _, value in arrived):
        return Absent.UNDECIDED
    alive = [(index, value) for index, value in arrived if value is not Absent.DEAD]
    if not alive:
        return Absent.DEAD
    index, value = alive[0]
    return [value, asarray(index)]
