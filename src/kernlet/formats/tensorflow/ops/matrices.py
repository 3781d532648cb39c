"""Products of matrices, and linear systems, which are host steps."""

from collections.abc import Callable

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import Array, DType, Shape
from kernlet.ops import creation, linalg, math
from kernlet.ops.einsum import einsum
from kernlet.ops.shapes import broadcast_shapes
from kernlet.support.errors import InputError


@op("MatMul", ignores=["grad_a", "grad_b"])
def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = math.promote(a, b)
    return linalg.matmul(
        linalg.matrix_transpose(a) if transpose_a else a, linalg.matrix_transpose(b) if transpose_b else b
    )


@op("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", ignores=["grad_x", "grad_y"])
def batch_matmul(
    x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False, Tout: DType | None = None
) -> Tensor:
    if Tout is not None:
        x, y = math.cast(x, Tout), math.cast(y, Tout)
    x, y = (math.conj(x) if adj_x else x), (math.conj(y) if adj_y else y)
    return matmul(x, y, transpose_a=adj_x, transpose_b=adj_y)


@op("Einsum")
def einsum_(*tensors: Tensor, equation: str) -> Tensor:
    return einsum(equation, *tensors)


def _by_lapack(function: Callable[..., Array], shape: Shape, *inputs: Tensor) -> Tensor:
    def run(*arrays: Array) -> list[Array]:
        try:
            return [np.asarray(function(*arrays))]
        except np.linalg.LinAlgError as problem:
            raise InputError(f"{function.__name__} fails on this matrix: {problem}.") from problem

    return on_host(function.__name__, run, inputs, [(shape, inputs[0].dtype)])[0]


def _adjoint(x: Tensor) -> Tensor:
    return linalg.matrix_transpose(math.conj(x))


@op("MatrixInverse")
def inverse(x: Tensor, *, adjoint: bool = False) -> Tensor:
    return _by_lapack(np.linalg.inv, x.shape, _adjoint(x) if adjoint else x)


@op("MatrixDeterminant")
def determinant(x: Tensor) -> Tensor:
    return _by_lapack(np.linalg.det, x.shape[:-2], x)


@op("Cholesky")
def cholesky(x: Tensor) -> Tensor:
    return _by_lapack(np.linalg.cholesky, x.shape, x)


@op("MatrixSolve")
def solve(matrix: Tensor, right: Tensor, *, adjoint: bool = False) -> Tensor:
    shape = (*broadcast_shapes(matrix.shape[:-2], right.shape[:-2]), *right.shape[-2:])
    return _by_lapack(np.linalg.solve, shape, _adjoint(matrix) if adjoint else matrix, right)


@op("MatrixTriangularSolve")
def triangular_solve(matrix: Tensor, right: Tensor, *, lower: bool = True, adjoint: bool = False) -> Tensor:
    return solve((creation.tril if lower else creation.triu)(matrix), right, adjoint=adjoint)
