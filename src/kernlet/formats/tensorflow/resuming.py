"""Compiles the rest of a graph while it runs, once the host has found the shapes that depend on the data.

So the network that follows a TextVectorization is not interpreted, however long the texts turn out to be.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernlet.engine.compiled import Compiled
from kernlet.engine.context import resolve_device
from kernlet.engine.families import Family
from kernlet.formats.tensorflow.blocks import Block, Loop, Step, functions_of, needed_by, nodes_in, products
from kernlet.formats.tensorflow.graphdef import NodeDef
from kernlet.formats.tensorflow.host import needs_values
from kernlet.formats.tensorflow.registry import Table
from kernlet.graph.core import Array
from kernlet.runtime.recent import Cache

COSTLY = re.compile("MatMul|Conv|Einsum|While|LSTM|GRU")  # ops that are worth the time to compile
CAPACITY = 32  # shapes


def divided(steps: list[Step], ops: Table, functions: Mapping[str, Block]) -> tuple[list[Step], list[Step]]:
    """Those up to the last that needs its inputs' values, and the rest, if that is worth compiling."""

    def within(outer: Iterable[Step], seen: set[str]) -> Iterator[NodeDef]:
        for node in nodes_in(outer):
            yield node
            for name in set(functions_of(node)) - seen:
                seen.add(name)
                yield from within(functions[name].steps, seen)

    def stays(step: Step) -> bool:
        return any(node.op in ops and needs_values(ops[node.op].function) for node in within([step], set()))

    first = needed_by((name for step in steps if stays(step) for name in products(step)), steps)
    names = {step.name for step in first}
    rest = [step for step in steps if step.name not in names]
    is_costly = any(isinstance(step, Loop) or COSTLY.search(step.op) for step in rest)
    return (first, rest) if first and is_costly else (steps, [])


class Resumed:
    """It has one thread, as a host step is not told how many its model may use."""

    def __init__(self, backend: str) -> None:
        self._backend, self._cache = backend, Cache[Compiled](CAPACITY)

    def __reduce__(self) -> tuple[type["Resumed"], tuple[str]]:
        return Resumed, (self._backend,)

    def run(self, function: Callable[..., Any], settings: Hashable, inputs: Sequence[Array]) -> list[Array]:
        """`function` takes a tensor for each input, and is the same whenever the `settings` are."""
        types, families = tuple((x.shape, x.dtype) for x in inputs), self._cache.families
        kind = settings, *((x.ndim, x.dtype) for x in inputs)

        def build() -> Compiled:
            families[kind] = family = families.pop(kind, None) or Family(resolve_device(self._backend), 1)
            if len(families) > CAPACITY:
                del families[next(iter(families))]
            return family.compiled(function, types)[0]

        compiled = self._cache.find((settings, types)) or self._cache.add((settings, types), build)
        return compiled.executable.run([np.require(x, requirements=["C", "A"]) for x in inputs])
