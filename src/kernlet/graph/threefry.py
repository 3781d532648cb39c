"""Threefry-2x32 with 20 rounds (Salmon et al. 2011): random bits from a key and a counter.

It needs only additions, rotations and exclusive or on 32 bits, which every backend has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet.graph.core import Array

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = 0x1BD11BDA


def threefry(
    key: tuple[Any, Any], counter: tuple[Any, Any], xor: Callable[[Any, Any], Any]
) -> tuple[Any, Any]:
    """On anything that acts as int32 does: it wraps, and keeps its sign in a right shift."""
    keys = *key, xor(xor(*key), PARITY)
    low, high = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for bits in ROTATIONS[(group - 1) % 2]:
            low = low + high
            high = xor(high << bits | high >> (32 - bits) & (1 << bits) - 1, low)
        low, high = low + keys[group % 3], high + keys[(group + 1) % 3] + group
    return low, high


def random_bits(first: Array, second: Array, counter: Array, stream: Array) -> Any:
    """One word of the two."""
    return threefry((first, second), (counter, stream), np.bitwise_xor)[0]
