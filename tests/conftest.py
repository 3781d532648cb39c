import os
import shutil
import sys
from pathlib import Path

import pytest

from kernlet.support.write_behind import finish_writing
from tests.fixtures import anywhere, boxes  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--real-cuda", action="store_true", help="run -m cuda on a GPU, not on the emulator")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--real-cuda"):
        items[:] = [item for item in items if not item.get_closest_marker("emulator")]


@pytest.fixture(autouse=True)
def emulator(request):
    """For a test that is marked `cuda`: the stand-in for the driver, or None on a real GPU."""
    if request.node.get_closest_marker("cuda") and not request.config.getoption("--real-cuda"):
        from tests.gpu.emulator.driver import install

        return install()
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


if sys.platform == "win32":

    @pytest.fixture(autouse=True)
    def missing_on_windows(monkeypatch, tmp_path):  # after tmp_path, which makes a link of its own
        """A test ends where it needs a named pipe, or a link: Wine says that it made one, and makes none."""
        for name in ("mkfifo", "symlink"):
            monkeypatch.setattr(os, name, lambda *_, n=name, **__: pytest.skip(f"needs {n}"), raising=False)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests start with an empty compile cache, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNLET_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("KERNLET_VERIFY", "1")
        patch.delenv("KERNLET_DEBUG", raising=False)
        yield


@pytest.fixture(autouse=True)
def no_known_models(private_cache):
    """Kernels stay from test to test. Whether a model is remembered must not depend on their order."""
    finish_writing()
    shutil.rmtree(Path(os.environ["KERNLET_CACHE"], "models"), ignore_errors=True)
