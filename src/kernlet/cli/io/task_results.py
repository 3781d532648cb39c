"""A task's result, as lines of text."""

from typing import Any

from kernlet.support.text import printable
from kernlet.tasks import Bodies, Box, Category, Detection, Hand


def as_text(result: Any) -> list[str]:
    if isinstance(result, Bodies):
        people = (f"person {person.pose.score:.1%}  {_corners(person.box)}" for person in result.people)
        return [f"people cover {result.mask.mean():.1%} of the picture", *people]
    return list(map(_line, result)) or ["nothing found"]


def _line(item: Any) -> str:
    if isinstance(item, Category):
        return f"{item.score:6.1%}  {printable(item.label)}"
    name = (
        printable(item.label) if isinstance(item, Detection) else "hand" if isinstance(item, Hand) else "face"
    )
    return f"{name} {item.score:.1%}  {_corners(item.box)}"


def _corners(box: Box) -> str:
    return "from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box)
