"""64-bit arithmetic on Python's integers."""

WORD = (1 << 64) - 1


def rotate_right(x: int, places: int) -> int:
    x &= WORD
    return (x >> places | x << 64 - places) & WORD
