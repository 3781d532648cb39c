import pytest

from tests.compiler.conftest import rng  # noqa: F401
from tests.compiler.harness import GPU_TARGETS, on_gpu


@pytest.fixture(params=[on_gpu("webgpu"), on_gpu("cuda")])
def gpu(request):
    return request.param


@pytest.fixture(params=list(map(on_gpu, GPU_TARGETS)))
def target(request):
    return request.param
