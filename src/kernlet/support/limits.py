"""Limits that the user can change. Those on what a file holds are in formats/limits.py."""

import os
from typing import NamedTuple

from kernlet.support.errors import InputError, UnsupportedError


class Limit(NamedTuple):
    variable: str  # of the environment
    default: int
    unit: str

    @property
    def value(self) -> int:
        setting = os.environ.get(self.variable) or str(self.default)
        if not setting.isdecimal():
            raise InputError(
                f"{self.variable} must be a whole number, such as {self.default}, got {setting!r}."
            )
        return int(setting)

    def check(self, count: float, what: str) -> None:
        """`what` starts the sentence, as in "the graph has"."""
        if count > self.value:
            raise self.refusal(what)

    def refusal(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{what} more than {self.value:,} {self.unit}, which is Kernlet's limit. "
            f"If you trust the model, set the environment variable {self.variable} to a larger number."
        )


FILE_BYTES = Limit("KERNLET_MAX_FILE_BYTES", 16 * 2**30, "bytes")
# Nodes of a graph that are traced for one call, and turns of a loop that is compiled.
STEPS = Limit("KERNLET_MAX_STEPS", 500_000, "steps")
