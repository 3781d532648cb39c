"""The engine's state: the process's settings, and what the current thread or task is in the middle of."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from kernlet.backends.contract import Backend
from kernlet.backends.registry import start_backend
from kernlet.engine.storage import Storage
from kernlet.graph.core import Array, Node
from kernlet.graph.parameters import Content, Variable
from kernlet.support.settings import SETTINGS

if TYPE_CHECKING:
    from kernlet.engine.captures.search import Search


@dataclass
class Trace:
    backend: Backend | None = None  # whose kernels override ops
    check_nans: bool = False
    is_differentiated: bool = False  # only then do ops leave markers for their gradients
    copies_constants: bool = False  # inside a user's function, whose arrays may change after they are used
    # If the result is to be cached: a place for the one search for what users' functions read.
    searches: "list[Search] | None" = None
    # The tensors with values that the function used, by id: each with the storage that it had, as a constant.
    captured: dict[int, tuple[Any, Storage, Node]] = field(default_factory=dict)
    parameters: dict[Variable, tuple[Node, Content]] = field(default_factory=dict)  # as each was when met
    extents: dict[Node, Array] = field(default_factory=dict)  # what `extents_of` has found so far


@dataclass(frozen=True, slots=True)
class Context:
    trace: Trace | None = None  # if set, ops build a graph instead of running
    made: "WeakValueDictionary[int, Any] | None" = None  # the tensors that the innermost `tidy` will dispose
    recorders: tuple[list[Any], ...] = ()  # the OpRecords of each `time` and `profile` that is under way
    device: Backend | None = None  # for new tensors, inside an op or its kernel
    suspended: frozenset[str] = frozenset()  # the ops whose registered kernels are running


IDLE = Context()
CONTEXT: ContextVar[Context] = ContextVar("context", default=IDLE)


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    token = CONTEXT.set(replace(CONTEXT.get(), **fields))
    try:
        yield
    finally:
        CONTEXT.reset(token)


def resolve_device(device: str | None) -> Backend:
    if device is not None:
        return start_backend(device)
    return CONTEXT.get().device or start_backend(SETTINGS.backend)
