"""weblas's helpers for flat arrays on the host."""

from typing import Any

import numpy as np

from kernlet.blas.checks import check_sizes
from kernlet.engine.dtypes import host_array
from kernlet.graph.core import Array
from kernlet.support.errors import InputError

__all__ = ["fromArray", "from_array", "transpose"]


def from_array(rows: Any, dtype: Any = np.float32, transpose: bool = False) -> Array:
    """A list of rows as a flat array."""
    matrix = host_array(rows, np.dtype(np.float32 if dtype is None else dtype))
    if matrix.ndim != 2:
        raise InputError(f"from_array needs a list of equally long rows, got shape {matrix.shape}.")
    return (matrix.T if transpose else matrix).flatten()


fromArray = from_array


def transpose(rows: int, columns: int, flat: Any) -> Array:
    """It keeps the dtype."""
    check_sizes(rows=rows, columns=columns)
    values = host_array(flat)
    if values.shape not in ((rows, columns), (rows * columns,)):
        raise InputError(
            f"a {rows} x {columns} matrix needs {rows * columns} values, got shape {values.shape}."
        )
    return values.reshape(rows, columns).T.flatten()
