"""Traces a whole block.

A node that cannot be traced, as its shape has no bound until the data comes, is put off with all that follows
from it. Together those nodes become one host step, which is the same interpreter, run on the real values.
That hands the nodes after the last such one back to the compiler: see `resuming.py`.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, count
from typing import Any

from kernlet.engine.context import CONTEXT, Trace, changed
from kernlet.engine.tensor import Tensor, asarray, is_known, known
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.blocks import (
    Block,
    Step,
    needed_by,
    nodes_in,
    products,
    sources,
)
from kernlet.formats.tensorflow.graphdef import Port
from kernlet.formats.tensorflow.interpreter import Interpreter, Library
from kernlet.formats.tensorflow.resuming import Resumed, divided
from kernlet.formats.tensorflow.scopes import (
    Scope,
    is_put_off,
    map_tensors,
    output_at,
    read_port,
    tensors_in,
    values_of,
)
from kernlet.formats.tensorflow.tensor_list import TensorList
from kernlet.graph.core import UNKNOWN, Array, origin
from kernlet.graph.extents import is_symbolic, surely

MOST_SETTINGS = 64  # elements of a constant that a resumed graph is compiled for


def trace_block(block: Block, library: Library, *inputs: Tensor) -> list[Tensor]:
    scope: Scope = {name: [x] for name, x in zip(block.parameters, inputs, strict=True)}
    return _trace_steps(block.steps, block.results, scope, library)


def _trace_steps(steps: list[Step], results: Sequence[Port], scope: Scope, library: Library) -> list[Tensor]:
    put_off = Interpreter(library, eager=False).run(steps, scope, may_put_off=True)
    late = [port for port in results if is_put_off(scope[port.node])]
    put_off = needed_by([port.node for port in late], put_off)
    computed = dict(zip(late, _finish_on_host(put_off, late, scope, library), strict=True)) if late else {}
    return [computed[port] if port in computed else output_at(scope, port) for port in results]


def compute_block(block: Block, library: Library) -> list[Any]:
    """Now, for one without parameters. Its results are arrays, tables, or None for unset variables."""
    scope: Scope = {}
    with changed(trace=Trace()):
        Interpreter(library, eager=True).run(block.steps, scope)
        return [known(x) if isinstance(x := read_port(scope, port), Tensor) else x for port in block.results]


def _finish_on_host(steps: list[Step], ports: list[Port], scope: Scope, library: Library) -> list[Tensor]:
    read = dict.fromkeys(name for step in steps for name in sources(step))
    traced = {name: scope[name] for name in read if not is_put_off(scope[name])}
    inputs = tensors_in(traced)
    first, rest = divided(steps, library.dialect.ops, library.functions)
    resume = _resumption(rest, ports, traced, library)

    def finish(*arrays: Array) -> list[Array]:
        remaining = iter(arrays)
        with changed(trace=Trace()):  # in which every tensor is known
            real, interpreter = (
                map_tensors(traced, lambda _: asarray(next(remaining))),
                Interpreter(library, eager=True),
            )
            interpreter.run(first, real)
            if (results := resume(real)) is not None:
                return results
            interpreter.run(rest, real)
            return [known(output_at(real, port)) for port in ports]

    nodes = list(nodes_in(steps))
    commonest = ", ".join(name for name, _ in Counter(node.op for node in nodes).most_common(3))
    with origin(steps[0].name):
        label = f"{len(nodes)} ops that depend on the data, from {nodes[0].op} (mostly {commonest})"
        return on_host(label, finish, inputs, [((), UNKNOWN)] * len(ports), random=True)


def _resumption(
    steps: list[Step], ports: list[Port], traced: Scope, library: Library
) -> Callable[[Scope], list[Array] | None]:
    """What compiles and runs the steps, given all that they read. It gives None if it cannot."""
    backend = (CONTEXT.get().trace or Trace()).backend
    made = {name for step in steps for name in products(step)}
    wanted = [*(name for step in steps for name in sources(step)), *(port.node for port in ports)]
    read = [name for name in dict.fromkeys(wanted) if name not in made]
    early, late = [name for name in read if name in traced], [name for name in read if name not in traced]
    lists = (x for name in early for x in values_of(traced[name]) if isinstance(x, TensorList))
    if not steps or backend is None or any(is_symbolic(x.unlisted, *x.shape or ()) for x in lists):
        return lambda scope: None
    # Axes, shapes and the like must stay known. Weights are inputs, so that they may change.
    are_settings = [
        is_known(x) and (x.dtype.kind != "f" or not x.ndim) and surely(operator.le, x.size, MOST_SETTINGS)
        for x in tensors_in({name: traced[name] for name in early})
    ]
    resumed = Resumed(backend.name)

    def resume(scope: Scope) -> list[Array] | None:
        if not all(isinstance(x, Tensor) for name in late for x in values_of(scope[name])):
            return None
        given = {name: scope[name] for name in (*early, *late)}
        arrays = list(map(known, tensors_in(given)))
        fixed = dict(compress(enumerate(arrays), are_settings))

        def function(*inputs: Tensor) -> list[Tensor]:
            free, places = iter(inputs), count()
            inner = map_tensors(
                given, lambda _: asarray(fixed[at]) if (at := next(places)) in fixed else next(free)
            )
            return _trace_steps(steps, ports, inner, library)

        settings = repr([(x.shape, x.tolist()) for x in fixed.values()])
        with changed(trace=None):
            return resumed.run(function, settings, [x for at, x in enumerate(arrays) if at not in fixed])

    return resume
