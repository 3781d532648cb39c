"""The regular expressions that mean the same to Python's `re` as to TensorFlow's RE2, once translated.

They are alternatives of characters and classes, without groups. Each has at most one repetition, so that no
pattern in a file can make the search take exponential time.
"""

import re

from kernlet.support.errors import UnsupportedError

_ESCAPE = r"\\[ -/:-@\[-`{-~]|\\[dwstnrf]"
_PIECE = re.compile(
    rf"(?P<anchor>[$^|])|(?P<atom>\[\^?+(?:{_ESCAPE}|[^\\\[\]])+\]|{_ESCAPE}|\\[DWS]|[^\\\[(){{*+?])"
    r"(?P<repeat>[*+?]?)"
)
_SPACES = r"\t\n\f\r "  # RE2's \s lacks the vertical tab


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """One that can match nothing is refused too, as the two go on from such a match in different ways."""
    translated, position, repeats, needed = [], 0, 0, 0
    whole = pattern + "|"
    while position < len(whole):
        piece = _PIECE.match(whole, position)
        if not piece or "--" in piece[0] or repeats > 1 or (piece[0] == "|" and not needed):
            raise _refusal(pattern)
        position = piece.end()
        if piece["anchor"]:
            translated.append(r"\Z" if piece[0] == "$" else piece[0])
            repeats, needed = (0, 0) if piece[0] == "|" else (repeats, needed)
        else:
            translated.append(_atom(piece["atom"]) + piece["repeat"])
            repeats, needed = repeats + bool(piece["repeat"]), needed + (piece["repeat"] in ("", "+"))
    if translated.pop() != "|":  # a last backslash has escaped it
        raise _refusal(pattern)
    try:
        return re.compile("".join(translated), re.ASCII)
    except re.error as problem:
        raise _refusal(pattern) from problem


def _atom(atom: str) -> str:
    if not atom.startswith("["):
        return {r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]"}.get(atom, atom)
    # Python reserves && and its like inside a class.
    inside = {r"\s": r"\t\n\f\r\x20", "&": r"\&", "|": r"\|", "~": r"\~"}
    if re.search(r"\\s-[^\]]", atom):
        raise _refusal(atom)
    return re.sub(r"\\.|[&|~]", lambda found: inside.get(found[0], found[0]), atom)


def _refusal(pattern: str) -> UnsupportedError:
    return UnsupportedError(
        f"the pattern {pattern!r} is more than alternatives of characters and classes, each with at most one "
        "of *, + and ?. Supply the op with custom=."
    )
