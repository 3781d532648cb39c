"""The graph ops, a family to each module. Importing this package registers them all."""

import importlib
import pkgutil

from kernlet.formats.tensorflow.registry import OPS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["OPS"]
