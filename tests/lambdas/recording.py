"""The corpus as each Python compiled it and Keras would save it, with the results of the plain functions."""

import json
import lzma
from functools import cache
from pathlib import Path

PATH = Path(__file__).with_name("compiled.json.xz")


@cache
def compiled():
    """By version and name: "posix" and "windows" have the saved function, and "result" what it gave."""
    return json.loads(lzma.decompress(PATH.read_bytes()))
