"""How much memory tensors hold, and ways to free it sooner than garbage collection would."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload
from weakref import WeakValueDictionary

from kernlet.engine.context import CONTEXT, changed, resolve_device
from kernlet.engine.storage import live_storages
from kernlet.engine.tensor import LIVE_TENSORS, Tensor
from kernlet.engine.trees import arrays_in, map_leaves
from kernlet.support.errors import InputError

Tree = TypeVar("Tree")

_kept: WeakValueDictionary[int, Tensor] = WeakValueDictionary()


@dataclass(frozen=True)
class Memory:
    """What tensors hold, on all backends together. Compiled code and its working memory are not counted."""

    tensors: int
    buffers: int  # fewer than tensors, where some share their elements
    bytes: int
    backend: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the current one's own figures


def held_bytes() -> int:
    return sum(size * count for size, count in live_storages().items())


def memory() -> Memory:
    return Memory(
        LIVE_TENSORS.count(), sum(live_storages().values()), held_bytes(), resolve_device(None).memory()
    )


class Box:
    """Something that holds a tensor, and that `keep`, `dispose` and `tidy` take for it."""

    __slots__ = ()
    obj: Any


def _tensors_in(tree: Any) -> dict[int, Tensor]:
    opened = map_leaves(lambda leaf: leaf.obj if isinstance(leaf, Box) else leaf, tree)
    return {id(x): x for x in arrays_in(opened) if isinstance(x, Tensor)}


def keep(tensors: Tree) -> Tree:
    """No `tidy` will dispose this tensor, or those in this list or dict."""
    _kept.update(_tensors_in(tensors))
    return tensors


def dispose(tensors: Any) -> None:
    """Dispose a tensor, or all those in a list or dict."""
    for x in _tensors_in(tensors).values():
        x.dispose()


@overload
def tidy() -> AbstractContextManager[None]: ...
@overload
def tidy(function: Callable[[], Tree]) -> Tree: ...
def tidy(function: Callable[[], Any] | None = None) -> Any:
    """`with tidy():` disposes the tensors made inside, apart from those given to `keep`.

    `tidy(function)` does the same around a call, and also spares what that returns.
    """
    if function is None:
        return _scope()
    if not callable(function):
        raise InputError(f"tidy needs a function, or nothing, got {type(function).__name__}.")
    outer = CONTEXT.get().made
    with _scope():
        result, made = function(), CONTEXT.get().made
        assert made is not None
        for key, x in _tensors_in(result).items():
            if made.pop(key, None) is not None and outer is not None:
                outer[key] = x
    return result


@contextmanager
def _scope() -> Iterator[None]:
    made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # what is dropped sooner is freed sooner
    try:
        with changed(made=made):
            yield
    finally:
        dispose([x for key, x in made.items() if key not in _kept])
