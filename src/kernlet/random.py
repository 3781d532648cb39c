"""Random numbers that follow from a seed alone. They are compiled, and the same on every backend.

A seed is an integer, or a *key* from `key` or `split`. The same seed gives the same numbers, so split it for
each use. In `jit`, a key is an input, while each new integer traces again.
"""

from kernlet.ops.seeded import (
    categorical,
    dropout,
    integers,
    key,
    normal,
    permutation,
    split,
    truncated_normal,
    uniform,
)

__all__ = [
    "categorical",
    "dropout",
    "integers",
    "key",
    "normal",
    "permutation",
    "split",
    "truncated_normal",
    "uniform",
]
