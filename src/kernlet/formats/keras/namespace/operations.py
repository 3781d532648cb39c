"""The operations that Keras can save as layers, called as the functions that they came from.

signatures.json has each one's public names and parameters, as `tests.keras.record_signatures` found them.
"""

import inspect
import json
from collections.abc import Sequence
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Any, NamedTuple

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.registry import Definition, find_definition
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError

TABLE = Path(__file__).with_name("signatures.json")
# What a saved operation calls a parameter, if it lacks one of that name.
RENAMED = {
    **dict.fromkeys(("dim", "dimension", "reduction_indices", "squeeze_dims"), "axis"),
    "keep_dims": "keepdims",
    "box_ind": "box_indices",
}


class Operation(NamedTuple):
    kind: str
    listed: list[Any]  # each parameter's name, or its name and its default

    def signature(self) -> inspect.Signature:
        return signature_of(self.listed)

    def __call__(self, /, *arguments: Any, version: KerasVersion | None = None, **keywords: Any) -> Any:
        signature, definition = self.signature(), _definition(self.kind)
        bound = signature.bind(*arguments, **keywords)
        if self.kind.startswith("ops."):  # which Keras saves with all their settings
            bound.apply_defaults()
        accepted = {*definition.arguments, *definition.settings}
        positional: list[Any] = []
        given: dict[str, Any] = {}
        for place, (name, value) in enumerate(bound.arguments.items()):
            parameter, own = signature.parameters[name], name if name in accepted else RENAMED.get(name, name)
            is_default = value is parameter.default or _is_plainly(value, parameter.default)
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += value
            elif own in accepted and not (own != name and is_default):
                given[own] = value
            elif place == 0:
                positional.append(value)
            elif not (is_default or name in definition.call_keywords or _is_only(definition, name, value)):
                raise UnsupportedError(f"{name}={value!r:.60} is not implemented.")
        name = next(iter(given), "")
        if isinstance(given.get(name), Tensor) and _is_list(definition, name) and self.kind != "tf.concat":
            raise UnsupportedError("it needs a list of tensors.")  # some would take its rows, and some itself
        given |= {"version": version} if "version" in accepted else {}
        return definition.function(*positional, **given)


def signature_of(listed: list[Any]) -> inspect.Signature:
    parameters: list[Parameter] = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for item in listed:
        name, default = (item, Parameter.empty) if isinstance(item, str) else item
        if name.startswith("*"):
            parameters.append(Parameter(name[1:], Parameter.VAR_POSITIONAL))
            kind = Parameter.KEYWORD_ONLY
        else:
            parameters.append(Parameter(name, kind, default=default))
    return inspect.Signature(parameters)


def _is_list(definition: Definition, name: str) -> bool:
    parameter = inspect.signature(definition.function).parameters.get(name)
    return parameter is not None and parameter.annotation == Sequence[Tensor]


def _is_plainly(value: Any, wanted: Any) -> bool:
    return isinstance(value, bool | int | float | str) and bool(value == wanted)


def _is_only(definition: Definition, name: str, value: Any) -> bool:
    return name in definition.only and _is_plainly(value, definition.only[name])


def _definition(kind: str) -> Definition:
    definition = find_definition(kind)
    assert definition, "the table lists only operations that exist"
    return definition


@cache
def operations() -> dict[str, Operation]:
    """By their full names."""
    rows = json.loads(TABLE.read_bytes())
    return {name: Operation(kind, listed) for kind, listed, names in rows for name in names}


def tf(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """TensorFlow's function of that name."""
    return operations()[f"tensorflow.{name}"](*arguments, **keywords)
