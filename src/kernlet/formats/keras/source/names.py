"""The names that Keras gives to layers that have none."""

import re
from collections import Counter

from kernlet.formats.keras.source.runs import RUN, SKETCH

_COUNTS: Counter[str] = Counter()


def default_name(kind: str) -> str:
    """Those inside a saved layer take no number, as the file has its own."""
    if RUN.get() not in (None, SKETCH):
        return kind.lower()
    stem = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    _COUNTS[stem] += 1
    return stem if _COUNTS[stem] == 1 else f"{stem}_{_COUNTS[stem] - 1}"


def clear_session(free_memory: bool = True) -> None:
    _COUNTS.clear()
