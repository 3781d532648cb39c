"""How large a model may be. Each limit is far above what real models need; docs/security.md lists them."""

import gc
import json
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.support.errors import UnsupportedError
from kernlet.support.forks import unforked
from kernlet.support.limits import Limit

JSON_BYTES = Limit("KERNLET_MAX_JSON_BYTES", 128 * 2**20, "bytes")
TEXT_PROTOBUF_BYTES = Limit("KERNLET_MAX_PBTXT_BYTES", 64 * 2**20, "bytes")
# Keras never compresses, and weights that someone has repacked shrink far less than this.
EXPANSION = Limit("KERNLET_MAX_EXPANSION", 100, "times the file's size")
LAYERS = Limit("KERNLET_MAX_LAYERS", 50_000, "layers")  # a nested model counts once for each call
NODES = Limit("KERNLET_MAX_NODES", 200_000, "nodes")  # of a graph, with its functions
TAR_ENTRIES = Limit("KERNLET_MAX_TAR_ENTRIES", 10_000, "files and folders")
# A graph may list only the first elements of a constant, and the last of those then fills the rest.
FILLED_BYTES = Limit("KERNLET_MAX_FILLED_BYTES", 256 * 2**20, "bytes")
LIST_ITEMS = Limit("KERNLET_MAX_LIST_ITEMS", 1_000_000, "items")

# These are fixed, as each level takes some of Python's stack.
DEEPEST_JSON = 200
DEEPEST_LAYERS = 32  # models and wrappers inside one another
DEEPEST_NESTING = 32  # of a graph's loops, and of its functions


def past_limit(what: str, limit: int, unit: str) -> UnsupportedError:
    """For one that is fixed."""
    return UnsupportedError(
        f"{what} more than {limit:,} {unit}, which is Kernlet's limit. It is fixed: simplify the model."
    )


def parse_json(text: str | bytes, label: str) -> Any:
    JSON_BYTES.check(len(text), f"{label} has")
    too_deep = past_limit(f"{label} nests", DEEPEST_JSON, "levels of JSON")
    try:
        document = _loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise damaged(f"{label} is not valid JSON ({error})") from None

    level = [document]
    for _ in range(DEEPEST_JSON):
        level = gc.get_referents(*level)  # the items of the lists and dicts, far quicker than a loop
    if any(isinstance(item, dict | list) for item in level):
        raise too_deep
    return document


def _loads(text: str | bytes) -> Any:
    """JSON has no cycles, and the collector's search for them would take most of the time."""
    if not gc.isenabled():
        return json.loads(text)
    with unforked():
        gc.disable()
        try:
            return json.loads(text)
        finally:
            gc.enable()
