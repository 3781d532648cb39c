"""Ops that make tensors from a shape or a rule, or at random."""

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, INT64, STRING, Array, DType
from kernlet.ops import creation, math, random
from kernlet.ops.shapes import reshape
from kernlet.support.errors import InputError


@op("Fill", ignores=["index_type"])
def fill(shape: Tensor, value: Tensor) -> Tensor:
    return creation.full(integers(shape), reshape(value, ()))


@op("Zeros")
def zeros(shape: Tensor, *, T: DType = FLOAT32) -> Tensor:
    return creation.zeros(integers(shape), T)


@op("Ones")
def ones(shape: Tensor, *, T: DType = FLOAT32) -> Tensor:
    return creation.ones(integers(shape), T)


@op("Empty", ignores=["init"])
def empty(shape: Tensor, *, dtype: DType) -> Tensor:
    return creation.zeros(integers(shape), dtype)


@op("ZerosLike")
def zeros_like(x: Tensor) -> Tensor:
    return (
        creation.full(x.shape, asarray(np.array(b"", STRING)))
        if x.dtype == STRING
        else creation.zeros(x.shape, x.dtype)
    )


@op("OnesLike", ignores=["dtype"])
def ones_like(x: Tensor) -> Tensor:
    return creation.ones(x.shape, x.dtype)


@op("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if all(x.dtype.kind == "i" for x in (start, limit, delta)):
        return creation.arange(integer(start), integer(limit), int(integer(delta)), dtype=start.dtype)
    first, stop, step = (known(x).reshape(())[()] for x in math.promote(start, limit, delta))
    if first.dtype.kind == "f" and step:
        # The count is worked out in float32, in which 0.3 is three steps of 0.1 and not a little more.
        count = np.ceil((stop - first) / step).item()
        return creation.arange(count, dtype=first.dtype) * float(step) + float(first)
    return creation.arange(first.item(), stop.item(), step.item())


@op("LinSpace")
def linspace(start: Tensor, stop: Tensor, count: Tensor) -> Tensor:
    return creation.linspace(reshape(start, ()), reshape(stop, ()), integer(count))


@op("OneHot")
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = -1) -> Tensor:
    """Honours `axis`, which TF.js ignores."""
    return math.where(creation.one_hot(indices, integer(depth), axis=axis, dtype=bool), on, off)


def _generator(*seeds: int) -> np.random.Generator | None:
    """Each run draws anew. Seeds fix the sequence of draws, but not to TensorFlow's or TF.js's numbers."""
    return np.random.default_rng([seed % 2**64 for seed in seeds]) if any(seeds) else None


@op("RandomUniform")
def random_uniform(
    shape: Tensor,
    *,
    dtype: DType = FLOAT32,
    minval: float = 0,
    maxval: float = 1,
    seed: int = 0,
    seed2: int = 0,
) -> Tensor:
    values = math.cast(random.uniform(integers(shape), _generator(seed, seed2)), dtype)
    return values * (maxval - minval) + minval


@op("RandomUniformInt")
def random_uniform_int(shape: Tensor, low: Tensor, high: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    def draw(generator: np.random.Generator, size: tuple[int, ...], low: Array, high: Array) -> Array:
        if low >= high:
            raise InputError(f"there is no integer from {low} to below {high} to draw.")
        return generator.integers(low, high, size)

    return random.drawn(
        draw, [reshape(low, ()), reshape(high, ())], integers(shape), low.dtype, _generator(seed, seed2)
    )


@op("RandomStandardNormal")
def random_normal(shape: Tensor, *, dtype: DType = FLOAT32, seed: int = 0, seed2: int = 0) -> Tensor:
    return random.drawn(
        np.random.Generator.standard_normal, [], integers(shape), dtype, _generator(seed, seed2)
    )


@op("TruncatedNormal")
def truncated_normal(
    shape: Tensor,
    *,
    dtype: DType = FLOAT32,
    means: float = 0,
    stddev: float = 1,
    seed: int = 0,
    seed2: int = 0,
) -> Tensor:
    def draw(generator: np.random.Generator, size: tuple[int, ...]) -> Array:
        values = generator.standard_normal(size)
        while (far := np.abs(values) > 2).any():
            values[far] = generator.standard_normal(far.sum())
        return values

    return random.drawn(draw, [], integers(shape), dtype, _generator(seed, seed2)) * stddev + means


@op("Multinomial")
def multinomial(
    logits: Tensor, count: Tensor, *, output_dtype: DType = INT64, seed: int = 0, seed2: int = 0
) -> Tensor:
    return math.cast(random.multinomial(logits, integer(count), seed=_generator(seed, seed2)), output_dtype)
