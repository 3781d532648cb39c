"""Kernlet runs Keras and TensorFlow.js models without TensorFlow, on kernels that it generates.

It is also a namespace of the Array API standard. Each part is imported when it is first used.
"""

import importlib
import typing

from kernlet.support import forks as _forks  # noqa: F401  # a fork must wait for the later imports
from kernlet.support.errors import BackendUnavailableError as BackendUnavailableError
from kernlet.support.errors import DeviceError as DeviceError
from kernlet.support.errors import InputError as InputError
from kernlet.support.errors import KernletError as KernletError
from kernlet.support.errors import ModelFormatError as ModelFormatError
from kernlet.support.errors import OutOfMemoryError as OutOfMemoryError
from kernlet.support.errors import UnsupportedError as UnsupportedError
from kernlet.support.version import __version__ as __version__

_HOMES = {"load": "model.loading", "Model": "model.core"}  # which need no tensors
_SPECIAL = "__all__", "__array_api_version__", "__array_namespace_info__"

if typing.TYPE_CHECKING:
    from kernlet import tasks as tasks
    from kernlet.namespace import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in ("keras", "tasks"):
            return importlib.import_module(f"kernlet.{name}")
        if not name.startswith("_") or name in _SPECIAL:
            home = importlib.import_module(f"kernlet.{_HOMES.get(name, 'namespace')}")
            names = [name] if name in _HOMES else ["__all__", *home.__all__]
            globals().update({each: getattr(home, each) for each in names})
        if name not in globals():
            raise AttributeError(f"module 'kernlet' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "tasks"]
