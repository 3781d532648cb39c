"""What the caller of `load` may tell a reader."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kernlet.support.errors import InputError


@dataclass(frozen=True)
class Options:
    weights: Path | bytes | None = None  # where the architecture is a separate JSON
    inputs: tuple[str, ...] | None = None  # layers or nodes whose outputs the caller gives
    outputs: tuple[str, ...] | None = None  # layers or nodes to return instead of the model's outputs
    custom: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by layer, class or op name
    trained_with: str | None = None
    signature: str | None = None  # of a SavedModel
    # For a model that came from a URL: fetches a file that lies beside it there, by its relative path.
    fetch_sibling: Callable[[str], Path] | None = None


DEFAULTS = Options()


class TrainedWith(NamedTuple):
    """Either may be empty."""

    version: str  # of Keras
    backend: str


def parse_trained_with(trained_with: object) -> TrainedWith:
    """A backend, a version of Keras, or both: "theano", "keras 3.16", "Keras 2.2.4 on TensorFlow"."""
    if trained_with is None:
        return TrainedWith("", "")
    pattern = (
        r"(?:(?:keras[ =-]*)?(?P<version>[123]\.[0-9]{1,3}(?:\.[0-9]{1,3})?(?:-tf)?)(?:,? on |[ ,]+|$))?"
        r"(?P<backend>tensorflow|theano|cntk|jax|torch)?"
    )
    match = isinstance(trained_with, str) and re.fullmatch(pattern, trained_with.strip().lower())
    if not match or not match[0]:
        raise InputError(
            "trained_with must name a backend ('theano', 'tensorflow', 'cntk', 'jax' or 'torch'), a version "
            f"of Keras ('keras 3.16'), or both ('keras 2.2.4 on theano'), got {trained_with!r}."
        )
    return TrainedWith(match["version"] or "", match["backend"] or "")


def check_trained_with(trained_with: object) -> None:
    parse_trained_with(trained_with)
