"""Holding Ctrl-C back from code that it would leave broken."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A Ctrl-C inside takes effect at the end. It also serves as a decorator."""
    handler = signal.getsignal(signal.SIGINT)
    held: list[Any] = []
    try:
        if callable(handler):
            signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    except ValueError:  # not the main thread, which is the only one that is interrupted
        handler = None
    try:
        yield
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(*held[0])
