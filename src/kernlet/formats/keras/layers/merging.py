"""Layers that combine a list of tensors."""

from collections.abc import Callable, Sequence
from functools import reduce

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.precision import as_float
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import mask_of, with_mask
from kernlet.ops import math, nn, reductions
from kernlet.ops.shapes import broadcast_to, concat, moveaxis, reshape


def _aligned(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Unlike NumPy, Keras gives an input of lower rank its new axes after the batch."""
    tensors = math.promote(*flatten(inputs))
    rank = max(x.ndim for x in tensors)
    return [
        x if x.ndim == rank else reshape(x, (x.shape[0], *[1] * (rank - x.ndim), *x.shape[1:]))
        for x in tensors
    ]


def _merged(result: Tensor, inputs: Sequence[Tensor], version: KerasVersion) -> Tensor:
    """A step is valid where all the masks say so, or else where any input is valid."""
    masks = [mask for x in flatten(inputs) if (mask := mask_of(x)) is not None]
    if version.lists_lose_masks:
        return result
    if not version.merging_unites_masks:
        return with_mask(result, reduce(math.logical_and, masks) if masks else None)
    return with_mask(result, reduce(math.logical_or, masks) if len(masks) == len(flatten(inputs)) else None)


def _valid_elements(inputs: Sequence[Tensor], version: KerasVersion) -> list[Tensor | None]:
    """Where each input counts."""
    masks = [mask_of(x) if version.merging_unites_masks else None for x in inputs]
    return [None if mask is None else mask[..., None] for mask in masks]


def _extreme(
    choose: Callable[[Tensor, Tensor], Tensor], inputs: Sequence[Tensor], version: KerasVersion
) -> Tensor:
    tensors = _aligned(inputs)
    (result, seen), *others = zip(tensors, _valid_elements(tensors, version), strict=True)
    for x, valid in others:
        other = x if valid is None else math.where(valid, x, result)
        result = choose(result if seen is None else math.where(seen, result, other), other)
        seen = None if seen is None or valid is None else seen | valid
    return _merged(result, inputs, version)


@layer("Add")
def add(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    return _merged(reduce(Tensor.__add__, _aligned(inputs)), inputs, version)


@layer("Subtract")
def subtract(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    left, right = _aligned(inputs)
    return _merged(left - right, inputs, version)


@layer("Multiply")
def multiply(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    tensors = _aligned(inputs)
    valid = _valid_elements(tensors, version)
    factors = [x if mask is None else math.where(mask, x, 1) for x, mask in zip(tensors, valid, strict=True)]
    result = reduce(Tensor.__mul__, factors)
    if len(masks := [mask for mask in valid if mask is not None]) == len(tensors):
        result = math.where(reduce(math.logical_or, masks), result, 0)
    return _merged(result, inputs, version)


@layer("Average")
def average(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    return _merged(as_float(add(inputs, version=version)) / len(flatten(inputs)), inputs, version)


@layer("Maximum")
def maximum(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    return _extreme(math.maximum, inputs, version)


@layer("Minimum")
def minimum(inputs: Sequence[Tensor], *, version: KerasVersion) -> Tensor:
    return _extreme(math.minimum, inputs, version)


@layer("Concatenate")
def concatenate(inputs: Sequence[Tensor], *, version: KerasVersion, axis: int = -1) -> Tensor:
    tensors = flatten(inputs)
    result = concat(math.promote(*tensors), axis)
    if all(mask_of(x) is None for x in tensors) or version.lists_lose_masks:
        return result
    joined = concat([_mask_in_rank(x) for x in tensors], axis)
    return with_mask(result, (reductions.any if version.merging_unites_masks else reductions.all)(joined, -1))


def _mask_in_rank(x: Tensor) -> Tensor:
    if (mask := mask_of(x)) is None:
        return broadcast_to(asarray(True), (*x.shape[:-1], 1))
    return mask if mask.ndim == x.ndim else mask[..., None]


@layer("Dot")
def dot(
    inputs: Sequence[Tensor], *, version: KerasVersion, axes: int | Sequence[int], normalize: bool = False
) -> Tensor:
    pairs = zip(inputs, [axes, axes] if isinstance(axes, int) else axes, strict=True)
    left, right = (moveaxis(x, axis, -1) for x, axis in pairs)
    if normalize:
        least = 1e-14 if version.epsilon_bounds_length else 1e-12
        left, right = (nn.l2_normalize(x, epsilon=least) for x in (left, right))
    rows, columns = (reshape(x, (x.shape[0], -1, x.shape[-1])) for x in (left, right))
    shape = (*left.shape[1:-1], *right.shape[1:-1]) or (1,)
    return reshape(rows @ moveaxis(columns, 1, 2), (left.shape[0], *shape))
