"""Printing. Names come from files, so nothing here reads markup or lets a control character through."""

import json
import re
import sys
from contextlib import suppress

from rich.console import Console
from rich.progress import Progress

from kernlet.support.errors import InputError
from kernlet.support.text import printable


def say(text: str = "") -> None:
    _print(_harmless(text))


def warn(text: str) -> None:
    print(_harmless(text), file=sys.stderr)


def say_json(document: object) -> None:
    _print(json.dumps(document, allow_nan=False))


def progress_bar() -> Progress:
    """What is printed goes above the bar if they share a terminal, and otherwise stays on stdout."""
    console, is_shared = Console(stderr=True), Console().is_terminal
    return Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=is_shared
    )


def with_flags(message: str) -> str:
    """The library's advice names Python arguments."""
    arguments = re.findall(
        r"\b(batch_size|custom|inputs|outputs|shape|signature|trained_with|weights)s?=", message
    )
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in dict.fromkeys(arguments))
    return f"{message} On the command line: {flags}." if flags else message


def _print(text: str) -> None:
    """Flushed, so that a full disk is known before a job's journal is deleted."""
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as after `| head`: Typer ends quietly, with status 1
        raise
    except OSError as problem:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits
        raise InputError(f"cannot write the standard output: {problem.strerror or problem}") from problem


def _harmless(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
