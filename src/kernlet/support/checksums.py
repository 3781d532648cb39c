"""A check against damage alone, for weights."""

import zlib
from typing import Any

import numpy as np

SECTOR_WORDS = 512


def checksum(content: Any) -> int:
    """The CRC of each sector's sum, which is several times as quick as that of all the bytes."""
    view = np.frombuffer(content, np.uint8)
    words = view[: view.size // 8 * 8].view("<u8")
    sums = np.add.reduceat(words, np.arange(0, words.size, SECTOR_WORDS))
    return zlib.crc32(view[words.nbytes :].data, zlib.crc32(sums.data))
