"""Winograd's convs and narrowed integers are right only for moderate values, and report any other."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

from kernlet.runtime.artifact import Array
from kernlet.runtime.executable import Executable, Step
from kernlet.support.errors import IndexingError, UnsupportedError


class Retrying(Executable):
    """Repeats such a run with the general code, which is compiled only then, as most models never need it."""

    def __init__(self, quick: Executable, compile_general: Callable[[], Executable]) -> None:
        self._quick, self._general = quick, functools.cache(compile_general)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        # An Artifact has one error word. If another failure set it, the second run says so again.
        with suppress(IndexingError, UnsupportedError):
            return self._quick.run(inputs)
        return self._general().run(inputs)

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        with suppress(IndexingError, UnsupportedError):
            self._quick.run(inputs)
            return self._quick.profile(inputs)
        return self._general().profile(inputs)

    def host_steps(self) -> list[str]:
        return self._quick.host_steps()
