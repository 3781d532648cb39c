"""Where a file leaves something open, the model runs only if every reading of it computes the same."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.custom import CustomFunctionError
from kernlet.formats.network import Network
from kernlet.graph.core import Constant, Input, Node
from kernlet.graph.nested import HostCall
from kernlet.graph.parameters import Parameter, Variable
from kernlet.graph.printer import settings_of
from kernlet.support.errors import InputError, KernletError, ModelFormatError, UnsupportedError

Reading = TypeVar("Reading")
Outcome = TypeVar("Outcome")
Doubt: TypeAlias = Callable[[Reading, Reading], UnsupportedError]  # from two readings that differ


def agreed(builders: Mapping[Reading, Callable[[], Network]], doubt: Doubt[Reading]) -> Network:
    """The readings are compared at each trace, since they may differ at some input shapes only."""
    networks = _possible(builders, doubt)
    (first, network), *others = networks.items()
    for other, rival in others:
        if bool(rival.refusal) != bool(network.refusal):
            return replace(network, refusal=doubt(first, other))
    if not others or network.refusal:
        return network

    def function(*tensors: Tensor) -> Sequence[Tensor]:
        calls = {reading: partial(each.function, *tensors) for reading, each in networks.items()}
        (first, results), *others = _possible(calls, doubt).items()
        for other, rivals in others:
            if not are_same([x.node for x in results], [x.node for x in rivals]):
                raise doubt(first, other)
        return results

    return replace(network, function=function)


def _possible(
    calls: Mapping[Reading, Callable[[], Outcome]], doubt: Doubt[Reading]
) -> dict[Reading, Outcome]:
    """Without the readings under which the layers and weights do not fit together."""
    outcomes: dict[Reading, Outcome] = {}
    refusals: dict[Reading, KernletError] = {}
    misfits: list[KernletError] = []
    for reading, call in calls.items():
        try:
            outcomes[reading] = call()
        except (UnsupportedError, CustomFunctionError) as problem:
            refusals[reading] = problem
        except (ModelFormatError, InputError) as problem:
            misfits.append(problem)
    if not outcomes:
        raise [*refusals.values(), *misfits][0]
    if refusals:
        raise doubt(next(iter(outcomes)), next(iter(refusals)))
    return outcomes


def are_same(ones: Sequence[Node], others: Sequence[Node], given: Iterable[tuple[Node, Node]] = ()) -> bool:
    """Whether they are computed by the same steps. The pairs in `given` count as the same."""
    seen = set(given)
    waiting = list(zip(ones, others, strict=False))
    while waiting:
        one, other = pair = waiting.pop()
        if one is other or pair in seen:
            continue
        if (one.shape, one.dtype, len(one.inputs)) != (other.shape, other.dtype, len(other.inputs)):
            return False
        if not _is_same_step(one, other):
            return False
        seen.add(pair)
        waiting += zip(one.inputs, other.inputs, strict=True)
    return len(ones) == len(others)


def _is_same_step(one: Node, other: Node) -> bool:
    match one.op, other.op:
        case Input(), _:
            return False
        case (Constant(left), Constant(right)) | (
            Parameter(Variable(saved=left)),
            Parameter(Variable(saved=right)),
        ):
            return left is right or np.array_equal(left, right, equal_nan=True)
        case _ if one.op.bodies:
            return (one.op.name, settings_of(one)) == (other.op.name, settings_of(other)) and all(
                are_same(x.outputs, y.outputs, zip(x.inputs, y.inputs, strict=True))
                for x, y in zip(one.op.bodies, other.op.bodies, strict=True)
            )
        case HostCall() as call, HostCall() as rival:  # each trace makes its own function
            return (call.label, call.results) == (rival.label, rival.results)
    return one.op == other.op
