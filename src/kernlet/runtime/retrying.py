"""Winograd's convs and narrowed integers are right only for moderate values, and report any other."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

from kernlet.runtime.artifact import Array
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.formulas import Values
from kernlet.support.errors import IndexingError, UnsupportedError


class Retrying(Executable):
    """Repeats such a run with the general code, which is compiled only then, as most models never need it."""

    def __init__(self, quick: Executable, compile_general: Callable[[Values], Executable]) -> None:
        self.quick, self._compile_general = quick, compile_general
        self._general = functools.cache(lambda: compile_general({}))

    def at(self, values: Values) -> Executable:
        compile_general = self._compile_general
        return Retrying(self.quick.at(values), lambda _: compile_general(values))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        # An Artifact has one error word. If another failure set it, the second run says so again.
        with suppress(IndexingError, UnsupportedError):
            return self.quick.run(inputs)
        return self._general().run(inputs)

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        with suppress(IndexingError, UnsupportedError):
            self.quick.run(inputs)
            return self.quick.profile(inputs)
        return self._general().profile(inputs)

    def host_steps(self) -> list[str]:
        return self.quick.host_steps()
