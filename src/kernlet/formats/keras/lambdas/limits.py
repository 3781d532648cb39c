"""What one Lambda may ask for. Real ones stay far below each of these."""

from kernlet.support.errors import UnsupportedError

CODE_BYTES = 2**16
DEEPEST = 32  # of calls, and of containers inside each other
STEPS = 200_000  # instructions, and items that are made, copied or compared
CALLS = 10_000  # on tensors and arrays
ARRAY_ELEMENTS_PER_STEP = 64  # of NumPy arrays that are read or made
INTEGER_BITS = 256


def too_much(what: str) -> UnsupportedError:
    return UnsupportedError(f"needs {what}, which is past the limit for a Lambda")
