"""What the caller of `load` may tell a reader."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernlet.errors import InputError


@dataclass(frozen=True)
class Options:
    weights: Path | bytes | None = None  # where the architecture is a separate JSON
    outputs: tuple[str, ...] | None = None  # layers or nodes to return instead of the model's outputs
    custom: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by layer, class or op name
    trained_with: str | None = None
    # For a model that came from a URL: fetches a file that lies beside it there, by its relative path.
    fetch_beside: Callable[[str], Path] | None = None


DEFAULTS = Options()


def check_trained_with(trained_with: object) -> None:
    if trained_with not in (None, "theano", "tensorflow"):
        raise InputError(f"trained_with must be 'theano', 'tensorflow' or None, got {trained_with!r}.")
