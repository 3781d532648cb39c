"""Products and parts of matrices."""

from collections.abc import Sequence

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.ops.arguments import Integers, operation, promote
from kernlet.formats.keras.precision import as_float
from kernlet.formats.tensorflow.ops.matrices import batch_matmul
from kernlet.ops import creation, linalg, reductions, shapes
from kernlet.ops.einsum import einsum

operation("ops.Matmul")(lambda x1, x2: linalg.matmul(*promote(x1, x2)))
operation("ops.CDist")(
    lambda x, y: reductions.vector_norm(as_float(x[..., None, :] - y[..., None, :, :]), -1)
)
operation("tf.linalg.band_part")(lambda x, num_lower, num_upper: linalg.band_part(x, num_lower, num_upper))
operation("tf.linalg.trace")(lambda x: reductions.sum(linalg.diagonal(x), -1))


@operation("tf.linalg.matmul", unused=["a_is_sparse", "b_is_sparse", "grad_a", "grad_b", "output_type"])
def matmul_call(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    a = linalg.matrix_transpose(a) if transpose_a else a
    b = linalg.matrix_transpose(b) if transpose_b else b
    return batch_matmul(a, b, adj_x=adjoint_a, adj_y=adjoint_b)


@operation("tf.linalg.matvec", unused=["a_is_sparse", "b_is_sparse"])
def matvec(a: Tensor, b: Tensor, transpose_a: bool = False, adjoint_a: bool = False) -> Tensor:
    return matmul_call(a, b[..., None], transpose_a, adjoint_a=adjoint_a)[..., 0]


@operation("ops.Inner")
def inner(x1: Tensor, x2: Tensor) -> Tensor:
    return tensordot(x1, x2, axes=[-1, -1] if x1.ndim and x2.ndim else 0)


@operation("ops.Outer")
def outer(x1: Tensor, x2: Tensor) -> Tensor:
    return shapes.reshape(tensordot(x1, x2, axes=0), (x1.size, x2.size))


@operation("ops.Vdot")
def vdot(x1: Tensor, x2: Tensor) -> Tensor:
    return tensordot(shapes.reshape(x1, (-1,)), shapes.reshape(x2, (-1,)), axes=1)


@operation("ops.Dot")
def dot(x1: Tensor, x2: Tensor) -> Tensor:
    return tensordot(x1, x2, axes=[-1, max(x2.ndim - 2, 0)] if x1.ndim and x2.ndim else 0)


@operation("ops.Tensordot")
def tensordot(x1: Tensor, x2: Tensor, *, axes: int | Sequence[Integers] = 2) -> Tensor:
    x1, x2 = promote(x1, x2)
    return linalg.tensordot(x1, x2, axes=axes)


@operation("tf.tensordot")
def tensordot_call(a: Tensor, b: Tensor, axes: int | Sequence[Integers]) -> Tensor:
    return tensordot(a, b, axes=axes)


@operation("ops.Einsum", unused=["optimize"])
def einsum_operation(*operands: Tensor, subscripts: str) -> Tensor:
    return einsum(subscripts, *promote(*operands))


@operation("ops.Cross", only={"axisa": -1, "axisb": -1, "axisc": -1})
def cross(x1: Tensor, x2: Tensor, *, axis: int | None = None) -> Tensor:
    axis = -1 if axis is None else axis
    (a, b, c), (d, e, f) = (shapes.unstack(x, axis) for x in promote(x1, x2))
    return shapes.stack([b * f - c * e, c * d - a * f, a * e - b * d], axis)


@operation("ops.Tril")
def tril(x: Tensor, *, k: int = 0) -> Tensor:
    return creation.tril(x, k=k)


@operation("ops.Triu")
def triu(x: Tensor, *, k: int = 0) -> Tensor:
    return creation.triu(x, k=k)


@operation("ops.Diagonal")
def diagonal(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return linalg.diagonal(shapes.moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset)


@operation("ops.Trace")
def trace(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(diagonal(x, offset=offset, axis1=axis1, axis2=axis2), -1)


@operation("ops.Diag")
def diag(x: Tensor, *, k: int = 0) -> Tensor:
    return (linalg.diagonal_matrix if x.ndim == 1 else linalg.diagonal)(x, offset=k)


@operation("tf.linalg.diag")
def diag_call(x: Tensor, k: int = 0) -> Tensor:
    return linalg.diagonal_matrix(x, offset=k)


@operation("tf.linalg.diag_part")
def diag_part(x: Tensor, k: int = 0) -> Tensor:
    return linalg.diagonal(x, offset=k)
