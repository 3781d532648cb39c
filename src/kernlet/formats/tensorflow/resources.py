"""Variables and tables, turned from handles that ops write through into values that they pass on.

Each op that takes a handle gets the resource's latest value instead, and one that writes returns the next.
The graph is then a pure function, whose ops may be put off, repeated or dropped like any others.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from kernlet.formats.tensorflow.blocks import functions_of
from kernlet.formats.tensorflow.graphdef import Function, FunctionName, NodeDef, Port
from kernlet.formats.tensorflow.ops.resources import ASSIGNMENTS, HANDLES, HIDDEN_WRITE, WRITES

LOOPS = ("While", "StatelessWhile")
DEFAULT_CONTAINER = "localhost"


def resource_name(node: NodeDef) -> str:
    """Nodes of one name are the same resource, if they are in the same container."""
    name, container = str(node.attributes.get("shared_name") or node.name), node.attributes.get("container")
    return name if container in (None, "", DEFAULT_CONTAINER) else f"{container}:{name}"


class Functions(dict[str, Function]):
    """The bodies of loops and branches, made pure when they are first asked for."""

    def __init__(self, function: Callable[[str], Function]) -> None:
        self._source = function
        self._latest: dict[str, dict[int, Port]] = {}

    def __missing__(self, name: str) -> Function:
        source = self._source(name)
        flow = Flow(self, source.resources)
        nodes = flow.follow(source.nodes)
        self._latest[name] = {
            source.parameters.index(key): flow.latest[key] for key in flow.written if key in source.resources
        }
        self[name] = replace(source, nodes=nodes, results=tuple(map(flow.value_at, source.results)))
        return self[name]

    def written(self, name: str) -> dict[int, Port]:
        """The last values of the parameters that it writes to."""
        self[name]
        return self._latest[name]

    def also_returning(self, places: list[int], function: FunctionName) -> FunctionName:
        body, written = self[function.name], self.written(function.name)
        more = (written.get(place, Port(body.parameters[place])) for place in places)
        self[name := f"{function.name} with {places}"] = replace(body, results=(*body.results, *more))
        return FunctionName(name)


class Flow:
    def __init__(self, functions: Functions, parameters: tuple[str, ...] = ()) -> None:
        self._functions = functions
        self._handles = {Port(name): name for name in parameters}
        self._served: set[str] = set()  # reads and writes, which nothing has to wait for any more
        self.first = {name: name for name in parameters}  # the node that stands for each one's first value
        self.latest = {name: Port(name) for name in parameters}
        self.written: dict[str, None] = {}

    def value_at(self, port: Port) -> Port:
        return self.latest[self._handles[port]] if port in self._handles else port

    def follow(self, nodes: Mapping[str, NodeDef]) -> dict[str, NodeDef]:
        """They are in the order in which they run."""
        return {name: self._pure(node) for name, node in nodes.items()}

    def _pure(self, node: NodeDef) -> NodeDef:
        if node.op in HANDLES:
            self._handles[Port(node.name)] = key = resource_name(node)
            self.latest.setdefault(key, Port(self.first.setdefault(key, node.name)))
            return node
        keys = [self._handles.get(port) for port in node.inputs]
        if any(keys) or not self._served.isdisjoint(node.controls):
            controls = tuple(name for name in node.controls if name not in self._served)
            node = replace(node, inputs=tuple(map(self.value_at, node.inputs)), controls=controls)
        if node.op == "ReadVariableOp" and keys[0]:
            self._served.add(node.name)
        if node.op in WRITES:
            return self._write(node, keys[0])
        if node.op in ("Identity", "IdentityN", "RefIdentity", *LOOPS):
            self._handles |= {Port(node.name, place): key for place, key in enumerate(keys) if key}
        if callees := functions_of(node):
            return self._control(node, keys, callees)
        return node

    def _note(self, key: str, port: Port) -> None:
        self.latest[key], self.written[key] = port, None

    def _write(self, node: NodeDef, key: str | None) -> NodeDef:
        if key is None:
            return replace(node, op=HIDDEN_WRITE, attributes={})
        self._note(key, Port(node.name))
        self._handles[Port(node.name)] = key  # in TensorFlow 1, it returns the variable
        self._served.add(node.name)
        return (
            replace(node, op="Identity", inputs=node.inputs[1:], attributes={})
            if node.op in ASSIGNMENTS
            else node
        )

    def _control(self, node: NodeDef, keys: list[str | None], callees: list[str]) -> NodeDef:
        """A loop returns its variables anyway. A branch gets a result for each resource that it writes to."""
        places = sorted({place for name in callees for place in self._functions.written(name)})
        is_loop = node.op in LOOPS
        written = [keys[place + (not is_loop)] for place in places]
        if None in written or (is_loop and self._functions.written(node.attributes["cond"].name)):
            return replace(node, op=HIDDEN_WRITE, attributes={})
        count = len(self._functions[callees[0]].results)
        for number, key in enumerate(filter(None, written)):
            self._note(key, Port(node.name, places[number] if is_loop else count + number))
        self._served.update([node.name] if places else ())
        if is_loop or not places:
            return node
        return replace(
            node,
            attributes={
                name: _mapped(partial(self._functions.also_returning, places), x)
                for name, x in node.attributes.items()
            },
        )


def _mapped(function: Callable[[FunctionName], FunctionName], attribute: object) -> object:
    if isinstance(attribute, list):
        return [_mapped(function, item) for item in attribute]
    return function(attribute) if isinstance(attribute, FunctionName) else attribute
