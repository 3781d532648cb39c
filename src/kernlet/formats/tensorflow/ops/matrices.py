"""Products and parts of matrices."""

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import linalg, math
from kernlet.ops.einsum import einsum


@op("MatMul", ignores=["grad_a", "grad_b"])
def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = math.promote(a, b)
    return linalg.matmul(
        linalg.matrix_transpose(a) if transpose_a else a, linalg.matrix_transpose(b) if transpose_b else b
    )


@op("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", ignores=["grad_x", "grad_y"])
def batch_matmul(x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    x, y = (math.conj(x) if adj_x else x), (math.conj(y) if adj_y else y)
    return matmul(x, y, transpose_a=adj_x, transpose_b=adj_y)


@op("Einsum")
def einsum_(*tensors: Tensor, equation: str) -> Tensor:
    return einsum(equation, *tensors)


@op("MatrixBandPart")
def band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    return linalg.band_part(x, lower, upper)


@op("MatrixDiag")
def matrix_diag(x: Tensor) -> Tensor:
    return linalg.diagonal_matrix(x)


@op("MatrixDiagPart")
def matrix_diag_part(x: Tensor) -> Tensor:
    return linalg.diagonal(x)
