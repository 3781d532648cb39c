"""The commands, their arguments and their flags, as lines for a pin."""

import inspect
import re
import typing
from enum import Enum

import typer

from kernlet.cli import app


def lines():
    yield from _command("kernlet", typer.main.get_command(app))


def _command(name, command):
    """Its arguments are written as a signature, with any flag that it cannot do without as a keyword."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = [each for each in command.params if each.param_type_name == "option"]
    positional = [
        re.sub(r"\W", "", each.metavar or each.name) + ("" if each.required else "=None")
        for each in arguments
    ]
    required = [each.name for each in flags if each.required]
    parameters = [*positional, *(["/"] if positional else []), *(["*"] if required else []), *required]
    yield f"{name}({', '.join(parameters)})"

    kinds = typing.get_type_hints(inspect.unwrap(command.callback))  # Typer's own differ by its version
    for place, argument in enumerate(arguments, 1):
        yield from _values(f"{name} argument {place}", argument, kinds[argument.name])
    for flag in flags:
        for spelling in (*flag.opts, *flag.secondary_opts):
            yield from _values(f"{name} {spelling}", flag, kinds[flag.name])
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


def _values(name, parameter, kind):
    yield from (f"{name} takes {value}" for value in _accepted(kind))
    if parameter.default is not None and parameter.default is not False:
        yield f"{name} is by default {parameter.default}"
    if parameter.multiple or parameter.nargs == -1:
        yield f"{name} may be repeated"


def _accepted(kind):
    if parts := typing.get_args(kind):
        return [value for part in parts if part is not type(None) for value in _accepted(part)]
    if isinstance(kind, str):  # in a Literal
        return [f'"{kind}"']
    if issubclass(kind, Enum):
        return [f'"{choice.value}"' for choice in kind]
    return [{bool: "no value", int: "a whole number", float: "a number"}.get(kind, "text")]
