"""Arguments and results that are nested in lists, tuples and dicts."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from kernlet.tensor.core import Tensor

ARRAYS = (Tensor, np.ndarray)
FLOATS = (float, np.inexact)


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


def signature(tree: Any, arrays: list[Any], with_floats: bool = False) -> Hashable:
    """All that a trace can depend on. Tensors, NumPy arrays and perhaps floats are added to `arrays`."""
    kind: Any = type(tree)
    if isinstance(tree, ARRAYS):
        arrays.append(tree)
        return tree.shape, tree.dtype
    if isinstance(tree, list | tuple):
        return kind, *[signature(item, arrays, with_floats) for item in tree]
    if isinstance(tree, dict):
        return kind, *[(key, signature(item, arrays, with_floats)) for key, item in tree.items()]
    if with_floats and isinstance(tree, FLOATS):
        arrays.append(tree)
        return float if isinstance(tree, float) else (kind,)
    # Equal is not enough: 1 is not 1.0 or True, and 0.0 is not -0.0.
    return kind, repr(tree) if kind in (float, complex, slice) else tree
