"""A function traced and compiled for one signature, and the caches that hold those."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple

from kernlet.backends.contract import Backend
from kernlet.backends.host import HostExecutable
from kernlet.engine.captures.checks import Captures, same_attribute
from kernlet.engine.context import Trace, changed, resolve_device
from kernlet.engine.storage import Storage
from kernlet.engine.tensor import Tensor, known, place_on, storage_of, stored, written
from kernlet.engine.tracing import trace
from kernlet.engine.trees import arrays_in, map_arrays, map_leaves
from kernlet.graph.bounded import Trim
from kernlet.graph.core import UNKNOWN, DType, Graph, Input, Node, Shape, constant_value
from kernlet.graph.counting import flops
from kernlet.graph.evaluator import was_read
from kernlet.graph.extents import Extent
from kernlet.graph.movement import BatchGather, Broadcast, Gather, Reshape, Slice, Transpose
from kernlet.graph.nested import expand_composites
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.runtime.executable import Executable
from kernlet.support.errors import InputError
from kernlet.support.settings import SETTINGS, is_set

_RESULT = object()  # where a tensor goes, in what a function returns
_PLAIN = int, float, bool, str, NoneType, Extent
_PRODUCT_FLOPS = 16  # that NumPy does in a product in the time that it takes for one elementwise result


class _Result(NamedTuple):
    shape: Shape
    dtype: DType
    size: int  # in bytes
    shares: int | None  # the input whose elements it has, if it is only that in another shape


@dataclass(slots=True)
class Compiled:
    backend: Backend
    executable: Executable
    shapes: list[Shape]  # of the inputs
    dtypes: list[DType]
    results: list[_Result]
    layout: Any  # what the function returned, with _RESULT for each tensor
    captures: Captures | None  # unless it took in nothing that can change
    has_known_shapes: bool
    shortcut: Callable[[Any], Any] | None = None  # for an eager op, the way round the dispatcher
    last_used: int = 0

    @property
    def gives_one_new_tensor(self) -> bool:
        return self.layout is _RESULT and self.has_known_shapes and self.results[0].shares is None

    def is_current(self) -> bool:
        """Whether all that it took in as constants is still what it was."""
        return self.captures is None or self.captures.is_current()

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        backend = self.backend
        if self.has_known_shapes:
            places = [place_on(x, backend) for x in inputs]  # held until the run is over
            computed = iter(backend.run(self.executable, [data for _, data, _ in places], self.shapes))
            results = [
                stored(
                    Storage(backend, next(computed), size) if shares is None else storage_of(inputs[shares]),
                    shape,
                    dtype,
                )
                for shape, dtype, size, shares in self.results
            ]
        else:
            results = [written(array, backend) for array in self.executable.run(list(map(known, inputs)))]
        if self.layout is _RESULT:
            return results[0]
        remaining = iter(results)
        return map_leaves(lambda leaf: next(remaining) if leaf is _RESULT else leaf, self.layout)


class Traced(NamedTuple):
    graph: Graph
    layout: Any
    captures: Captures | None
    ran_user_code: bool


def compile_function(
    function: Callable[..., Any],
    inputs: Sequence[tuple[Shape, DType]],
    backend: Backend,
    *,
    threads: int | None = None,
    is_eager: bool = False,
    shares_inputs: bool = False,
    rewrite: Callable[[Graph], Graph] = lambda graph: graph,
) -> Compiled:
    """`function` takes a tensor for each of `inputs`, and may return tensors nested in any way."""
    traced = trace_function(function, inputs, backend, is_eager)
    return compile_traced(
        traced._replace(graph=rewrite(traced.graph)), backend, threads, is_eager, shares_inputs
    )


def trace_function(
    function: Callable[..., Any],
    inputs: Sequence[tuple[Shape, DType]],
    backend: Backend,
    is_eager: bool = False,
) -> Traced:
    layout: Any = None

    def flat(*tensors: Tensor) -> list[Tensor]:
        nonlocal layout
        result = function(*tensors)
        layout = map_arrays(lambda _: _RESULT, result)
        return arrays_in(result)

    def check_plain(leaf: Any) -> None:
        if leaf is not _RESULT and type(leaf) not in _PLAIN:
            for shape, _ in inputs:
                list(map(int, shape))  # an extent could hide in it, so it holds for these alone

    state = Trace(backend, check_nans=SETTINGS.check_nans and not is_eager, searches=[])
    with changed(trace=state):
        graph = trace(flat, inputs)
    if any(isinstance(node.op, Input) for node in graph.nodes):
        raise InputError(
            "a tensor left over from another traced function has no value. Return it from there."
        )
    map_leaves(check_plain, layout)
    graph.check_size()
    return Traced(graph, layout, captures_of(state, graph), bool(state.searches))


def compile_traced(
    traced: Traced, backend: Backend, threads: int | None, is_eager: bool = False, shares_inputs: bool = False
) -> Compiled:
    graph, layout, captures, _ = traced
    has_known_shapes = not any(x.dtype == UNKNOWN or isinstance(x.op, Trim) for x in graph.outputs)
    shared = [
        _shared_input(graph, node) if shares_inputs and has_known_shapes else None for node in graph.outputs
    ]
    results = [
        _Result(node.shape, node.dtype, node.size * node.dtype.itemsize, shares)
        for node, shares in zip(graph.outputs, shared, strict=True)
    ]
    computed = tuple(node for node, shares in zip(graph.outputs, shared, strict=True) if shares is None)
    graph = graph if computed == graph.outputs else Graph(graph.inputs, computed)
    expanded = expand_composites(graph) if is_eager else graph
    if not graph.outputs or (is_eager and (not graph.inputs or _is_small(expanded, backend))):
        executable: Executable = HostExecutable(expanded)
    else:
        executable = backend.compile(graph, threads or SETTINGS.threads)
    shapes, dtypes = [x.shape for x in graph.inputs], [x.dtype for x in graph.inputs]
    return Compiled(backend, executable, shapes, dtypes, results, layout, captures, has_known_shapes)


def captures_of(state: Trace, graph: Graph) -> Captures | None:
    found = Captures([], [])
    for search in state.searches or ():
        for _, storage, node in state.captured.values():
            if (copy := constant_value(node)) is not None and storage.is_shared():
                search.watch_shared(storage.read(), copy)
        found = search.finish(graph)
    found.data += [_still_holds(tensor, storage) for tensor, storage, _ in state.captured.values()]
    found.data += [
        same_attribute(variable, "content", content)
        for variable, (node, content) in state.parameters.items()
        if was_read(node)
    ]
    return found if found.settings or found.data or found.unsettled else None


def _still_holds(tensor: Tensor, storage: Storage) -> Callable[[], bool]:
    weak_tensor, weak_storage = weakref.ref(tensor), weakref.ref(storage)
    return lambda: (
        (x := weak_tensor()) is not None and (held := x._storage) is not None and held is weak_storage()
    )


def _shared_input(graph: Graph, node: Node) -> int | None:
    while isinstance(node.op, Reshape):
        (node,) = node.inputs
    return graph.inputs.index(node) if node in graph.inputs else None


def _is_small(graph: Graph, backend: Backend) -> bool:
    work = sum(map(_work, graph.nodes)) + sum(node.size for node in graph.outputs)
    return work <= backend.small_work and not is_set("KERNLET_FORCE_COMPILE")


def _work(node: Node) -> int:
    """In elements that NumPy passes over."""
    match node.op:
        case Reshape() | Transpose() | Slice() | Broadcast() | Gather() | BatchGather():
            return 0
        case MatMul() | Conv() | Depthwise():
            return flops(node) // _PRODUCT_FLOPS
        case Pool():
            return flops(node)
    return max(value.size for value in (node, *node.inputs))


def choose_backend(arrays: Sequence[Any]) -> Backend:
    """That of the first tensor off the host, or else of the first tensor, or else the current one."""
    first = None
    for x in arrays:
        if type(x) is Tensor:
            backend = storage_of(x).backend
            if not backend.on_host:
                return backend
            first = first or backend
    return first or resolve_device(None)


def placed(x: Any, backend: Backend) -> Tensor:
    """A tensor is moved. A NumPy array gives a new one."""
    if type(x) is not Tensor:
        return written(x, backend)
    place_on(x, backend)
    return x
