"""Parses a script or a notebook, without the commands that only IPython knows."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# What takes the place of each kind of command.
COMMANDS = (
    (r"^(\s*)%time +", r"\1"),
    (r"^(\s*[\w, ]+=)\s*[!%].*", r"\1 get_ipython()"),  # which fails if its result is needed
    (r"^(\s*)([!%?]|(pip3?|conda|cd|ls) |[\w.]+\?+\s*$).*", r"\1pass"),
)


def trees_of(path: Path, text: bytes) -> Iterator[tuple[str, ast.Module]]:
    """Each with its place, for messages."""
    if path.suffix != ".ipynb":
        try:
            yield "", ast.parse(text, path)
        except SyntaxError:  # Colab keeps a notebook's commands when it exports one
            yield "", _without_commands(text.decode("utf-8-sig"), path)
        return
    for number, cell in enumerate(json.loads(text)["cells"], start=1):
        with suppress(SyntaxError):  # such a cell never ran
            if cell["cell_type"] == "code":
                yield f"cell {number}, ", _without_commands("".join(cell["source"]), path)


def _without_commands(text: str, path: Path) -> ast.Module:
    """Only lines that Python rejects are changed, as a formula may go on with `%n` too."""
    lines = text.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), path)
        except SyntaxError as problem:
            at = min(problem.lineno or 1, len(lines)) - 1
            edits = (re.sub(pattern, other, lines[at]) for pattern, other in COMMANDS)
            if (edited := next((x for x in edits if x != lines[at]), None)) is None:
                raise
            while lines[at].rstrip().endswith("\\") and at + 1 < len(lines):
                lines[at], at, edited = edited, at + 1, ""
            lines[at] = edited
