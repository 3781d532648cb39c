"""Non-maximum suppression. It is a host step: how many boxes survive depends on the data.

A box is two opposite corners, (y, x, y, x), in either order.
"""

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Operand, Tensor, asarray, known
from kernlet.engine.tracing import on_host
from kernlet.graph.core import FLOAT32, INT32, Array
from kernlet.support.errors import InputError

BLOCK = 128  # candidates that are compared with each other at once


@operation
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: int,
    iou_threshold: Operand = 0.5,
    score_threshold: Operand = -np.inf,
    soft_sigma: Operand = 0,
    *,
    pad: bool = False,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the boxes that are kept, best first; of equal scores, the earliest.

    A box is dropped unless its score is above `score_threshold`, or if its intersection over union with a
    kept one is above `iou_threshold`. With `soft_sigma`, a smaller overlap lowers its score instead.
    `pad` fills the results up to `most`, with index -1 and score 0, so that `jit` knows their shapes.
    """
    inputs = [asarray(x, FLOAT32) for x in (boxes, scores, iou_threshold, score_threshold, soft_sigma)]

    def run(boxes: Array, scores: Array, *limits: Array) -> tuple[Array, Array]:
        indices, kept = suppress(boxes, scores, most, *(limit.item() for limit in limits))
        missing = (0, (most - len(indices)) * pad)
        return np.pad(indices, missing, constant_values=-1), np.pad(kept, missing)

    if pad:
        indices, kept = on_host("non_max_suppression", run, inputs, [((most,), INT32), ((most,), FLOAT32)])
    else:
        indices, kept = map(asarray, run(*map(known, inputs)))
    return indices, kept


def suppress(
    boxes: Array,
    scores: Array,
    most: int,
    iou_threshold: float,
    score_threshold: float,
    soft_sigma: float = 0,
) -> tuple[Array, Array]:
    """`non_max_suppression` on NumPy arrays."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise InputError(
            f"boxes and scores need shapes (n, 4) and (n,), got {boxes.shape} and {scores.shape}."
        )
    if not 0 <= iou_threshold <= 1 or soft_sigma < 0 or most < 0:
        raise InputError(
            "suppression needs an IoU threshold from 0 to 1, and a sigma and a count that are not negative, "
            f"got {iou_threshold}, {soft_sigma} and {most}."
        )
    candidates = np.flatnonzero(scores > score_threshold)
    with np.errstate(all="ignore"):
        if soft_sigma:
            measured = _measure(boxes[candidates])
            kept, lowered = _soft(
                measured, scores[candidates], most, iou_threshold, score_threshold, soft_sigma
            )
            return candidates[kept].astype(INT32), np.array(lowered, FLOAT32)
        ranked = candidates[np.argsort(-scores[candidates], kind="stable")]
        indices = _hard(boxes, ranked, most, iou_threshold)
    return indices.astype(INT32), scores[indices]


def suppress_by_class(
    boxes: Array, scores: Array, most_of_each: int, most: int, iou_threshold: float, score_threshold: float
) -> tuple[Array, Array]:
    """The anchors and classes of the best that are kept. Both arrays start with (anchors, classes)."""
    found = [np.zeros((2, 0), INT32)]
    for kind in np.flatnonzero((scores > score_threshold).any(0)):
        quota = min(most_of_each, most)
        kept, _ = suppress(boxes[:, kind], scores[:, kind], quota, iou_threshold, score_threshold)
        found.append(np.stack([kept, np.full_like(kept, kind)]))
    anchors, classes = np.hstack(found)
    best = np.argsort(-scores[anchors, classes], kind="stable")[:most]
    return anchors[best], classes[best]


def _measure(boxes: Array) -> Array:
    """Five rows: top, left, bottom, right and area."""
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]).T, np.maximum(boxes[:, :2], boxes[:, 2:]).T
    return np.array([*low, *high, (high[0] - low[0]) * (high[1] - low[1])])


def _overlaps(first: Array, second: Array) -> Array:
    """Every pair's intersection over union. It is NaN for two empty boxes."""
    top, left, bottom, right, area = first[:, :, None]
    height = np.maximum(np.minimum(bottom, second[2]) - np.maximum(top, second[0]), 0)
    width = np.maximum(np.minimum(right, second[3]) - np.maximum(left, second[1]), 0)
    shared: Array = height * width
    return shared / (area + second[4] - shared)  # type: ignore[no-any-return]


def _hard(boxes: Array, ranked: Array, most: int, threshold: float) -> Array:
    """Most detectors fill their quota from the first few blocks, and the rest are never looked at."""
    kept: list[int] = []
    for start in range(0, len(ranked), BLOCK):
        if len(kept) == most:
            break
        block = ranked[start : start + BLOCK]
        measured = _measure(boxes[block])
        if kept:
            clear = ~(_overlaps(_measure(boxes[kept]), measured) > threshold).any(axis=0)
            block, measured = block[clear], measured[:, clear]
        # Each row of clashes becomes the bits of one integer, which Python combines faster than arrays.
        clashes = np.packbits(_overlaps(measured, measured) > threshold, axis=1, bitorder="little")
        dropped = 0
        for position, index in enumerate(block.tolist()):
            if not dropped >> position & 1 and len(kept) < most:
                kept.append(index)
                dropped |= int.from_bytes(clashes[position].tobytes(), "little")
    return np.array(kept, np.intp)


def _soft(
    measured: Array, scores: Array, most: int, iou_threshold: float, score_threshold: float, sigma: float
) -> tuple[list[int], list[float]]:
    kept: list[int] = []
    lowered: list[float] = []
    alive = np.arange(len(scores))
    while alive.size and len(kept) < most:
        best = scores.argmax()
        kept.append(alive[best])
        lowered.append(scores[best])
        overlap = np.nan_to_num(_overlaps(measured[:, [best]], measured)[0])
        scores = scores * np.exp(-0.5 / sigma * overlap * overlap)
        stays = (overlap <= iou_threshold) & (scores > score_threshold)
        stays[best] = False
        alive, scores, measured = alive[stays], scores[stays], measured[:, stays]
    return kept, lowered
