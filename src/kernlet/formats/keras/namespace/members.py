"""What the namespace holds: modules, functions and constants, by their full names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Defined = TypeVar("Defined", bound=Callable[..., Any])

VERSION_1 = "tensorflow.compat.v1"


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


def tensorflow(*names: str) -> Callable[[Defined], Defined]:
    """For what TensorFlow 1 and 2 both have."""
    return function(*(f"{root}.{name}" for root in ("tensorflow", VERSION_1) for name in names))
