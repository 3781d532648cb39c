"""A function compiled once for many shapes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernlet.backends.contract import Backend
from kernlet.codegen.formulas import signature_of
from kernlet.engine.compiled import Compiled, compile_traced, trace_function
from kernlet.engine.trees import map_leaves
from kernlet.graph.assumptions import assuming
from kernlet.graph.core import DType, Shape
from kernlet.graph.extents import is_run_time, is_symbolic, substitute
from kernlet.graph.free_shapes import Place, trace_freely
from kernlet.runtime.formulas import Signature
from kernlet.support.locks import Lock

FAMILY_SIZE = 8


@dataclass
class General:
    """A function that is compiled for every shape that its signature matches."""

    signature: Signature
    compiled: Compiled  # with Extents in its shapes

    def at(self, inputs: Sequence[tuple[Shape, DType]]) -> Compiled | None:
        if (values := self.signature.match(inputs)) is None:
            return None
        compiled = self.compiled
        if not values:
            return compiled

        def number(x: Any) -> Any:
            return substitute(x, values.get) if is_symbolic(x) and not is_run_time(x) else x

        results = [
            x._replace(shape=tuple(map(number, x.shape)), size=number(x.size)) for x in compiled.results
        ]
        return replace(
            compiled,
            executable=compiled.executable.at(values),
            shapes=[shape for shape, _ in inputs],
            results=results,
            layout=map_leaves(number, compiled.layout),
        )


class Family:
    """One function, with its code for each kind of shape that it has met.

    Its free extents are those that are declared so, and those that have been seen to change.
    """

    def __init__(self, backend: Backend, threads: int | None = None, free: Collection[Place] = ()) -> None:
        self._backend, self._threads, self._free = backend, threads, set(free)
        self._needed: set[Place] = set()  # the extents whose numbers the function uses
        self._first: dict[Place, int] = {}
        self._members: list[General] = []
        self._lock = Lock()

    def compiled(
        self, function: Callable[..., Any], inputs: Sequence[tuple[Shape, DType]]
    ) -> tuple[Compiled, General | None]:
        """With the code that it is from, if that is new."""
        with self._lock:
            for general in self._members:
                if general.compiled.is_current() and (compiled := general.at(inputs)):
                    return compiled, None
            extents = {
                (number, axis): x for number, (shape, _) in enumerate(inputs) for axis, x in enumerate(shape)
            }
            self._free |= {place for place, x in extents.items() if self._first.setdefault(place, x) != x}
            general = self._compile(function, inputs, self._free & extents.keys())
            if general.signature.values:
                kept = [
                    x
                    for x in self._members
                    if not (found := x.compiled.captures) or found.is_current() or found.may_return()
                ]
                self._members = [general, *kept][:FAMILY_SIZE]
        compiled = general.at(inputs)
        assert compiled is not None
        return compiled, general

    def _compile(
        self, function: Callable[..., Any], inputs: Sequence[tuple[Shape, DType]], free: Collection[Place]
    ) -> General:
        def typed(shapes: Sequence[Shape]) -> list[tuple[Shape, DType]]:
            return [(shape, dtype) for shape, (_, dtype) in zip(shapes, inputs, strict=True)]

        traced, shapes, assumed = trace_freely(
            lambda shapes: trace_function(function, typed(shapes), self._backend),
            [shape for shape, _ in inputs],
            free if self._backend.has_free_extents else (),
            self._needed,
            lambda traced: traced.ran_user_code,
        )
        with assuming(assumed.values) as more:
            compiled = compile_traced(traced, self._backend, self._threads)
            # One sample has schedules of its own, such as matrix-vector products, and is worth its own code.
            batches = [shape[0] - 2 for shape in shapes if shape and is_symbolic(shape[0])]
            return General(
                signature_of(typed(shapes), [*assumed.conditions(), *more.conditions(), *batches]), compiled
            )
