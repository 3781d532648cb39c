"""Keeps an executable up to date with its parameters, by loading the same code with their new values."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from kernlet.graph.assumptions import assumed_values
from kernlet.graph.core import Array, Graph
from kernlet.graph.parameters import AssumptionError, Parameter, Snapshot, Variable, snapshot
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.formulas import Values
from kernlet.support.locks import Lock

Binder: TypeAlias = Callable[[Snapshot], Executable]


def following_weights(graph: Graph, bind: Binder, compile_again: Callable[[Values], Binder]) -> Executable:
    """`compile_again` is for weights that break what a pass counted on, and gives code for one shape."""
    variables = {node.op.variable for node in graph.all_nodes() if isinstance(node.op, Parameter)}
    if not variables:
        return bind({})
    if assumed_values():
        return _ForAnyShape(variables, bind, compile_again)
    return _Reloading(variables, bind, lambda: compile_again({}))


class _Reloading(Executable):
    """A run has the values from before an assignment, or those from after it, and never some of each."""

    def __init__(self, variables: set[Variable], bind: Binder, compile_again: Callable[[], Binder]) -> None:
        self._variables, self._bind, self._compile_again = variables, bind, compile_again
        self._values: Snapshot = {}
        self._lock = Lock()
        self._reload()

    def _reload(self) -> None:
        with self._lock:
            while (latest := snapshot(self._variables))[1] != self._values:
                try:
                    self._use(self._bind(latest[1]))
                    self._values = latest[1]
                except AssumptionError:
                    self._bind = self._compile_again()
            self._epoch = latest[0]

    def _use(self, executable: Executable) -> None:
        self._executable = executable
        self._direct = executable.direct_call() or (lambda x: executable.run([x])[0])

    def current(self) -> Executable:
        if self._epoch != Variable.epoch:
            self._reload()
        return self._executable

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self.current().run(inputs)

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        return self.current().profile(inputs)

    def host_steps(self) -> list[str]:
        return self._executable.host_steps()

    def direct_call(self) -> Callable[[Array], Array]:
        def call(x: Array) -> Array:
            if self._epoch != Variable.epoch:
                self._reload()
            return self._direct(x)

        return call


class _ForAnyShape(Executable):
    """Its shapes each follow the weights, and share what is loaded for them."""

    def __init__(
        self, variables: set[Variable], bind: Binder, compile_again: Callable[[Values], Binder]
    ) -> None:
        self._variables, self._bind, self._compile_again = variables, bind, compile_again
        self._values: Snapshot = {}
        self._lock = Lock()

    def _loaded(self, values: Snapshot) -> Executable:
        with self._lock:
            if values != self._values:
                self._executable, self._values = self._bind(values), values
            return self._executable

    def current(self) -> Executable:
        return self._loaded(snapshot(self._variables)[1])

    def at(self, values: Values) -> Executable:
        return _Reloading(
            self._variables, lambda x: self._loaded(x).at(values), lambda: self._compile_again(values)
        )

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        raise AssertionError("it needs a shape")

    profile = run  # type: ignore[assignment]
