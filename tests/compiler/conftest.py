import zlib

import numpy as np
import pytest

from tests.compiler.harness import TARGETS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if getattr(item, "callspec", None) and item.callspec.params.get("target") in (
            "avx512",
            "sse",
            "neon",
        ):
            item.add_marker("instruction_sets")


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture
def rng(request):
    """Seeded by the test's name, with its parameters, so that a failure repeats."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
