"""Counter-based random numbers: each is a function of a key and its own position."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Operand, Tensor, apply, asarray
from kernlet.graph.core import FLOAT32, INT32
from kernlet.graph.elementwise import Apply
from kernlet.graph.movement import Iota
from kernlet.ops import math as m
from kernlet.ops import reductions, shapes
from kernlet.ops.indexing import take
from kernlet.ops.sorting import argsort
from kernlet.support.errors import InputError

Seed: TypeAlias = "int | Tensor"
Extents: TypeAlias = int | Sequence[int]

SPLITTING = -1  # a stream that no draw uses, so keys are unrelated to the numbers of the same seed
FRACTION_BITS = 23
CANDIDATES = 8  # for an integer. All are refused in at most 1 draw of 256, and only for ranges near 2^30
NEWTON_STEPS = 6


def key(seed: Seed) -> Tensor:
    """Two int32, from an integer of up to 64 bits."""
    if isinstance(seed, int | np.integer) and -(2**63) <= seed < 2**64:
        return asarray(np.array(divmod(int(seed) % 2**64, 2**32), np.uint32).view(INT32))
    if getattr(seed, "shape", None) != (2,) or getattr(seed, "dtype", None) != INT32:
        raise InputError(f"a seed must be an integer of up to 64 bits, or a key from `split`, got {seed!r}.")
    return asarray(seed)


def _bits(seed: Tensor, shape: Extents, stream: int = 0) -> Tensor:
    counter = shapes.reshape(apply(Iota(math.prod(shape := shapes.integers(shape)))), shape)
    return apply(Apply("random_bits"), seed[0], seed[1], counter, asarray(stream))


def _fractions(seed: Tensor, shape: Extents, stream: int = 0, offset: float = 0) -> Tensor:
    """In [0, 1), or with half a step as the offset, in (0, 1). They are exact."""
    steps = _bits(seed, shape, stream) & (2**FRACTION_BITS - 1)
    return (m.astype(steps, FLOAT32) + offset) * 2.0**-FRACTION_BITS


@internal_operation
def _split(seed: Tensor, count: int) -> tuple[Tensor, ...]:
    return shapes.unstack(_bits(seed, (count, 2), SPLITTING))


def split(seed: Seed, count: int = 2) -> tuple[Tensor, ...]:
    """That many new keys."""
    return _split(key(seed), count)


@internal_operation
def _uniform(seed: Tensor, shape: Extents, low: Tensor, high: Tensor) -> Tensor:
    values = low + _fractions(seed, shape) * (high - low)
    return m.where(values == high, low, values)  # where rounding reaches it


def uniform(shape: Extents, minval: Operand = 0.0, maxval: Operand = 1.0, *, seed: Seed) -> Tensor:
    """From `minval` up to `maxval`, which is left out."""
    return _uniform(key(seed), shape, _floats(minval), _floats(maxval))


def _floats(x: Operand) -> Tensor:
    return asarray(x, FLOAT32)


@internal_operation
def _normal(seed: Tensor, shape: Extents, mean: Tensor, stddev: Tensor) -> Tensor:
    """By Box and Muller."""
    radius = m.sqrt(-2 * m.log(_fractions(seed, shape, 0, 0.5)))
    return mean + stddev * radius * m.cos(_fractions(seed, shape, 1) * math.tau)


def normal(shape: Extents, mean: Operand = 0.0, stddev: Operand = 1.0, *, seed: Seed) -> Tensor:
    return _normal(key(seed), shape, _floats(mean), _floats(stddev))


@internal_operation
def _truncated_normal(seed: Tensor, shape: Extents, mean: Tensor, stddev: Tensor) -> Tensor:
    """Newton's method inverts erf. From 0, it nears the root from inside, and so stays in range."""
    wanted, x = (2 * _fractions(seed, shape, 0, 0.5) - 1) * math.erf(2**0.5), asarray(0.0)
    for _ in range(NEWTON_STEPS):
        x = x + (wanted - m.erf(x)) * m.exp(x * x) * (math.pi**0.5 / 2)
    return mean + stddev * m.clip(x * 2**0.5, -2, 2)


def truncated_normal(shape: Extents, mean: Operand = 0.0, stddev: Operand = 1.0, *, seed: Seed) -> Tensor:
    """Within two `stddev` of the mean, as in Keras."""
    return _truncated_normal(key(seed), shape, _floats(mean), _floats(stddev))


@internal_operation
def _integers(seed: Tensor, shape: Extents, low: int, count: int) -> Tensor:
    """A draw in the last, partial run of `count` is refused, or small numbers would come too often."""
    last_fair = 2**31 - 2**31 % count - 1
    chosen = _bits(seed, shape) & (2**31 - 1)
    for stream in range(1, CANDIDATES if count > 2**12 else 2):
        chosen = m.where(chosen <= last_fair, chosen, _bits(seed, shape, stream) & (2**31 - 1))
    return chosen % count + low


def integers(shape: Extents, minval: int, maxval: int, *, seed: Seed) -> Tensor:
    """int32 from `minval` up to `maxval`, which is left out."""
    low, high = shapes.integers((minval, maxval))
    if not (-(2**31) <= low < high <= 2**31 and high - low < 2**31):
        raise InputError(
            f"integers needs minval < maxval, within int32 and less than 2^31 apart, got {low} and {high}."
        )
    return _integers(key(seed), shape, low, high - low)


@internal_operation
def _categorical(seed: Tensor, logits: Tensor, count: int) -> Tensor:
    """The largest logit after Gumbel's noise."""
    noise = -m.log(-m.log(_fractions(seed, (*logits.shape[:-1], count, logits.shape[-1]), 0, 0.5)))
    return reductions.argmax((logits - reductions.max(logits, -1, keepdims=True))[..., None, :] + noise, -1)


def categorical(logits: Tensor, num_samples: int = 1, *, seed: Seed) -> Tensor:
    """That many classes for each row, drawn with the probabilities that are its softmax."""
    if not (logits := asarray(logits)).ndim:
        raise InputError("categorical needs logits with the classes on their last axis, got one number.")
    return _categorical(key(seed), logits, num_samples)


@internal_operation
def _permutation(seed: Tensor, count: int) -> Tensor:
    """A stable sort keeps equal draws in order, so it is done twice."""
    return take(argsort(_bits(seed, count)), argsort(_bits(seed, count, 1)))


def permutation(x: "int | Tensor", *, seed: Seed) -> Tensor:
    """The numbers below `x` in a random order, or the rows of `x`."""
    if isinstance(x, int | np.integer):
        return _permutation(key(seed), x)
    return take(x, _permutation(key(seed), asarray(x).shape[0]), axis=0)


@internal_operation
def _dropout(seed: Tensor, x: Tensor, rate: float, shape: Sequence[int]) -> Tensor:
    return m.where(_fractions(seed, shape) >= rate, x * (1 / (1 - rate)), 0)


def dropout(x: Tensor, rate: float, noise_shape: Sequence[int | None] | None = None, *, seed: Seed) -> Tensor:
    """Zeroes that share of the values, and scales the others to keep the mean.

    Along an axis that is 1 in `noise_shape`, all go together. None there stands for the tensor's own extent.
    """
    if not 0 <= rate < 1:
        raise InputError(f"a dropout rate must be from 0 up to 1, got {rate}.")
    x = asarray(x)
    pairs = zip(reversed(noise_shape or x.shape), reversed(x.shape), strict=False)
    return _dropout(key(seed), x, rate, [own if given is None else given for given, own in pairs][::-1])
