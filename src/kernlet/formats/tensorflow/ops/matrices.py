"""Products of matrices, and linear systems, which are host steps."""

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import DType
from kernlet.ops import creation, lapack, linalg, math
from kernlet.ops.einsum import einsum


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


op("MatrixDeterminant")(lambda x: lapack.det(x))
op("Cholesky")(lambda x: lapack.cholesky(x))


@op("MatrixInverse")
def inverse(x: Tensor, *, adjoint: bool = False) -> Tensor:
    return lapack.inv(linalg.adjoint(x) if adjoint else x)


@op("MatrixSolve")
def solve(matrix: Tensor, right: Tensor, *, adjoint: bool = False) -> Tensor:
    return lapack.solve(linalg.adjoint(matrix) if adjoint else matrix, right)


@op("MatrixTriangularSolve")
def triangular_solve(matrix: Tensor, right: Tensor, *, lower: bool = True, adjoint: bool = False) -> Tensor:
    return solve((creation.tril if lower else creation.triu)(matrix), right, adjoint=adjoint)
