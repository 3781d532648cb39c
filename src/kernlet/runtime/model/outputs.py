"""The result of a model that has several outputs, or was asked for a list of them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, SupportsIndex


class Outputs(tuple[Any, ...]):
    """A tuple of arrays that can also be indexed by an output's name."""

    names: tuple[str, ...]
    _aliases: Mapping[str, str]

    def __new__(cls, arrays: Iterable[Any], names: tuple[str, ...], aliases: Mapping[str, str]) -> Self:
        outputs = super().__new__(cls, arrays)
        outputs.names, outputs._aliases = names, aliases
        return outputs

    def _make(self, arrays: Iterable[Any]) -> Self:
        """As a named tuple has, so that `jit` can return one."""
        return type(self)(arrays, self.names, self._aliases)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self), self.names, self._aliases

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        name = key if key in self.names else self._aliases.get(key)
        if name is None or name not in self.names:
            raise KeyError(f"there is no output {key!r}. The outputs are {list(self.names)}.")
        return super().__getitem__(self.names.index(name))
