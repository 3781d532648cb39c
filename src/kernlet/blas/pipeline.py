"""weblas's pipeline: matrices that stay on the device from one call to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.blas import checks, formulas
from kernlet.engine import tensor as engine
from kernlet.engine.memory import Box
from kernlet.graph.core import Array, Shape
from kernlet.ops.creation import zeros
from kernlet.ops.math import clip
from kernlet.ops.shapes import reshape
from kernlet.ops.windows import max_pool2d
from kernlet.support.errors import InputError

__all__ = ["Tensor", "sclmp", "sdwns", "sgemm", "slokn", "sscal"]


class Tensor(Box):
    """A float32 matrix. As in weblas, its methods delete it unless `keep` is true; the functions do not."""

    obj: engine.Tensor | None

    def __init__(self, shape: Sequence[int], data: Any = None, *, device: str | None = None) -> None:
        """It holds a copy of `data`, or zeros."""
        shape = _matrix_shape(shape)
        values = zeros(shape, device=device) if data is None else checks.shaped("data", data, shape)
        self.obj = engine.asarray(values, device=device, copy=None if data is None else True)

    @property
    def shape(self) -> Shape | None:
        """None once it is deleted."""
        return None if self.obj is None else self.obj.shape

    @property
    def device(self) -> str:
        return _values(self).device

    def __repr__(self) -> str:
        if self.obj is None:
            return "pipeline.Tensor(deleted)"
        return f"pipeline.Tensor({self.shape}, device={self.device!r})"

    def delete(self) -> None:
        self.obj = None

    def _unless_kept(self, keep: bool) -> None:
        if not keep:
            self.delete()

    def transfer(self, keep: bool = False) -> Array:
        """A flat copy on the host."""
        result = np.asarray(_values(self)).flatten()
        self._unless_kept(keep)
        return result

    def transpose(self, keep: bool = False) -> "Tensor":
        result = _wrap(_values(self).mT)
        self._unless_kept(keep)
        return result

    def reshape(self, shape: Sequence[int], keep: bool = False) -> "Tensor":
        result = _wrap(reshape(_values(self), _matrix_shape(shape)))
        self._unless_kept(keep)
        return result

    def split(self, stride: int, keep: bool = False) -> tuple["Tensor", "Tensor"]:
        """The columns are cut into stripes `stride` wide, which go to the two halves in turn."""
        checks.check_sizes(1, stride=stride)
        rows, columns = (values := _values(self)).shape
        if columns % (2 * stride):
            raise InputError(f"{columns} columns are not an even number of stripes of {stride}.")
        stripes = reshape(values, (rows, columns // (2 * stride), 2, stride))
        first, second = (_wrap(reshape(stripes[:, :, half], (rows, columns // 2))) for half in range(2))
        self._unless_kept(keep)
        return first, second

    @staticmethod
    def combine(t0: "Tensor", t1: "Tensor", stride: int, keep: bool = False) -> "Tensor":
        """Undoes `split`."""
        checks.check_sizes(1, stride=stride)
        first, second = _values(t0), _values(t1)
        if first.shape != second.shape or first.shape[1] % stride:
            raise InputError(
                f"combine needs equal shapes in stripes of {stride}, got {first.shape} and {second.shape}."
            )
        result = _wrap(formulas.interleave(first, second, stride))
        t0._unless_kept(keep)
        t1._unless_kept(keep)
        return result


def _matrix_shape(shape: Any) -> Shape:
    if np.shape(shape) != (2,):
        raise InputError(f"a pipeline Tensor needs a shape of (rows, columns), got {shape!r}.")
    checks.check_sizes(rows=shape[0], columns=shape[1])
    return int(shape[0]), int(shape[1])


def _wrap(values: engine.Tensor) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor.obj = values
    return tensor


def _values(tensor: Tensor) -> engine.Tensor:
    if not isinstance(tensor, Tensor):
        raise InputError(f"the pipeline takes a pipeline.Tensor(shape, data), got {type(tensor).__name__}.")
    if tensor.obj is None:
        raise InputError("this pipeline Tensor was deleted, as each of its methods does unless keep=True.")
    return tensor.obj


def _image(tensor: Tensor, channels: int, factor: int, stride: int) -> engine.Tensor:
    checks.check_sizes(1, channels=channels, factor=factor, stride=stride)
    rows, columns = (values := _values(tensor)).shape
    if columns % channels:
        raise InputError(f"{columns} columns are not a whole number of pixels of {channels} channels.")
    return reshape(values, (1, rows, columns // channels, channels))


def sgemm(
    alpha: float, a: Tensor, b_transposed: Tensor, beta: float = 0, bias: Tensor | None = None
) -> Tensor:
    """alpha * a[M, K] @ b + beta * bias. `b_transposed` is [N, K], and `bias` is None, [1, N] or [M, N]."""
    left, right = _values(a), _values(b_transposed)
    if left.shape[1] != right.shape[1]:
        raise InputError(
            f"sgemm needs shapes [M, K] and [N, K], got {left.shape} and {right.shape}. Transpose b."
        )
    added = checks.addend("bias", beta, None if bias is None else _values(bias), len(left), len(right))
    return _wrap(formulas.sgemm(checks.factor("alpha", alpha), left, right, *added, True))


def sscal(a: float, b: float, t: Tensor) -> Tensor:
    """a * t + b."""
    return _wrap(formulas.saxpy(checks.factor("a", a), _values(t), checks.factor("b", b)))


def sclmp(a: float | None, b: float | None, t: Tensor) -> Tensor:
    """t held between a and b. None is no bound."""
    return _wrap(clip(_values(t), *checks.bounds(a, b)))


def sdwns(channels: int, factor: int, stride: int, t: Tensor) -> Tensor:
    """Max pooling of an image of shape [height, width * channels], which gives another."""
    pooled = max_pool2d(_image(t, channels, factor, stride), (factor, factor), strides=stride)
    return _wrap(reshape(pooled, (pooled.shape[1], -1)))


def slokn(channels: int, factor: int, stride: int, margin: int, t: Tensor) -> Tensor:
    """A row for each square patch of an image, in the order (y, x, channel). Outside the image it reads 0."""
    checks.check_sizes(margin=margin)
    return _wrap(formulas.slokn(_image(t, channels, factor, stride), factor, stride, margin))
