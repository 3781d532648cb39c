"""A pin is a text file of promises, one on each line. `python -m tests.promises.pins` records new ones.

A line that ends in a signature is kept by any signature that gives every old call its old meaning.
Any other line is kept only by itself.
"""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

from tests.promises import command_line, javascript_api, python_api

SOURCES = {"python_api": python_api, "command_line": command_line, "javascript_api": javascript_api}
BROKEN = (
    "A program written against a release must keep working, and these were removed, renamed, reordered or "
    "changed. Put them back:"
)
ADDED = "The API has grown. If that is meant, record it: run `python -m tests.promises.pins`."
REQUIRED = None  # in place of the text of a default


class Changes(NamedTuple):
    broken: list[str]
    added: list[str]


def path(name):
    return Path(__file__).with_name(f"{name}.txt")


def pinned(name):
    return path(name).read_text(encoding="utf-8").splitlines()


def current(name):
    return sorted(set(SOURCES[name].lines()))


def compare(old, new):
    added = [line for line in new if line not in old]
    broken = [line for line in old if line not in new and not any(_keeps(line, other) for other in added)]
    return Changes(broken, added)


def complaint(changes):
    """None if nothing has changed."""
    added = [f"+ {line}" for line in changes.added]
    if changes.broken:
        return "\n".join([BROKEN, *(f"- {line}" for line in changes.broken), *added])
    return "\n".join([ADDED, *added]) if added else None


def _keeps(old, new):
    (old_name, _, before), (new_name, _, after) = old.partition("("), new.partition("(")
    if old_name != new_name or not before or not after or old_name.endswith(" "):
        return False
    was, now = _parameters(before), _parameters(after)
    required = [ways for ways, default in now if default is REQUIRED]
    return all(
        any(ways <= new_ways and default in (REQUIRED, new_default) for new_ways, new_default in now)
        for ways, default in was
    ) and all(any(ways <= new_ways for ways, _ in was) for new_ways in required)


def _parameters(text):
    """For each, the ways to pass it (its position, its name or both), and its default.

    The name of a positional-only one is part of its position, so that swapping two of them shows.
    """
    arguments = ast.parse(f"def function({text}: pass").body[0].args
    positional = [*arguments.posonlyargs, *arguments.args]
    ways = [{(place, each.arg)} for place, each in enumerate(positional)]
    for way, each in zip(ways[len(arguments.posonlyargs) :], arguments.args, strict=True):
        way.add(each.arg)
    ways += [{each.arg} for each in arguments.kwonlyargs]
    defaults = (
        [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    )
    parameters = [
        (way, ast.unparse(default) if default else REQUIRED)
        for way, default in zip(ways, defaults, strict=True)
    ]
    if arguments.vararg:
        parameters.append(({f"* from {len(positional)}"}, "()"))
    if arguments.kwarg:
        parameters.append(({"**"}, "{}"))
    return parameters


def main():
    for name in SOURCES:
        lines = current(name)
        changes = compare(pinned(name), lines)
        if changes.broken:
            sys.exit(complaint(changes))
        path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
