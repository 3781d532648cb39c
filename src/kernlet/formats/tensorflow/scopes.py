"""The results of a graph's nodes so far, by their names."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.control_flow import Value
from kernlet.formats.tensorflow.graphdef import Port
from kernlet.formats.tensorflow.tensor_list import TensorList
from kernlet.support.errors import InputError


class Absent(Enum):
    DEAD = auto()  # on a branch that was not taken
    LATER = auto()  # put off until the graph runs
    UNDECIDED = auto()  # put off, and perhaps dead. A Merge may yet trace it, as a part of a branch


Results: TypeAlias = Sequence[Value | Absent] | Absent
Scope: TypeAlias = MutableMapping[str, Results]


def values_of(results: Results) -> Sequence[Value | Absent]:
    return [results] if isinstance(results, Absent) else results


def tensors_in(scope: Mapping[str, Results]) -> list[Tensor]:
    found: list[Tensor] = []

    def collect(x: Tensor) -> Tensor:
        found.append(x)
        return x

    map_tensors(scope, collect)
    return found


def map_tensors(scope: Mapping[str, Results], function: Callable[[Tensor], Tensor]) -> Scope:
    def convert(value: Value | Absent) -> Value | Absent:
        if isinstance(value, TensorList):
            if isinstance(value.items, Tensor):
                return replace(value, items=function(value.items))
            return replace(value, items=tuple(None if x is None else function(x) for x in value.items))
        return function(value) if isinstance(value, Tensor) else value

    return {
        name: results if isinstance(results, Absent) else list(map(convert, results))
        for name, results in scope.items()
    }


def is_put_off(results: Results) -> bool:
    return results is Absent.LATER or results is Absent.UNDECIDED


def read_port(scope: Scope, port: Port) -> Value | Absent:
    if port.node not in scope:
        raise damaged(f"node {port.node!r} is used outside its loop")
    results = scope[port.node]
    if isinstance(results, Absent):
        return results
    if port.position >= len(results):
        raise damaged(f"node {port.node!r} has no result {port.position}")
    return results[port.position]


def output_at(scope: Scope, port: Port) -> Tensor:
    if not isinstance(value := read_port(scope, port), Tensor):
        what = "a list of tensors" if isinstance(value, TensorList) else "on a branch that was not taken"
        raise InputError(f"output {port.node!r} has no array to give: it is {what}.")
    return value
