"""What the stand-ins need to know while the user's layers are traced."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from kernlet.engine.context import Trace, changed
from kernlet.formats.keras.versions import NEWEST, KerasVersion


@dataclass(eq=False)
class Run:
    """A layer is run twice: blank, to see which weights it makes, and then with those of the file."""

    version: KerasVersion
    # By number: a custom layer's weight, or all of a built-in layer's by name. None in the blank run.
    weights: dict[int, Any] | None = None
    clock: Iterator[int] = field(default_factory=itertools.count)


RUN: ContextVar[Run | None] = ContextVar("run", default=None)
SKETCH = Run(NEWEST)  # the blank run of all that a script makes itself, which gives only shapes


@contextmanager
def running(run: Run) -> Iterator[None]:
    token = RUN.set(run)
    try:
        yield
    finally:
        RUN.reset(token)


@contextmanager
def sketching() -> Iterator[None]:
    """Unless a run is under way."""
    if RUN.get():
        yield
    else:
        with changed(trace=Trace()), running(SKETCH):
            yield
