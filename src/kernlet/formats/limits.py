"""How large a model may be. Each limit is far above what real models need; docs/security.md lists them."""

import json
from typing import Any

from kernlet.errors import UnsupportedError
from kernlet.formats.damage import damaged

LARGEST_FILE = 16 * 2**30
LARGEST_JSON = 128 * 2**20
# Keras never compresses, and weights that someone has repacked shrink far less than this.
LARGEST_EXPANSION = 100
DEEPEST_JSON = 200
DEEPEST_LAYERS = 32  # models and wrappers inside one another
MOST_LAYERS = 50_000  # also as they run, when a nested model counts once for each call
MOST_NODES = 200_000  # of a graph, with its functions
MOST_STEPS = 500_000  # nodes run in one call, each turn of a loop counted
DEEPEST_NESTING = 32  # of a graph's loops, and of its functions
LONGEST_LIST = 1_000_000  # of tensors


def past_limit(what: str, limit: int, unit: str) -> UnsupportedError:
    return UnsupportedError(f"{what} more than {limit:,} {unit}, which is Kernlet's limit.")


def check_size(size: int, label: str, limit: int = LARGEST_FILE) -> None:
    if size > limit:
        raise past_limit(f"{label} has", limit, "bytes")


def parse_json(text: str | bytes, label: str) -> Any:
    check_size(len(text), label, LARGEST_JSON)
    too_deep = past_limit(f"{label} nests", DEEPEST_JSON, "levels of JSON")
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise damaged(f"{label} is not valid JSON ({error})") from None

    level = [document] if isinstance(document, dict | list) else []
    for _ in range(DEEPEST_JSON):
        items = (item for parent in level for item in (parent.values() if type(parent) is dict else parent))
        level = [item for item in items if type(item) is dict or type(item) is list]
    if level:
        raise too_deep
    return document
