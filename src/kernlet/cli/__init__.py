"""The `kernlet` command: parse, call the library, print."""

import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Annotated

import typer

from kernlet import KernletError, __version__
from kernlet.cli.commands.bench import bench
from kernlet.cli.commands.check import check
from kernlet.cli.commands.convert import convert
from kernlet.cli.commands.describe import backends, cache, info
from kernlet.cli.commands.export import export
from kernlet.cli.commands.run import run
from kernlet.cli.commands.train import train
from kernlet.cli.commands.vision import classify, faces, hands, landmarks, objects, segment
from kernlet.cli.io.terminal import say, warn, with_flags

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_TASKS = classify, faces, landmarks, hands, objects, segment
for command in run, info, bench, check, convert, export, train, backends, cache, *_TASKS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"kernlet {__version__}")
        raise typer.Exit


@app.callback()
def kernlet(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run Keras and TensorFlow.js models without TensorFlow."""


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the terminal cannot encode
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: warn(f"Warning: {with_flags(str(message))}")
            app(arguments, prog_name="kernlet")
    except KernletError as error:
        warn(f"{type(error).__name__}: {with_flags(str(error))}")
        sys.exit(1)
