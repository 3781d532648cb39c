"""Random numbers that are a function of their seed: TensorFlow's own, from Philox 4x32-10, on the host."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, FLOAT64, Array, DType
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.resources import check_memory

Blocks: TypeAlias = Callable[[Array], Array]  # a row of four random words for each of these numbers
Draw: TypeAlias = Callable[..., Array]  # at least so many values, from (blocks, count, dtype, *limits)

UINT64: DType = np.dtype(np.uint64)
PHILOX, AUTOMATIC = 1, 3  # TensorFlow's numbers for algorithms
MULTIPLIERS, KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
SEEDING_KEY = 0x02461E29_3EC8F720
RESERVED_BLOCKS = 256  # for each four truncated normals
TRIED_BLOCKS = 8  # of those. Fewer than 4 of their 32 normals are near enough once in 1e35
WORKING_BYTES = 256  # for each value, at most


def philox(key: Array, counter: Array, numbers: Array) -> Array:
    low = counter[0] + numbers.astype(UINT64)
    high = counter[1] + (low < counter[0]).astype(UINT64)
    words, keys = (
        [low & 0xFFFFFFFF, low >> 32, high & 0xFFFFFFFF, high >> 32],
        divmod(int(key[0]), 2**32)[::-1],
    )
    for turn in range(10):
        left, right = ((part + turn * step) % 2**32 for part, step in zip(keys, KEY_STEPS, strict=True))
        first, second = words[0] * MULTIPLIERS[0], words[2] * MULTIPLIERS[1]
        words = [
            second >> 32 ^ words[1] ^ left,
            second & 0xFFFFFFFF,
            first >> 32 ^ words[3] ^ right,
            first & 0xFFFFFFFF,
        ]
    return np.stack(words, -1).astype("<u4")


def _bits(blocks: Blocks, count: int, dtype: DType) -> Array:
    return blocks(np.arange(-(-count * dtype.itemsize // 16))).ravel().view(dtype)


def _fractions(words: Array, dtype: DType) -> Array:
    """From 0 to below 1. A double takes two words, the first for its high bits."""
    if dtype == FLOAT64:
        return np.ldexp((words[..., ::2] & 0xFFFFF) * 2.0**32 + words[..., 1::2], -52)  # type: ignore[no-any-return]
    return np.ldexp((words & 0x7FFFFF).astype(FLOAT32), -23)  # type: ignore[no-any-return]


def _uniform(blocks: Blocks, count: int, dtype: DType) -> Array:
    return _fractions(_bits(blocks, count, dtype).view("<u4"), dtype)


def _box_muller(fractions: Array) -> Array:
    radius, angle = (
        np.sqrt(-2 * np.log(np.maximum(fractions[..., ::2], 1e-7))),
        2 * np.pi * fractions[..., 1::2],
    )
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).reshape(fractions.shape)


def _normal(blocks: Blocks, count: int, dtype: DType) -> Array:
    return _box_muller(_uniform(blocks, count, dtype))


def _truncated_normal(blocks: Blocks, count: int, dtype: DType) -> Array:
    if dtype != FLOAT32:
        raise UnsupportedError(f"a truncated normal of {dtype} is not implemented.")
    numbers = np.arange(-(-count // 4))[:, None] * RESERVED_BLOCKS + np.arange(TRIED_BLOCKS)
    tried = _box_muller(_fractions(blocks(numbers), dtype)).reshape(len(numbers), 4 * TRIED_BLOCKS)
    return np.take_along_axis(tried, np.argsort(abs(tried) >= 2, kind="stable")[:, :4], 1).ravel()


def _between(blocks: Blocks, count: int, dtype: DType, low: Array, high: Array) -> Array:
    if low >= high:
        raise InputError(f"there is no integer from {low} to below {high} to draw.")
    offsets = _bits(blocks, count, np.dtype(f"u{dtype.itemsize}")) % (int(high) - int(low))
    return offsets.astype(dtype) + low  # type: ignore[no-any-return]


@op("StatelessRandomGetKeyCounter", outputs=["key", "counter"])
def key_and_counter(seed: Tensor) -> list[Tensor]:
    def scrambled(seed: Array) -> list[Array]:
        key, high = philox(np.array([SEEDING_KEY]), seed.astype(UINT64).reshape(2), np.arange(1)).view(
            UINT64
        )[0]
        return [np.array([key], UINT64), np.array([0, high], UINT64)]

    return on_host("seed", scrambled, [seed], [((1,), UINT64), ((2,), UINT64)])


@op("StatelessRandomGetAlg")
def algorithm() -> Tensor:
    return asarray(PHILOX)


@op("StatelessRandomGetKeyCounterAlg", outputs=["key", "counter", "alg"])
def key_counter_and_algorithm(seed: Tensor) -> list[Tensor]:
    return [*key_and_counter(seed), algorithm()]


def _register(name: str, draw: Draw, usual: DType = FLOAT32) -> None:
    @op(f"Stateless{name}V2")
    def from_key(
        shape: Tensor, key: Tensor, counter: Tensor, kind: Tensor, *limits: Tensor, dtype: DType = usual
    ) -> Tensor:
        if integer(kind) not in (PHILOX, AUTOMATIC):
            raise UnsupportedError("Philox is the only algorithm for random numbers that is implemented.")

        def run(shape: Array, key: Array, counter: Array, *limits: Array) -> list[Array]:
            check_memory((count := math.prod(shape.tolist())) * WORKING_BYTES, "drawing random numbers")
            return [draw(partial(philox, key, counter), count, dtype, *limits)[:count].reshape(shape)]

        return on_host("random", run, [shape, key, counter, *limits], [(tuple(integers(shape)), dtype)])[0]

    @op(f"Stateless{name}")
    def from_seed(shape: Tensor, seed: Tensor, *limits: Tensor, dtype: DType = usual) -> Tensor:
        return from_key(shape, *key_counter_and_algorithm(seed), *limits, dtype=dtype)


_register("RandomUniform", _uniform)
_register("RandomNormal", _normal)
_register("TruncatedNormal", _truncated_normal)
_register("RandomUniformInt", _between)
_register("RandomUniformFullInt", _bits, UINT64)
