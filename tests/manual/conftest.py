import sys

import pytest


@pytest.fixture(scope="package", autouse=True)
def private_bytecode(tmp_path_factory):
    """Where Python may not keep bytecode, each sample would spend half its time compiling imports."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield
