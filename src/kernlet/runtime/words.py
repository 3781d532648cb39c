"""The words through which Python, JavaScript and the native runner talk."""

from enum import IntEnum

LINE_WORDS = 16  # counters that different threads write stay this far apart, in cache lines of their own


class LaunchWord(IntEnum):
    """The words of a launch, in the table."""

    KERNEL = 0
    ARGUMENTS = 1
    UNITS = 2
    PARALLEL = 3


class SpanWord(IntEnum):
    """The words of a section."""

    FIRST_LAUNCH = 0
    LAST_LAUNCH = 1
    FIRST_STEP = 2
    LAST_STEP = 3


class Board(IntEnum):
    KERNEL = 0
    ARGUMENTS = 1
    UNITS = 2
    STEP = 3
    THREADS = 4
    SCRATCH = 5  # the address of the helpers' scratch memory
    SCRATCH_BYTES = 6  # for each of them
    GIVE_WAY = 7  # the address of the function that offers this core to other threads, or 0
    DONE = LINE_WORDS
    SHARES = 2 * LINE_WORDS  # then a line for each thread: the units left in its share


def board_words(threads: int) -> int:
    return Board.SHARES + threads * LINE_WORDS
