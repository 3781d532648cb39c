"""Two ways to a large product that trade multiplications for additions.

*Strassen's* takes seven products of sums of quarters, where the plain way takes eight. *Pairs*, after
Winograd (1968), take two steps of the depth at once, and the last two terms once for a row or a column:

    x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1

Such additions lose no digits only if their terms are of one size. So both sides are first *balanced*: each
row, column and step of the depth is scaled by a power of 2, which is exact.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernlet.graph.core import Array, DType, Node, Primitive, Shape
from kernlet.graph.parameters import AssumptionError
from kernlet.graph.products import MatMul
from kernlet.graph.reduction import widened

# After its depth, a balanced row has minus the sum of its pairs' products, and then its scale.
CORRECTION, SCALE = range(2)
ROW_TRAILER = 8  # so that rows stay aligned

SAMPLE = 64  # rows or columns, from which the scales of the others are estimated
SMALLEST_SQUARE = np.float32(2.0**-60)  # of a weight, as far as scales go. Dead channels have less
LARGEST_BALANCED = 2.0**10
FAINT, MOST_FAINT = 2.0**-6, 0.06  # a balanced weight, and the share below it. Normal ones have about 0.012


class Scheme(NamedTuple):
    """Each side is cut into parts x parts blocks, numbered row by row. Rows are dealt out in turn."""

    parts: int
    left: Array  # how much of each block goes into each product
    right: Array
    result: Array  # how much of each product goes into each block


def _signs(rows: str) -> Array:
    return np.array([["-.+".index(sign) - 1 for sign in row] for row in rows.split()], np.float32)


WHOLE = Scheme(1, *map(_signs, "+++"))
STRASSEN = Scheme(
    2,
    _signs("+..+ ..++ +... ...+ ++.. -.+. .+.-"),
    _signs("+..+ +... .+.- -.+. ...+ ++.. ..++"),
    _signs("+..+-.+ ..+.+.. .+.+... +-+..+."),
)
SCHEMES = {scheme.parts: scheme for scheme in (WHOLE, STRASSEN)}


def _root(squares: Array) -> Array:
    """The nearest power of 2."""
    return np.exp2(np.round(np.log2(squares + SMALLEST_SQUARE) / 2))


def scales_of(weights: Array) -> tuple[Array, Array]:
    """Of each row and of each column. Dividing by both leaves weights of about 1."""
    down, across = (slice(None, None, extent // SAMPLE | 1) for extent in weights.shape)
    tall, wide = (np.square(x) + SMALLEST_SQUARE for x in (weights[:, across], weights[down]))
    rows = tall.mean(1, keepdims=True)
    for _ in range(2):
        rows = (tall / (tall / rows).mean(0)).mean(1, keepdims=True)
    # With signs that look random, the pairs' products cancel even where all inputs are positive.
    signs = np.where(np.arange(len(weights)) ** 2 * 0.5**0.5 % 1 < 0.5, np.float32(1), -1)
    return _root(rows[:, 0]) * signs, _root((wide / rows[down]).mean(0))


@np.errstate(all="ignore")
def balanced(weights: Array) -> Array | None:
    """None unless every input counts in every output, as after training.

    Rounding follows a row's largest inputs, whatever their weights. So where a zero should keep a fill value
    out of an output, it would not.
    """
    rows, columns = scales_of(weights)
    result: Array = weights * (1 / rows[:, None])
    result *= 1 / columns
    is_moderate = -LARGEST_BALANCED < result.min() <= result.max() < LARGEST_BALANCED
    faint = (np.abs(result[:: len(result) // SAMPLE | 1]) < FAINT).mean()
    return result if is_moderate and faint < MOST_FAINT and not (weights == 0).any() else None


@dataclass(frozen=True)
class Scales(Primitive):
    """Those of a matrix's rows, and then those of its columns."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (sum(inputs[0].shape),), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        return np.concatenate(scales_of(inputs[0]))


@dataclass(frozen=True)
class BalanceWeights(Primitive):
    """The right side of each product. Its last row is the columns' corrections."""

    parts: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        depth, columns = (extent // self.parts for extent in inputs[0].shape)
        return (len(SCHEMES[self.parts].right), depth + 1, columns), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        if (weights := balanced(inputs[0])) is None:
            raise AssumptionError
        blocks = [block for band in np.vsplit(weights, self.parts) for block in np.hsplit(band, self.parts)]
        (depth, columns), signs = blocks[0].shape, SCHEMES[self.parts].right
        result = np.empty((len(signs), depth + 1, columns), weights.dtype)
        for side, row in zip(result, signs, strict=True):
            first, *others = (blocks[place] for place in np.argsort(-row) if row[place])
            if others:
                (np.subtract if row.min() < 0 else np.add)(first, others[0], out=side[:-1])
            else:
                side[:-1] = first
            side[-1] = -np.einsum("dc,dc->c", side[:-1:2], side[1::2])
        return result


@dataclass(frozen=True)
class BalanceRows(Primitive):
    """The left side of each product, from (rows, depth) and the scales of the weights' rows.

    The last row is repeated to fill the parts. The first products' trailers have the scales of one part each.
    """

    parts: int

    @property
    def name(self) -> str:
        return "balance"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (rows, depth), count = inputs[0].shape, len(SCHEMES[self.parts].left)
        return (count, -(-rows // self.parts), depth // self.parts + ROW_TRAILER), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        x = np.pad(widened(inputs[0]) * inputs[1], ((0, -len(inputs[0]) % self.parts), (0, 0)), "edge")
        scales = _root(np.square(x).mean(1, keepdims=True))
        blocks = (x / scales).reshape(len(x) // self.parts, self.parts**2, -1)
        sides = np.einsum("pb,rbd->prd", SCHEMES[self.parts].left, blocks)
        trailers = np.zeros((*sides.shape[:2], ROW_TRAILER))
        trailers[..., CORRECTION] = -(sides[..., ::2] * sides[..., 1::2]).sum(-1)
        trailers[: self.parts, :, SCALE] = (scales * x.any(1, keepdims=True)).reshape(-1, self.parts).T
        return np.concatenate([sides, trailers], -1)


@dataclass(frozen=True)
class PairedMatMul(MatMul):
    """Of balanced sides, with their trailers."""

    @property
    def name(self) -> str:
        return "paired_matmul"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (*inputs[0].shape[:-1], inputs[1].shape[-1]), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        return super().evaluate(inputs[0][..., :-ROW_TRAILER], inputs[1][..., :-1, :])


@dataclass(frozen=True)
class FromProducts(Primitive):
    """From Strassen's seven to the product of that many rows."""

    rows: int

    @property
    def name(self) -> str:
        return "strassen_out"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (self.rows, 2 * inputs[0].shape[-1]), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        blocks = np.einsum("bp,prc->rbc", STRASSEN.result, widened(inputs[0]))
        return blocks.reshape(2 * len(blocks), -1)[: self.rows]
