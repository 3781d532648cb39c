"""A list of tensors. It is immutable, and exists only while tracing.

It is one stacked tensor if it came as one, or once it is written at a place that only the data can tell.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeAlias, cast

import numpy as np

from kernlet.engine.tensor import Tensor, apply, asarray, is_known, known
from kernlet.formats.limits import LIST_ITEMS
from kernlet.formats.tensorflow.arguments import integers
from kernlet.graph.core import STRING, DType
from kernlet.graph.extents import is_run_time, is_same, is_symbolic
from kernlet.graph.movement import Iota, Scatter
from kernlet.ops.creation import full, zeros
from kernlet.ops.shapes import concat, lookup, reshape, stack, unstack
from kernlet.support.errors import InputError

Pattern: TypeAlias = tuple[int | None, ...] | None


def _counts_to(indices: Tensor, count: int) -> bool:
    if isinstance(op := indices.node.op, Iota):
        return op.count == count
    return np.array_equal(known(indices), np.arange(int(count)))


@dataclass(frozen=True)
class TensorList:
    items: tuple[Tensor | None, ...] | Tensor  # None reads as zeros
    shape: Pattern  # of each item
    dtype: DType
    grows: bool = False  # when written past its end
    unlisted: int = 0  # more items that are None, if how many there are is a free extent

    @property
    def size(self) -> int:
        return self.items.shape[0] if isinstance(self.items, Tensor) else len(self.items) + self.unlisted

    def holding(self, rows: Tensor) -> "TensorList":
        return replace(self, items=rows, unlisted=0)

    def _listed(self, count: int) -> "TensorList":
        """With its first so many items one by one."""
        more = 0 if isinstance(self.items, Tensor) else max(int(count) - len(self.items), 0)
        return replace(self, items=(*self.items, *[None] * more), unlisted=self.unlisted - more)

    def resized(self, size: int) -> "TensorList":
        if size < 0:
            raise InputError(f"a list of tensors cannot hold {size} items.")
        LIST_ITEMS.check(size, "a list of tensors has")
        if is_same(size, self.size):
            return self
        if is_symbolic(size) and not is_run_time(size) and is_same(self.size, 0):
            return replace(self, items=(), unlisted=size)
        items = tuple(self.items)[:size]
        return replace(self, items=items + (None,) * (size - len(items)), unlisted=0)

    def stacked(self, hint: Pattern = None) -> Tensor:
        if isinstance(self.items, Tensor):
            return self.items
        parts = [
            _blank((len(list(run)), *self.item_shape(hint)), self.dtype)
            if is_missing
            else stack(cast(list[Tensor], list(run)))
            for is_missing, run in groupby(self.items or [None], lambda item: item is None)
        ]
        listed = concat(parts)[: len(self.items)]
        if is_same(self.unlisted, 0):
            return listed
        return concat([listed, _blank((self.unlisted, *listed.shape[1:]), listed.dtype)])

    def _check(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise InputError(f"index {index} is outside a list of {self.size} tensors.")

    def item_shape(self, hint: Pattern) -> tuple[int, ...]:
        if isinstance(self.items, Tensor):
            return self.items.shape[1:]
        written = (x.shape for x in self.items if x is not None)
        patterns = [pattern for pattern in (self.shape, hint, *written) if pattern is not None]
        extents = [
            next((extent for extent in axis if extent is not None), None)
            for axis in zip(*patterns, strict=True)
        ]
        if not patterns or None in extents:
            raise InputError(
                "a list is read where nothing was written, and the shape of its items is unknown."
            )
        return tuple(extent or 0 for extent in extents)

    def get(self, index: int, hint: Pattern = None) -> Tensor:
        if is_run_time(index) or (is_symbolic(index) and not isinstance(self.items, Tensor)):
            return lookup(self.stacked(hint), asarray(index))
        self._check(index)
        item = self.items[index] if isinstance(self.items, Tensor) or index < len(self.items) else None
        return _blank(self.item_shape(hint), self.dtype) if item is None else item

    def put(self, indices: Sequence[int], values: Sequence[Tensor], *, grow: bool = False) -> "TensorList":
        if is_symbolic(*indices) and not (grow or self.grows):
            table, rows = self.stacked(values[0].shape), stack(values)
            if table.shape[1:] != rows.shape[1:]:
                raise InputError(f"a list of shape {table.shape[1:]} cannot stack shape {rows.shape[1:]}.")
            flat = (reshape(x, (x.shape[0], math.prod(x.shape[1:]))) for x in (table, rows))
            written = apply(Scatter(), next(flat), asarray(list(indices)), next(flat))
            return self.holding(reshape(written, table.shape))
        needed = max(indices, default=-1) + 1
        result = self.resized(max(self.size, needed)) if grow or self.grows else self
        for index in indices:
            result._check(index)
        result = result._listed(needed)
        items = list(result.items)
        for index, value in zip(indices, values, strict=True):
            items[index] = value
        return replace(result, items=tuple(items))

    def put_rows(self, indices: Tensor, rows: Tensor, *, grow: bool = False) -> "TensorList":
        count = rows.shape[0] if rows.ndim else len(rows)
        may_hold = count >= self.size if grow or self.grows else count == self.size
        if _counts_to(indices, count) and may_hold:
            LIST_ITEMS.check(count, "a list of tensors has")
            return self.holding(rows)
        return self.put(integers(indices), unstack(rows), grow=grow)

    def gather(self, indices: Tensor, hint: Pattern) -> Tensor:
        if is_known(indices) and _counts_to(indices, self.size):
            return self.stacked(hint)
        if isinstance(self.items, Tensor) or not is_known(indices) or not indices.size:
            return lookup(self.stacked(hint), indices)
        return stack([self.get(index, hint) for index in integers(indices)])

    def joined(self, hint: Pattern) -> list[Tensor]:
        """The items end to end, and the length of each."""
        items = [self.get(index, hint) for index in range(self.size)]
        if not items:
            row = next((pattern[1:] for pattern in (hint, self.shape) if pattern), None)
            return [replace(self, items=(), shape=row).stacked(), zeros((0,), "int32")]
        return [concat(items), asarray([x.shape[0] for x in items])]


def _blank(shape: Sequence[int], dtype: DType) -> Tensor:
    return full(shape, np.array(b"", STRING)) if dtype == STRING else zeros(shape, dtype)
