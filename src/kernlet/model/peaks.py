"""What a backend can do at best on this machine, measured with its own kernels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.graph.core import FLOAT32, Shape
from kernlet.tensor.compiled import compile_function
from kernlet.tensor.core import Tensor

RUNS = 7


class Peaks(NamedTuple):
    flops: float  # in a second, of a matmul that stays in cache
    bytes: float  # read and written in a second, by a pass over far more than fits there


def measure_peaks(backend: Backend, threads: int | None) -> Peaks:
    def fastest(function: Callable[[Tensor], Tensor], shape: Shape) -> float:
        executable = compile_function(function, [(shape, FLOAT32)], backend, threads=threads).executable
        inputs = [np.ones(shape, FLOAT32)]
        return min(sum(step.seconds for step in executable.profile(inputs)) for _ in range(RUNS))

    rows, side, floats = 1344, 192, 2**24
    weights = np.ones((side, side), FLOAT32)
    return Peaks(
        2 * rows * side**2 / fastest(lambda x: x @ weights, (rows, side)),
        2 * floats * FLOAT32.itemsize / fastest(lambda x: -x, (floats,)),
    )
