"""Operators saved as layers: Keras 3's `keras.ops` ("ops.Add"), and Keras 2's calls ("tf.math.add").

Importing this package registers them all.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
