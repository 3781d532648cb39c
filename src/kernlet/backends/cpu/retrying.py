"""Winograd's convs are right only for moderate values. A run that meets others is repeated without them."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

from kernlet.backends.executable import Executable, Step
from kernlet.errors import IndexingError
from kernlet.graph.core import Array


class Retrying(Executable):
    """`compile_direct` is called when first needed, as most models never meet a NaN."""

    def __init__(self, winograd: Executable, compile_direct: Callable[[], Executable]) -> None:
        self._winograd, self._direct = winograd, functools.cache(compile_direct)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        # A Program has one error word. If it was a bad index that set it, the second run says so again.
        with suppress(IndexingError):
            return self._winograd.run(inputs)
        return self._direct().run(inputs)

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        with suppress(IndexingError):
            self._winograd.run(inputs)
            return self._winograd.profile(inputs)
        return self._direct().profile(inputs)

    def host_steps(self) -> list[str]:
        return self._winograd.host_steps()
