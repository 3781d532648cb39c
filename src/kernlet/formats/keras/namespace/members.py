"""What the namespace holds: modules, functions and constants, by their full names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Defined = TypeVar("Defined", bound=Callable[..., Any])


@dataclass(frozen=True)
class Module:
    name: str


@dataclass(frozen=True)
class Function:
    """It takes tensors and plain values, and can reach nothing else."""

    name: str
    call: Callable[..., Any]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.call(*arguments, **keywords)


# Those that are written out here. A keyword-only `version` gets the KerasVersion that saved the model.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
CONSTANTS: dict[str, Any] = {}


def function(*names: str) -> Callable[[Defined], Defined]:
    def register(defined: Defined) -> Defined:
        FUNCTIONS.update(dict.fromkeys(names, defined))
        return defined

    return register
