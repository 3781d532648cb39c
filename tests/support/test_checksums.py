import numpy as np
import pytest

from kernlet.support.checksums import checksum


@pytest.mark.parametrize("size", [0, 1, 7, 8, 4095, 4096, 8203])
def test_any_byte_counts(size):
    content = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    whole = checksum(content)
    assert checksum(content.tobytes()) == whole != checksum(content.tobytes() + b"\1")
    for place in range(size):
        content[place] ^= 1 << place % 8
        assert checksum(content) != whole
        content[place] ^= 1 << place % 8


def test_the_order_of_sectors_counts():
    first, second = b"\1" * 4096, b"\2" * 4096
    assert checksum(first + second) != checksum(second + first)
