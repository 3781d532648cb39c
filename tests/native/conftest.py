import pytest

import kernlet as kl
from tests.tiny_models import DIGITS


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native") / "digits"
    kl.export(kl.load(DIGITS / "digits.keras"), folder, target="native")
    return folder
