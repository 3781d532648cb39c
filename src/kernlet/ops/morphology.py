"""Windows that no primitive covers. They compare the taps one by one."""

import functools
import math

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, asarray
from kernlet.ops.creation import arange
from kernlet.ops.math import maximum, promote, where
from kernlet.ops.shapes import broadcast_to, reshape
from kernlet.ops.windows import Padding, Steps, lowest, padded, pool_slides, slides_over, taps


@operation
def max_pool_positions(
    x: Tensor, size: Steps, *, strides: Steps | None = None, padding: Padding = "valid"
) -> Tensor:
    """The pixel, counted row by row, at which each window first has its largest value."""
    slides = pool_slides(x, size, strides)
    pixels = reshape(arange(math.prod(x.shape[1:-1])), (1, *x.shape[1:-1], 1))
    values, places = padded(x, slides, padding, lowest(x.dtype)), padded(pixels, slides, padding, -1)
    (best, found), *others = zip(taps(values, slides), taps(places, slides), strict=True)
    for value, place in others:
        better = (value > best) | (found < 0)
        best, found = where(better, value, best), where(better, place, found)
    return broadcast_to(found, best.shape)


@operation
def dilate(
    x: Tensor, weights: Tensor, *, strides: Steps = 1, padding: Padding = "valid", dilations: Steps = 1
) -> Tensor:
    """Grey-scale morphology: the largest of pixel plus weight. `weights` is (*window, channels)."""
    slides = slides_over(x, weights.shape[:-1], strides, dilations)
    x, rows = promote(x, reshape(weights, (-1, weights.shape[-1])))
    met = taps(padded(x, slides, padding, lowest(x.dtype)), slides)
    sums = [pixels + rows[tap] for tap, pixels in enumerate(met)]
    if x.dtype.kind != "f":  # only minus infinity stays the lowest when a weight is added
        inside = taps(padded(broadcast_to(asarray(True), x.shape), slides, padding), slides)
        sums = [where(mask, total, lowest(total.dtype)) for mask, total in zip(inside, sums, strict=True)]
    return functools.reduce(maximum, sums)
