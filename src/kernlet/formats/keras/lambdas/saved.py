"""The ways in which Keras 1, 2 and 3 save a function in a layer's settings."""

import base64
import binascii
import re
from dataclasses import dataclass
from typing import Any

from kernlet.formats.keras.lambdas.machine import Cell, Closure, Machine
from kernlet.formats.keras.lambdas.program import Program
from kernlet.formats.keras.lambdas.readings import read_program
from kernlet.support.errors import UnsupportedError

# Keras 3 notes the module in which a function is defined, which may not be the one that users import.
PUBLIC_MODULES = {
    r"keras(\.src)?\.activations(\.activations)?": "keras.activations",
    r"keras(\.src)?\.ops(\.(numpy|nn|math|core))?": "keras.ops",
    r"keras\.(_legacy|src\.legacy)\.backend": "keras.backend",
    r"keras(?:\.src)?\.applications\.(\w+)": r"keras.applications.\1",
    r"tensorflow\.python\.ops\.(gen_)?math_ops": "tensorflow.math",
    r"tensorflow\.python\.ops\.(gen_nn_ops|nn_ops|nn_impl)": "tensorflow.nn",
    r"tensorflow\.python\.ops\.(gen_)?array_ops": "tensorflow",
    r"tensorflow\.python\.ops\.image_ops_impl": "tensorflow.image",
}
PUBLIC_NAMES = {"resize_images_v2": "resize"}


@dataclass(frozen=True)
class Named:
    """A function of which the file has only the name."""

    name: str
    module: str | None  # if it is one of Keras's or TensorFlow's


@dataclass(frozen=True)
class Written:
    """A function of which the file has the code."""

    program: Program
    defaults: list[Any]
    closure: list[Any]

    def on(self, machine: Machine) -> Closure:
        cells = tuple(Cell(restore(machine, value)) for value in self.closure)
        return Closure(machine, self.program, tuple(restore(machine, self.defaults)), cells=cells)


def read_function(saved: Any, kind: Any = None, module: Any = None) -> Named | Written:
    """Keras 1 and 2 give the `kind` and the `module` in settings of their own."""
    match saved:
        case {"class_name": "__lambda__", "config": {"value": parts}}:
            return read_function(parts)
        case {"class_name": "__lambda__", "config": {"code": code} as config}:
            return read_function([code, config.get("defaults"), config.get("closure")])
        case {"class_name": "function", "config": str(name)}:
            return read_function(name, "function", saved.get("module"))
        case str(name) if kind == "function":
            return _named(name, str(module))
        case str(code):  # Keras 1.0
            return read_function([code, None, None])
        case [str(code), list() | tuple() | None as defaults, list() | tuple() | None as closure]:
            return Written(read_program(_code_bytes(code)), list(defaults or ()), list(closure or ()))
        case {"class_name": str(name)}:
            return Named(name, None)
    raise UnsupportedError("holds a function in a form that no Keras is known to write")


def _named(name: str, module: str) -> Named:
    """TensorFlow defines `softmax` as `softmax_v2`, beside the function of version 1."""
    for pattern, public in PUBLIC_MODULES.items():
        if match := re.fullmatch(pattern, module):
            return Named(PUBLIC_NAMES.get(name, name.removesuffix("_v2")), match.expand(public))
    return Named(name, None)


def _code_bytes(text: str) -> bytes:
    """Before Keras 2.1.2 each character was a byte. Such text always has a zero, which base64 never does."""
    try:
        return text.encode("raw_unicode_escape") if "\0" in text else base64.b64decode(text.encode())
    except (binascii.Error, UnicodeError):
        return b""


def restore(machine: Machine, value: Any) -> Any:
    """A copy of a default, an argument or a value of the closure, as the code may change it."""
    machine.spend(1)
    match value:
        case {"class_name": "__lambda__"} if isinstance(function := read_function(value), Written):
            return function.on(machine)
        case {"class_name": "function", "config": str(name)}:
            return machine.given_function(name)
        case {"class_name": str(kind), "config": _}:
            raise UnsupportedError(f"is given {kind!r:.80}, whose code the file does not hold")
        case dict():
            return {key: restore(machine, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(restore(machine, item) for item in value)
    return value
