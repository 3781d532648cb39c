"""Diagonals of matrices. A band of several is packed as rows, from the highest diagonal down."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import linalg, math
from kernlet.ops.creation import arange, diagonal_offsets, full, positions
from kernlet.ops.shapes import lookup, reshape
from kernlet.support.errors import InputError

# Where the shorter diagonals lie in their rows: those above the main one, and those below.
Alignment: TypeAlias = Literal["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]


@dataclass(frozen=True)
class Band:
    rows: int
    columns: int
    lowest: int
    highest: int
    align: Alignment

    @staticmethod
    def of(x: Tensor, k: Tensor, align: Alignment) -> "Band":
        return Band(x.shape[-2], x.shape[-1], integers(k)[0], integers(k)[-1], align)

    @property
    def longest(self) -> int:
        return min(self.rows + min(self.highest, 0), self.columns - max(self.lowest, 0))

    @property
    def shape(self) -> tuple[int, ...]:
        """When it is packed."""
        return (self.highest - self.lowest + 1, self.longest)[self.highest == self.lowest :]

    def lengths(self, offsets: Tensor) -> Tensor:
        return math.minimum(math.minimum(offsets, 0) + self.rows, self.columns - math.maximum(offsets, 0))

    def indents(self, offsets: Tensor) -> Tensor:
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        return math.where(
            ((offsets >= 0) & above) | ((offsets <= 0) & below), self.longest - self.lengths(offsets), 0
        )


def _chosen(x: Tensor, axes: int, places: Tensor, is_inside: Tensor, others: Tensor) -> Tensor:
    """From the last axes, at row-major places."""
    flat = reshape(x, (*x.shape[:-axes], x.shape[-1] * (x.shape[-2] if axes == 2 else 1)))
    return math.where(is_inside, lookup(flat, math.where(is_inside, places, 0), -1), others)


@op("MatrixBandPart")
def band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    return linalg.band_part(x, lower, upper)


@op("MatrixDiag")
def matrix_diag(x: Tensor) -> Tensor:
    return linalg.diagonal_matrix(x)


@op("MatrixDiagPart")
def matrix_diag_part(x: Tensor) -> Tensor:
    return linalg.diagonal(x)


@op("MatrixSetDiag")
def set_diagonal(x: Tensor, values: Tensor) -> Tensor:
    return set_band(x, values, arange(1))


def diagonal_band(x: Tensor, k: Tensor, padding: Tensor, *, align: Alignment = "RIGHT_LEFT") -> Tensor:
    band = Band.of(x, k, align)
    offsets = arange(band.highest, band.lowest - 1, -1)[:, None]
    along = arange(band.longest) - band.indents(offsets)
    places = (along - math.minimum(offsets, 0)) * band.columns + along + math.maximum(offsets, 0)
    packed = _chosen(x, 2, places, (along >= 0) & (along < band.lengths(offsets)), padding)
    return reshape(packed, (*x.shape[:-2], *band.shape))


def set_band(x: Tensor, values: Tensor, k: Tensor, *, align: Alignment = "RIGHT_LEFT") -> Tensor:
    band, offsets = Band.of(x, k, align), diagonal_offsets(x.shape[-2:])
    if values.shape != (*x.shape[:-2], *band.shape):
        raise InputError(f"diagonals {integers(k)} of shape {x.shape} cannot have shape {values.shape}.")
    along = math.minimum(positions(x.shape[-2:], 0), positions(x.shape[-2:], 1)) + band.indents(offsets)
    is_inside = (offsets >= band.lowest) & (offsets <= band.highest)
    return _chosen(values, len(band.shape), (band.highest - offsets) * band.longest + along, is_inside, x)


def band_matrix(
    values: Tensor,
    k: Tensor,
    rows: Tensor,
    columns: Tensor,
    padding: Tensor,
    *,
    align: Alignment = "RIGHT_LEFT",
) -> Tensor:
    """An extent of -1 is the least that will do. If both are, the matrix is square."""
    lowest, highest = integers(k)[0], integers(k)[-1]
    least = values.shape[-1] - min(highest, 0), values.shape[-1] + max(lowest, 0)
    given = integer(rows), integer(columns)
    extents = [max(least)] * 2 if given == (-1, -1) else map(max, given, least)
    batch = values.shape[: -1 if lowest == highest else -2]
    return set_band(full((*batch, *extents), padding), values, k, align=align)


_OF_BANDS: dict[str, Callable[..., Tensor]] = {
    "DiagPart": diagonal_band,
    "SetDiag": set_band,
    "Diag": band_matrix,
}
for _name, _function in _OF_BANDS.items():
    op(f"Matrix{_name}V2")(partial(_function, align="LEFT_LEFT"))
    op(f"Matrix{_name}V3")(_function)


@op("Diag")
def diag(x: Tensor) -> Tensor:
    return reshape(linalg.diagonal_matrix(reshape(x, (x.size,))), x.shape * 2)


@op("DiagPart")
def diag_part(x: Tensor) -> Tensor:
    half = x.shape[: x.ndim // 2]
    return reshape(linalg.diagonal(reshape(x, (prod(half), prod(half)))), half)
