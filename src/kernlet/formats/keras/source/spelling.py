"""Initializers, regularizers and constraints as code gives them. Only training looks at them."""

import re
from functools import partial
from typing import Any, NamedTuple

from kernlet.formats.keras.source.tensors import call_in_run
from kernlet.formats.keras.versions import KerasVersion


class Named:
    """One of Keras's names, with the arguments of its call if it is the result of one."""

    def __init__(self, name: str, given: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})) -> None:
        self._name, self._given = name, given

    def __repr__(self) -> str:
        return self._name


class Spelled(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    @property
    def key(self) -> str:
        """The same for "glorot_uniform", `GlorotUniform` and `tf.glorot_uniform_initializer`."""
        return self.name.lower().removesuffix("_initializer").replace("_", "")


def spelled(value: Any) -> Any:
    """From a name, a saved config, or a class or an object of Keras's. Anything else stays as it is."""
    match value:
        case str():
            return Spelled(value, (), {})
        case {"class_name": str(name), "config": dict(settings)}:
            return Spelled(name, (), settings)
        case Named() if found := re.fullmatch(r"[\w.]+\.(\w+)(\(\.\.\.\))?", repr(value)):
            arguments, keywords = value._given
            is_lookup = found[1] in ("get", "serialize", "deserialize") and arguments
            return spelled(arguments[0]) if is_lookup else Spelled(found[1], arguments, keywords)
        case Named():
            return Spelled(repr(value), (), {})
    return value


# Each with its class, and its parameters' defaults.
PENALTIES: dict[str, tuple[str, dict[str, Any]]] = {
    "l1": ("L1", {"l1": 0.01}),
    "l2": ("L2", {"l2": 0.01}),
    "l1l2": ("L1L2", {"l1": 0.0, "l2": 0.0}),
    "maxnorm": ("MaxNorm", {"max_value": 2, "axis": 0}),
    "minmaxnorm": ("MinMaxNorm", {"min_value": 0.0, "max_value": 1.0, "rate": 1.0, "axis": 0}),
    "nonneg": ("NonNeg", {}),
    "unitnorm": ("UnitNorm", {"axis": 0}),
}


def saved_penalty(value: Any, version: KerasVersion) -> Any:
    """A regularizer or a constraint, as Keras saves it. The user's own stays a function."""
    if not isinstance(found := spelled(value), Spelled):
        return found if found is None else partial(call_in_run, version, found)
    kind, defaults = PENALTIES.get(found.key, (found.name, {}))
    keywords = {kind.lower() if key == "l" else key: x for key, x in found.keywords.items()}  # Keras 2's name
    if len(found.arguments) > len(defaults) or keywords.keys() - defaults.keys():
        return {"class_name": f"{found.name} with these arguments", "config": {}}
    settings = defaults | dict(zip(defaults, found.arguments, strict=False)) | keywords
    module = "regularizers" if kind.startswith("L") else "constraints"
    return {"module": f"keras.{module}", "class_name": kind, "config": settings}
