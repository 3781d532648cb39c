"""Arguments and results that are nested in lists, tuples and dicts."""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable
from types import MethodType, NoneType
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor

ARRAYS = (Tensor, np.ndarray)
FLOATS = (float, np.inexact)
_PLAIN = {int, bool, str, NoneType, MethodType}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)  # a named tuple has `_make`
    if isinstance(tree, dict):
        result = copy.copy(tree)
        result.update({key: map_leaves(function, item) for key, item in tree.items()})
        return result
    return function(tree)


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Leaves that are not tensors or NumPy arrays stay as they are."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, ARRAYS) else leaf, tree)


def with_arrays(tree: Any, arrays: Iterable[Any], kinds: tuple[type, ...] = ARRAYS) -> Any:
    """The tree with these, in order, in place of its leaves of those kinds."""
    remaining = iter(arrays)
    return map_leaves(lambda leaf: next(remaining) if isinstance(leaf, kinds) else leaf, tree)


def arrays_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    signature(tree, found)
    return found


def signature(tree: Any, arrays: list[Any], with_floats: bool = False, with_shapes: bool = True) -> Hashable:
    """All that a trace can depend on. Tensors, NumPy arrays and perhaps floats are added to `arrays`."""
    kind: Any = type(tree)
    if isinstance(tree, ARRAYS):
        arrays.append(tree)
        return tree.shape if with_shapes else tree.ndim, tree.dtype
    if isinstance(tree, list | tuple):
        return kind, *[signature(item, arrays, with_floats, with_shapes) for item in tree]
    if isinstance(tree, dict):
        return kind, *[(key, signature(item, arrays, with_floats, with_shapes)) for key, item in tree.items()]
    if with_floats and isinstance(tree, FLOATS):
        arrays.append(tree)
        return float if isinstance(tree, float) else (kind,)
    return kind, _setting(tree)


def _setting(value: Any) -> Any:
    """Equal is not enough: 1 is not 1.0 or True, 0.0 is not -0.0, and equal objects may hold either."""
    kind: Any = type(value)
    if kind in (float, complex, slice):
        return repr(value)
    if kind in _PLAIN or kind.__eq__ is object.__eq__:
        return value
    if kind in (tuple, frozenset):
        return kind((type(item), _setting(item)) for item in value)
    if dataclasses.is_dataclass(kind) and kind.__hash__ is not None:
        fields = (getattr(value, field.name, None) for field in dataclasses.fields(kind))
        return value, *((type(item), _setting(item) if _is_hashable(item) else id(item)) for item in fields)
    return (value, id(value)) if hasattr(value, "__dict__") else value


def _is_hashable(value: Any) -> bool:
    return all(map(_is_hashable, value)) if type(value) is tuple else type(value).__hash__ is not None
