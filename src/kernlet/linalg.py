"""The Array API's `linalg` extension. A matrix is the last two axes, and any others are a batch."""

from kernlet.ops.lapack import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from kernlet.ops.linalg import cross, diagonal, matmul, matrix_transpose, outer, tensordot, trace, vecdot
from kernlet.ops.matrices import matrix_norm, matrix_power, matrix_rank, pinv, vector_norm

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
