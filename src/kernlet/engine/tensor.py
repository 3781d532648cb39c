"""Tensor: either elements on a backend, or a value in a graph that is being traced."""

import math
import operator
from collections.abc import Generator, Iterator
from numbers import Integral
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.context import CONTEXT, resolve_device
from kernlet.engine.dtypes import as_dtype, fits, host_array, storable
from kernlet.engine.operators import OPERATIONS, Operators
from kernlet.engine.storage import Place, Storage, Tally
from kernlet.graph.bounded import bounded
from kernlet.graph.core import Array, Constant, DType, Node, Primitive, Shape
from kernlet.graph.evaluator import static_value
from kernlet.graph.extents import Extent, is_run_time, is_symbolic
from kernlet.graph.movement import Concat, Reshape
from kernlet.graph.symbolic import extents_of, node_of, wrapped
from kernlet.support.errors import IndexingError, InputError

Operand: TypeAlias = "Tensor | Array | complex"

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_CPU, DLPACK_CUDA = (1, 0), 2

LIVE_TENSORS = Tally()  # those that have storage


class Tensor(Operators):
    """An array of the Array API standard. Make one with `asarray`."""

    __slots__ = ("__weakref__", "_mark", "_node", "_storage", "dtype", "shape")
    __array_priority__ = 100  # makes `array * tensor` come to us

    shape: Shape
    dtype: DType
    _node: Node | None
    _storage: Storage | None  # with neither, it has been disposed
    _mark: object

    def __init__(self, node: Node) -> None:
        if type(node) is not Node:
            raise InputError("make a tensor with `asarray`.")
        self.shape, self.dtype, self._node, self._storage = node.shape, node.dtype, node, None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        """The name of the backend that holds it."""
        trace = CONTEXT.get().trace
        if self._node is not None and trace is not None:
            return (trace.backend or resolve_device(None)).name
        return storage_of(self).backend.name

    @property
    def node(self) -> Node:
        """Its place in the graph that is being traced. One that has elements becomes a constant."""
        if self._node is not None:
            return self._node
        storage, trace = storage_of(self), CONTEXT.get().trace
        assert trace is not None, "only traced code builds graphs"
        if id(self) not in trace.captured:
            array = storage.read().reshape(self.shape)
            constant = Constant(array.copy() if trace.copies_constants else array)
            trace.captured[id(self)] = self, storage, constant()
        return trace.captured[id(self)][2]

    @property
    def backend_data(self) -> Any:
        """For a backend's kernels: what its `write` returned. A reshaped tensor shares it."""
        return storage_of(self).place[1]

    @staticmethod
    def from_backend_data(data: Any, shape: Shape, dtype: Any, *, device: str | None = None) -> "Tensor":
        """For a backend's kernels: a tensor that owns new data, and will have the backend dispose it."""
        dtype = as_dtype(dtype)
        storage = Storage(resolve_device(device), data, math.prod(shape) * dtype.itemsize)
        return stored(storage, tuple(shape), dtype)

    def to_device(self, device: str, /, *, stream: None = None) -> "Tensor":
        """A tensor there. This one stays where it is."""
        return asarray(self, device=device)

    def dispose(self) -> None:
        """Let go of the elements now, instead of when the tensor is collected."""
        self._storage = self._mark = None

    def _become(self, other: "Tensor") -> None:
        """Assignment never writes into storage, so it never reaches another tensor or a NumPy array."""
        if self._node is None and other._node is not None:
            raise InputError(
                "a traced function cannot assign into a tensor from outside. Pass it as an argument."
            )
        self._node, self._storage = other._node, other._storage

    def __repr__(self) -> str:
        if self._storage is None:
            return f"Tensor({'traced' if self._node else 'disposed'}, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(known(self), separator=", ", prefix="Tensor(")
        shape = "" if 0 < self.size <= np.get_printoptions()["threshold"] else f", shape={self.shape}"
        return f"Tensor({values}{shape}, dtype={self.dtype}, device={self.device!r})"

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __copy__(self) -> "Tensor":
        return asarray(self, copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (np.asarray(self), self.device)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    # Reading

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Read-only, unless it is a copy: other tensors may share the elements."""
        view = known(self).view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __await__(self) -> Generator[Any, None, Array]:
        backend, data, _owner = storage_of(self).place
        if backend.on_host:
            return np.asarray(self)
        array = yield from backend.read_async(data).__await__()
        return np.reshape(array, self.shape)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        backend = storage_of(self).backend
        if backend.dlpack_device and dl_device in (None, backend.dlpack_device):
            _, data, _owner = place_on(asarray(self, copy=True) if copy else self, backend)
            return backend.to_dlpack(data, self.shape, stream)
        if dl_device not in (None, DLPACK_CPU) or (copy is False and not backend.on_host):
            raise BufferError(f"a tensor on {self.device!r} cannot be shared that way. Use copy=True.")
        array = known(self)
        # Only DLPack 1 can mark memory as read-only, and not every NumPy or consumer has it.
        if copy or not array.flags.writeable:
            array = array.copy()
        return array.__dlpack__(stream=stream)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return storage_of(self).backend.dlpack_device or DLPACK_CPU

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise InputError(f"Kernlet follows the Array API {API_VERSIONS[-1]}, not {api_version!r}.")
        return __import__("kernlet")

    def tolist(self) -> Any:
        return known(self).tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        array = known(self)
        if array.size != 1:
            raise InputError(
                f"a tensor of shape {self.shape} is not one value. Reduce it, as `all` or `sum` do."
            )
        return array.item()

    def __bool__(self, /) -> bool:
        return bool(self.item())

    def __int__(self, /) -> int:
        return int(self.item())

    def __float__(self, /) -> float:
        return float(self.item())

    def __complex__(self, /) -> complex:
        return complex(self.item())

    def __index__(self, /) -> int:
        return operator.index(known(self))


def _unpickle(array: Array, device: str) -> Tensor:
    return asarray(array, device=device)


def storage_of(x: Tensor) -> Storage:
    if x._storage is None:
        raise InputError(
            "this tensor was left over from a traced function, and has no value. Return it from the function."
            if x._node
            else "this tensor was disposed, by `dispose` or by `tidy`. Mark it with `keep` to use it later."
        )
    return x._storage


def place_on(x: Tensor, backend: Backend) -> Place:
    """Its data there, moved if need be. That stays valid while the result is held."""
    storage = x._storage or storage_of(x)
    place = storage.place
    return place if place[0] is backend else storage.move_to(backend)


def stored(storage: Storage, shape: Shape, dtype: DType) -> Tensor:
    x = object.__new__(Tensor)
    x.shape, x.dtype, x._node, x._storage, x._mark = shape, dtype, None, storage, LIVE_TENSORS.mark
    if (made := CONTEXT.get().made) is not None:
        made[id(x)] = x
    return x


def written(array: Array, backend: Backend) -> Tensor:
    array = storable(array)
    return stored(Storage(backend, backend.write(array), array.nbytes), array.shape, array.dtype)


def asarray(obj: Any, /, dtype: Any = None, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """An array keeps its dtype, and Python's numbers become float32 or int32.

    A backend on the host shares a contiguous NumPy array's memory, unless `copy` is true.
    """
    dtype = None if dtype is None else as_dtype(dtype)
    trace = CONTEXT.get().trace
    if isinstance(obj, Tensor):
        same_dtype = dtype is None or dtype == obj.dtype
        same_device = device is None or trace is not None or resolve_device(device) is storage_of(obj).backend
        if copy is False and not (same_dtype and same_device):
            raise InputError("asarray cannot change a tensor's dtype or device without a copy.")
        if not same_dtype:
            return asarray(OPERATIONS["astype"](obj, dtype), device=device)
        if same_device and not copy:
            return obj
        if trace is not None:
            return Tensor(obj.node)
        return written(known(obj).copy(), resolve_device(device or obj.device))

    if trace is not None and (node := _of_extents(obj, dtype)):
        return asarray(Tensor(node), dtype)
    array = host_array(obj, dtype)
    if trace is not None:
        return apply(Constant(array.copy() if copy or trace.copies_constants else array))
    backend = resolve_device(device)
    x = written(array.copy() if copy else array, backend)
    if copy is False and not (backend.on_host and (x.size == 0 or np.may_share_memory(x.backend_data, obj))):
        raise InputError("asarray needs a copy for this. Only a contiguous array on the host is shared.")
    return x


def _of_extents(obj: Any, dtype: DType | None) -> Node | None:
    """An Extent, or a shape that has one. None for what the dtype cannot hold, which is then refused."""
    items = obj if type(obj) in (list, tuple) else [obj]
    if not is_symbolic(*items) or not all(isinstance(x, Integral | Extent) for x in items):
        return None
    if dtype is not None and not fits([x for x in items if not is_run_time(x)], dtype):
        return None
    return node_of(obj) if type(obj) is Extent else Concat(0)(*(Reshape((1,))(node_of(x)) for x in items))


def apply(op: Primitive, *inputs: Tensor) -> Tensor:
    """For code that is being traced."""
    return Tensor(bounded(op(*[x.node for x in inputs])))


def is_known(x: Tensor) -> bool:
    return x._node is None or x._node.static


def known(x: Tensor) -> Array:
    """The elements, not to be changed. A traced tensor has them if it depends on constants alone."""
    if CONTEXT.get().trace is None and not (x._node and x._node.static):
        return storage_of(x).read().reshape(x.shape)
    return static_value(x.node)


def extents(x: Tensor) -> Array:
    """Like `known`, for integers that are shapes. Those that are not plain numbers come as Extents."""
    state = CONTEXT.get().trace
    if state is None or isinstance(x.node.op, Constant):
        return known(x)
    return wrapped(x.node, extents_of(x.node, state.extents))


def normalize_axis(axis: int, rank: int) -> int:
    if not (isinstance(axis, int | np.integer) and -rank <= axis < rank):
        raise IndexingError(f"axis {axis!r} is out of range for {rank} dimensions.")
    return axis % rank
