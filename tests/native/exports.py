import importlib
import sys
from contextlib import contextmanager

import numpy as np

from tests.tiny_models import DIGITS

RECORDED = dict(np.load(DIGITS / "held_out.npz"))


@contextmanager
def imported(folder):
    sys.path.insert(0, str(folder.parent))
    importlib.invalidate_caches()
    try:
        yield importlib.import_module(folder.name)
    finally:
        sys.path.remove(str(folder.parent))
        for name in [name for name in sys.modules if name.partition(".")[0] == folder.name]:
            del sys.modules[name]
