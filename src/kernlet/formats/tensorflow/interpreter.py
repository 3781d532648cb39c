"""Runs a graph's nodes on Tensors, which traces them.

Shapes are known while tracing, so loops and branches that depend only on them are simply followed. A node
that needs a value that depends on the data is put off, with all that follows from it. Together those nodes
become one host step, which is this same interpreter, run on the real values.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any, TypeAlias

from kernlet.engine.context import Trace, changed
from kernlet.engine.tensor import DataDependentError, Tensor, asarray, known
from kernlet.engine.tracing import on_host
from kernlet.formats.custom import CustomLayer, call_custom
from kernlet.formats.damage import damaged, inside
from kernlet.formats.tensorflow.blocks import Block, Loop, Step, as_functions, functions_of, nodes_in, sources
from kernlet.formats.tensorflow.budget import Budget, LoopWatch
from kernlet.formats.tensorflow.graphdef import FunctionName, NodeDef, Port
from kernlet.formats.tensorflow.lookahead import goes_on
from kernlet.formats.tensorflow.ops import OPS
from kernlet.formats.tensorflow.ops.control import while_
from kernlet.formats.tensorflow.ops.lists import TensorList
from kernlet.graph.core import UNKNOWN, Array, Graph, origin
from kernlet.graph.evaluator import evaluate
from kernlet.support.errors import InputError

# Ops that are part of the interpreter, and so are not in the table.
BUILT_IN = ("Const", "Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Placeholder", "Switch")


class Absent(Enum):
    DEAD = auto()  # on a branch that was not taken
    LATER = auto()  # put off until the graph runs
    UNDECIDED = auto()  # put off, and perhaps dead


Value: TypeAlias = Tensor | TensorList
Results: TypeAlias = Sequence[Value | Absent] | Absent
Scope: TypeAlias = MutableMapping[str, Results]


@dataclass(frozen=True)
class Library:
    """What nodes refer to by name."""

    weights: Mapping[str, Array]
    functions: Mapping[str, Block]
    custom: Mapping[str, Callable[..., Any]]

    def custom_for(self, node: NodeDef) -> Callable[..., Any] | None:
        return self.custom.get(node.name) or self.custom.get(node.op)


def trace_block(block: Block, library: Library, *inputs: Tensor) -> list[Tensor]:
    interpreter = _Interpreter(library, eager=False)
    scope: Scope = {name: [x] for name, x in zip(block.parameters, inputs, strict=True)}
    put_off = []
    for step in block.steps:
        try:
            interpreter.run_step(step, scope)
        except DataDependentError:
            is_branch = isinstance(step, NodeDef) and step.op == "Switch"
            scope.update(dict.fromkeys(_products(step), Absent.UNDECIDED if is_branch else Absent.LATER))
        if any(_is_put_off(scope[name]) for name in _products(step)):
            put_off.append(step)
    late = [port for port in block.results if _is_put_off(scope[port.node])]
    computed = dict(zip(late, _finish_on_host(put_off, late, scope, library), strict=True)) if late else {}
    return [computed[port] if port in computed else _output(scope, port) for port in block.results]


def _finish_on_host(steps: list[Step], ports: list[Port], scope: Scope, library: Library) -> list[Tensor]:
    read = dict.fromkeys(name for step in steps for name in sources(step))
    traced = {name: scope[name] for name in read if not _is_put_off(scope[name])}
    inputs: list[Tensor] = []

    def collect(x: Tensor) -> Tensor:
        inputs.append(x)
        return x

    _map_tensors(traced, collect)

    def finish(*arrays: Array) -> list[Array]:
        remaining = iter(arrays)
        with changed(trace=Trace()):  # in which every tensor is known
            real = _map_tensors(traced, lambda _: asarray(next(remaining)))
            _Interpreter(library, eager=True).run(steps, real)
            return [known(_output(real, port)) for port in ports]

    nodes = list(nodes_in(steps))
    commonest = ", ".join(name for name, _ in Counter(node.op for node in nodes).most_common(3))
    with origin(steps[0].name):
        label = f"{len(nodes)} ops that depend on the data, from {nodes[0].op} (mostly {commonest})"
        return on_host(label, finish, inputs, [((), UNKNOWN)] * len(ports), random=True)


def _map_tensors(scope: Mapping[str, Results], function: Callable[[Tensor], Tensor]) -> Scope:
    def convert(value: Value | Absent) -> Value | Absent:
        if isinstance(value, TensorList):
            return replace(value, items=tuple(None if x is None else function(x) for x in value.items))
        return function(value) if isinstance(value, Tensor) else value

    return {
        name: results if isinstance(results, Absent) else list(map(convert, results))
        for name, results in scope.items()
    }


def _products(step: Step) -> Sequence[str]:
    return step.exits if isinstance(step, Loop) else (step.name,)


def _is_put_off(results: Results) -> bool:
    return results is Absent.LATER or results is Absent.UNDECIDED


def _read(scope: Scope, port: Port) -> Value | Absent:
    if port.node not in scope:
        raise damaged(f"node {port.node!r} is used outside its loop")
    results = scope[port.node]
    if isinstance(results, Absent):
        return results
    if port.position >= len(results):
        raise damaged(f"node {port.node!r} has no result {port.position}")
    return results[port.position]


def _output(scope: Scope, port: Port) -> Tensor:
    if not isinstance(value := _read(scope, port), Tensor):
        what = "a list of tensors" if isinstance(value, TensorList) else "on a branch that was not taken"
        raise InputError(f"output {port.node!r} has no array to give: it is {what}.")
    return value


class _Interpreter:
    def __init__(self, library: Library, eager: bool) -> None:
        self._library, self._eager = library, eager
        self._budget = Budget(library.functions)

    def run(self, steps: Sequence[Step], scope: Scope) -> None:
        for step in steps:
            self.run_step(step, scope)

    def run_step(self, step: Step, scope: Scope) -> None:
        self._budget.spend()
        if isinstance(step, NodeDef) and step.op == "Merge":
            scope[step.name] = _merge(step, scope)
            return
        inputs = [_read(scope, port) for port in step.inputs]
        # Waiting for a node matters only in that it may be dead.
        waits = [results for name in step.controls if (results := scope.get(name)) is not Absent.LATER]
        for absent in (Absent.DEAD, Absent.UNDECIDED, Absent.LATER):
            if any(item is absent for item in (*inputs, *waits)):
                scope.update(dict.fromkeys(_products(step), absent))
                return
        if isinstance(step, Loop):
            self._run_loop(step, scope)
        else:
            with inside(step.name, f"node {step.name!r} ({step.op})", "inputs or attributes"):
                scope[step.name] = self._compute(step, inputs)

    def _watch(self, name: str, condition: Block, body: Block, outside: Mapping[Port, Tensor]) -> LoopWatch:
        def compute(node: NodeDef, inputs: list[Tensor]) -> Sequence[Any]:
            if functions_of(node) or self._library.custom_for(node):
                return []
            with inside(node.name, f"node {node.name!r} ({node.op})", "inputs or attributes"):
                return self._apply(node, inputs)

        nodes = len(body.steps) + 1
        return LoopWatch(self._budget, name, nodes, partial(goes_on, condition, body, outside, compute))

    def _run_loop(self, loop: Loop, scope: Scope) -> None:
        nodes = [step for step in loop.steps if isinstance(step, NodeDef)]
        conditions = [node.name for node in nodes if node.op == "LoopCond"]
        if len(conditions) != 1:
            raise damaged(f"loop {loop.name!r} has {len(conditions)} conditions")
        back_edges = {node.name for node in nodes if node.op == "NextIteration"}
        steps, later_steps = loop.steps, [_after_first_turn(step, back_edges) for step in loop.steps]
        carried: Scope = {}
        test, body = as_functions(loop, conditions[0])
        outside = {port: x for port in loop.inputs if isinstance(x := _read(scope, port), Tensor)}
        watch = self._watch(loop.name, test, body, outside)
        while True:
            turn: Scope = ChainMap(carried, scope)
            self.run(steps, turn)
            condition = _read(turn, Port(conditions[0]))
            if not (isinstance(condition, Tensor) and known(condition).all()):
                scope.update({name: turn[name] for name in loop.exits})
                return
            watch.turn([_read(turn, Port(name)) for name in body.parameters])
            carried = {name: turn[name] for name in back_edges}
            steps = later_steps

    def _compute(self, node: NodeDef, inputs: list[Any]) -> Results:
        results = self._apply(node, inputs)
        if self._eager and node.op not in BUILT_IN:
            # Values are computed at once, so that a long loop holds only its latest ones.
            nodes = tuple(x.node for x in results if isinstance(x, Tensor))
            arrays = iter(evaluate(Graph((), nodes), ()))
            return [asarray(next(arrays)) if isinstance(x, Tensor) else x for x in results]
        return results

    def _apply(self, node: NodeDef, inputs: list[Any]) -> list[Any]:
        match node.op:
            case "Const":
                return [asarray(self._library.weights[node.name])]
            case "Enter" | "Exit" | "LoopCond" | "NextIteration":
                return inputs
            case "Switch":
                value, condition = inputs
                return [Absent.DEAD, value] if known(condition).all() else [value, Absent.DEAD]
        if custom := self._library.custom_for(node):
            result = call_custom(custom, inputs, CustomLayer(node.name, node.attributes))
        else:
            definition = OPS[node.op]
            given = {
                name: self._bind(value)
                for name, value in node.attributes.items()
                if name in definition.attributes
            }
            if definition.function is while_:
                given["body"] = self._watched_body(node)
            result = definition.function(*inputs, **given)
        return list(result) if isinstance(result, list | tuple) else [result]

    def _watched_body(self, node: NodeDef) -> Callable[..., list[Value | Absent]]:
        condition, body = (node.attributes[role].name for role in ("cond", "body"))
        watch = self._watch(node.name, self._library.functions[condition], self._library.functions[body], {})

        def call(*values: Value) -> list[Value | Absent]:
            watch.turn(values)
            return self._call(body, *values)

        return call

    def _bind(self, attribute: Any) -> Any:
        if isinstance(attribute, list):
            return list(map(self._bind, attribute))
        return partial(self._call, attribute.name) if isinstance(attribute, FunctionName) else attribute

    def _call(self, name: str, *arguments: Value) -> list[Value | Absent]:
        self._budget.spend_on_call(name)
        block = self._library.functions[name]
        scope: Scope = {name: [value] for name, value in zip(block.parameters, arguments, strict=True)}
        self.run(block.steps, scope)
        return [_read(scope, port) for port in block.results]


def _after_first_turn(step: Step, back_edges: set[str]) -> Step:
    """A loop variable's Merge then hears only from its NextIteration."""
    if isinstance(step, Loop) or step.op != "Merge":
        return step
    return replace(step, inputs=tuple(port for port in step.inputs if port.node in back_edges) or step.inputs)


def _merge(node: NodeDef, scope: Scope) -> Results:
    """The input that is alive, and its position. In a loop's first turn, no NextIteration has arrived."""
    arrived = [(index, _read(scope, port)) for index, port in enumerate(node.inputs) if port.node in scope]
    if any(value is Absent.LATER or value is Absent.UNDECIDED for _, value in arrived):
        return Absent.UNDECIDED
    alive = [(index, value) for index, value in arrived if value is not Absent.DEAD]
    if not alive:
        return Absent.DEAD
    index, value = alive[0]
    return [value, asarray(index)]
