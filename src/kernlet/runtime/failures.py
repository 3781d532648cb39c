"""What a kernel can report, through its Artifact's error word."""

from enum import IntEnum

from kernlet.support.errors import IndexingError, KernletError
from kernlet.support.limits import STEPS


class Failure(IntEnum):
    BAD_INDEX = 1  # also a value that speculative code cannot take
    ENDLESS_LOOP = 2

    def error(self) -> KernletError:
        """One message for every backend."""
        if self is Failure.ENDLESS_LOOP:
            return STEPS.refusal("a loop runs for")
        return IndexingError(
            "an index is out of range. In a model, check the input's ids against the size of its Embedding."
        )
