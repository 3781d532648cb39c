"""A disk that fills up, as far as this process can tell."""

from contextlib import contextmanager

import pytest

PLACES = "first", "middle", "last"


def bytes_before(place, size):
    return {"first": 0, "middle": size // 2, "last": size - 1}[place]


@contextmanager
def room_for(size):
    """No file can grow past `size` bytes. Python ignores SIGXFSZ, so a write is short, and then fails."""
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
