"""Calls the kernels that users register, from eager code and from graphs."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import placed
from kernlet.engine.context import CONTEXT, Trace, changed
from kernlet.engine.storage import Storage
from kernlet.engine.tensor import Tensor, known, place_on, stored, written
from kernlet.engine.tracing import on_host, trace
from kernlet.engine.trees import arrays_in, map_arrays, map_leaves, with_arrays
from kernlet.graph.core import DType, Node
from kernlet.graph.nested import HostCall, Result
from kernlet.support.errors import DataDependentError, InputError

# Each result's shape, with None for an extent that follows the data, and its dtype.
Expected: TypeAlias = Sequence[tuple[tuple[int | None, ...], DType]]

CAPACITY = 256  # signatures
_expected: dict[Hashable, Expected] = {}


def expected_results(key: Hashable, definition: Callable[..., Any], inputs: Sequence[Tensor]) -> Expected:
    """What an op's own definition gives for tensors like these, which `key` stands for."""
    if (expected := _expected.get(key)) is not None:
        return expected
    with changed(trace=Trace()):
        try:
            graph = trace(lambda *xs: arrays_in(definition(*xs)), [(x.shape, x.dtype) for x in inputs])
            expected = [(node.shape, node.dtype) for node in graph.outputs]
        except DataDependentError:
            expected = [((None,) * x.ndim, x.dtype) for x in arrays_in(definition(*inputs))]
    if len(_expected) >= CAPACITY:
        _expected.clear()
    _expected[key] = expected
    return expected


def call_kernel(name: str, backend: Backend, given: Any, expected: Expected) -> Any:
    """`given` is the arguments and the keywords. Inside its kernel, an op has its own definition."""
    arguments, keywords = map_arrays(lambda x: _lent(x, backend), given)
    with changed(trace=None, recorders=(), device=backend, suspended=CONTEXT.get().suspended | {name}):
        result = backend.kernels[name](*arguments, **keywords)

    def adopt(leaf: Any) -> Tensor:
        if not isinstance(leaf, Tensor | np.ndarray | np.generic):
            raise InputError(f"the kernel for {name} must return tensors or NumPy arrays, got {leaf!r}.")
        return placed(leaf if isinstance(leaf, Tensor) else np.asarray(leaf), backend)

    result = map_leaves(adopt, result)
    got = [(x.shape, x.dtype) for x in arrays_in(result)]
    if got != expected and not _fits(got, expected):
        raise InputError(f"the kernel for {name} must return {_spelled(expected)}, but gave {_spelled(got)}.")
    return result


def _lent(x: Tensor, backend: Backend) -> Tensor:
    """The same data in a tensor of the kernel's own, which it may assign into, and no other thread moves."""
    _, data, owner = place_on(x, backend)
    return stored(Storage(backend, data, x.size * x.dtype.itemsize, owner), x.shape, x.dtype)


def _fits(got: Expected, expected: Expected) -> bool:
    return len(got) == len(expected) and all(
        dtype == wanted and pattern in (shape, (None,) * len(shape))
        for (shape, dtype), (pattern, wanted) in zip(got, expected, strict=True)
    )


def _spelled(results: Expected) -> str:
    return ", ".join(f"{dtype} {shape}" for shape, dtype in results)


def trace_kernel(
    name: str,
    definition: Callable[..., Any],
    backend: Backend,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> Any:
    """The op's own definition says what shapes and dtypes to expect."""
    state = CONTEXT.get().trace
    assert state is not None
    with changed(trace=replace(state, backend=None)):
        expected = definition(*arguments, **keywords)
    call = _KernelCall(name, backend, arguments, keywords, arrays_in(expected))
    sources = [Tensor(_call_behind(node) or node) for node in call.inputs if not node.static]
    return with_arrays(expected, on_host(f"kernel for {name}", call, sources, call.results))


def _call_behind(node: Node) -> Node | None:
    """Reading a kernel's call instead of its Result keeps the tensor on the backend between two kernels."""
    call = node.inputs[0] if isinstance(node.op, Result) else None
    is_kernel = call and isinstance(call.op, HostCall) and isinstance(call.op.function, _KernelCall)
    return call if is_kernel else None


class _KernelCall:
    def __init__(
        self,
        name: str,
        backend: Backend,
        arguments: list[Any],
        keywords: dict[str, Any],
        expected: list[Tensor],
    ) -> None:
        self.name, self.backend, self.given = name, backend, (arguments, keywords)
        self.inputs: list[Node] = [x.node for x in arrays_in(self.given)]
        self.results = [(x.shape, x.dtype) for x in expected]
        self._arrays = {node: known(Tensor(node)) for node in self.inputs if node.static}

    @functools.cached_property
    def constants(self) -> dict[Node, Tensor]:
        """Weights go to the backend once, and belong to no `tidy`."""
        with changed(made=None):
            return {node: written(array, self.backend) for node, array in self._arrays.items()}

    def __call__(self, *values: Any) -> list[Any]:
        remaining = iter(values)

        def tensor(node: Node) -> Tensor:
            if node.static:
                return self.constants[node]
            value = next(remaining)
            if isinstance(node.op, Result) and type(value) is list:  # all the results of another kernel
                value = value[node.op.index]
            return placed(value, self.backend)

        given = with_arrays(self.given, map(tensor, self.inputs))
        return arrays_in(call_kernel(self.name, self.backend, given, self.results))
