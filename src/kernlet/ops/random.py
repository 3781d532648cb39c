"""Random numbers. Drawing them is a host step, which is never folded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.graph.core import FLOAT32, INT32, Array, DType
from kernlet.ops import math, reductions
from kernlet.ops.creation import zeros
from kernlet.ops.nn import below_largest
from kernlet.ops.sorting import searchsorted
from kernlet.support.errors import InputError

_seeded: list["np.random.Generator"] = []


def set_seed(seed: int) -> None:
    _seeded[:] = [np.random.default_rng(seed)]


def new_generator(seed: int | None = None) -> "np.random.Generator":
    """Without a seed of its own, it follows from that of `set_seed`, if there was one."""
    return np.random.default_rng(_seeded[0].integers(2**63) if seed is None and _seeded else seed)


def drawn(
    draw: Callable[..., Any], inputs: Sequence[Tensor], shape: Sequence[int], dtype: DType, seed: Any
) -> Tensor:
    """`draw(generator, shape, *arrays)`, on each run.

    A number as `seed` gives the same values every time, and a NumPy generator the next of its sequence. With
    None there is no state, which forked processes would share.
    """

    def run(*arrays: Array) -> list[Array]:
        return [np.asarray(draw(np.random.default_rng(seed), tuple(shape), *arrays), dtype)]

    return on_host("random", run, inputs, [(zeros(shape).shape, dtype)], random=True)[0]


def drawn_key() -> Tensor:
    """For the compiled generator: another on each run."""
    return drawn(lambda _, size: new_generator().integers(-(2**31), 2**31, size), [], (2,), INT32, None)


def uniform(shape: Sequence[int], seed: Any) -> Tensor:
    return drawn(lambda generator, size: generator.random(size, FLOAT32), [], shape, FLOAT32, seed)


@operation
def multinomial(logits: Tensor, count: int, *, seed: "int | np.random.Generator | None" = None) -> Tensor:
    """`count` classes for each row, drawn with the probabilities that are its softmax."""
    if logits.ndim != 2:
        raise InputError(f"multinomial needs logits of shape (batch, classes), got {logits.shape}.")
    totals = reductions.cumulative_sum(math.exp(below_largest(logits, 1)), 1)
    return searchsorted(totals[:, :-1], uniform((len(logits), count), seed) * totals[:, -1:], side="right")
