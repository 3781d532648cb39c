"""Calls a saved function on tensors."""

from collections.abc import Iterator, Sequence
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.agreement import are_same
from kernlet.formats.keras.lambdas.evaluator import Evaluator
from kernlet.formats.keras.lambdas.machine import FAULTS, Closure
from kernlet.formats.keras.lambdas.names import find_function, find_member, find_module, missing_names
from kernlet.formats.keras.lambdas.saved import Named, Written, restore
from kernlet.formats.keras.lambdas.supplied import Lookup, UserFunction, nothing
from kernlet.formats.keras.lambdas.values import ARRAYS, kind_of, plain
from kernlet.formats.keras.namespace import Namespace
from kernlet.formats.keras.structure import flatten
from kernlet.support.errors import KernletError, UnsupportedError


def lacking(space: Namespace, function: Named | Written, lookup: Lookup = nothing) -> Iterator[str]:
    """What can be told without the inputs' shapes."""
    if isinstance(function, Written):
        yield from missing_names(space, function.program, lookup)
    else:
        _find_named(space, function, lookup)


def _find_named(space: Namespace, function: Named, lookup: Lookup) -> Any:
    if function.module is None:
        return find_function(lookup, function.name)
    return find_member(space, find_module(space, function.module), function.name)


def call_saved(
    space: Namespace,
    function: Named | Written,
    arguments: Sequence[Any],
    saved_keywords: dict[str, Any],
    offered: dict[str, Any],
    lookup: Lookup = nothing,
) -> list[Tensor | None]:
    """Its results, flattened. It gets those of the `offered` keywords that it has parameters for."""
    program = function.program if isinstance(function, Written) else None
    batch = next((x.shape[0] for x in flatten(arguments) if isinstance(x, Tensor) and x.ndim), None)

    def run(machine: Evaluator) -> list[Tensor | None]:
        try:
            callee = (
                function.on(machine)
                if isinstance(function, Written)
                else _find_named(space, function, lookup)
            )
            wanted = _parameters(callee)
            keywords = restore(machine, saved_keywords) | {x: offered[x] for x in offered if x in wanted}
            result = machine.call(callee, plain(machine, list(arguments)), keywords)
            return [_as_result(x) for x in flatten(plain(machine, result))]
        except KernletError:
            raise
        except (*FAULTS, RecursionError) as fault:
            raise UnsupportedError(f"fails with {type(fault).__name__}: {fault!s:.200}") from fault

    results = run(machine := Evaluator(space, program, batch, is_none=False, lookup=lookup))
    if machine.has_tested_batch:
        others = run(Evaluator(space, program, batch, is_none=True, lookup=lookup))
        nodes, rivals = ([x.node for x in each if x is not None] for each in (results, others))
        if not are_same(nodes, rivals):
            raise UnsupportedError(
                "gives another result where the batch size is None, as it is in some of Keras's modes"
            )
    return results


def _parameters(callee: Any) -> tuple[str, ...]:
    if isinstance(callee, Closure):
        return callee.program.variables[: callee.program.positional]
    return callee.parameters if isinstance(callee, UserFunction) else ()


def _as_result(value: Any) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    if isinstance(value, ARRAYS):
        return asarray(value)
    raise UnsupportedError(f"returns a value of type {kind_of(value)} in place of a tensor")
