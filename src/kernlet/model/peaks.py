"""What a backend can do at best on this machine, measured with its own kernels."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import compile_function
from kernlet.engine.tensor import Tensor
from kernlet.graph.core import FLOAT32, Shape
from kernlet.ops import reductions

RUNS = 7


class Peaks(NamedTuple):
    flops: float  # in a second, of a matmul that stays in cache
    bytes: float  # read in a second, by a pass over far more than fits there


def measure_peaks(backend: Backend, threads: int | None) -> Peaks:
    def fastest(function: Callable[[Tensor], Tensor], shape: Shape) -> float:
        executable = compile_function(function, [(shape, FLOAT32)], backend, threads=threads).executable
        inputs = [np.ones(shape, FLOAT32)]
        return min(sum(step.seconds for step in executable.profile(inputs)) for _ in range(RUNS))

    rows, side, repeats, floats = 336, 192, 8, 2**24
    weights = np.eye(side, dtype=FLOAT32)
    chain = fastest(lambda x: functools.reduce(operator.matmul, [weights] * repeats, x), (rows, side))
    return Peaks(
        2 * rows * side**2 * repeats / chain,
        floats * FLOAT32.itemsize / fastest(lambda x: reductions.sum(x, axis=1), (floats // 4096, 4096)),
    )
