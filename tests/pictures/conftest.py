from tests.cli.conftest import kernlet
from tests.tasks.conftest import models, ready

__all__ = ["kernlet", "models", "ready"]
