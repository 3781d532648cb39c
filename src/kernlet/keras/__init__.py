"""`from kernlet import keras` serves a script that loads a Keras model and predicts with it."""

import sys
from functools import partial
from typing import Any

from kernlet.keras.names import MODULES, find, module_named

__getattr__: Any = partial(find, "keras")

# So that `from kernlet.keras.models import load_model` works.
sys.modules.update({f"kernlet.{name}": module_named(name) for name in MODULES})
