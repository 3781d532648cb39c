"""Non-maximum suppression, in all its forms."""

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import at_most, on_host
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.bounded import padded_shape
from kernlet.graph.core import FLOAT32, INT32, Array
from kernlet.graph.extents import bounds, is_run_time
from kernlet.graph.symbolic import larger
from kernlet.ops import math, reductions
from kernlet.ops.image import nms
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


def suppress(
    boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor, pad_to_max_output_size: bool = False
) -> list[Tensor]:
    """The indices, the scores and their number."""
    quota = integer(most)
    most_kept = max(bounds(quota)[1], 0) if is_run_time(quota) else int(quota)
    room = int(quota) if pad_to_max_output_size else min(most_kept, padded_shape((scores.size,))[0])
    indices, kept = nms.non_max_suppression(boxes, scores, room, *limits, pad=True)
    count, results = reductions.sum(indices >= 0), math.maximum(indices, 0)
    if pad_to_max_output_size:
        return [results, kept, count]
    if not is_run_time(quota):
        return [at_most(results, count), at_most(kept, count), count]
    # As in Faster R-CNN's second stage. A smaller quota keeps the first of the same boxes.
    count = math.minimum(count, asarray(quota := larger(quota, 0)))
    return [at_most(results, count, quota), at_most(kept, count, quota), count]


@op("NonMaxSuppressionV5", outputs=["selected_indices", "selected_scores", "valid_outputs"])
def suppress_softly(*inputs: Tensor, pad_to_max_output_size: bool = False) -> list[Tensor]:
    """With a sigma, no overlap is too large."""
    boxes, scores, most, overlap, least, sigma = inputs
    limits = math.where(sigma > 0, 1, overlap), least, sigma
    return suppress(boxes, scores, most, *limits, pad_to_max_output_size=pad_to_max_output_size)


@op("NonMaxSuppressionV4", outputs=["selected_indices", "valid_outputs"])
def suppress_and_count(*inputs: Tensor, pad_to_max_output_size: bool = False) -> list[Tensor]:
    indices, _, count = suppress(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, count]


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress_to_indices(*inputs: Tensor) -> Tensor:
    return suppress(*inputs)[0]


@op("NonMaxSuppression")
def suppress_v1(boxes: Tensor, scores: Tensor, most: Tensor, *, iou_threshold: float = 0.5) -> Tensor:
    return suppress(boxes, scores, most, asarray(iou_threshold))[0]


@op("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(overlaps: Tensor, scores: Tensor, most: Tensor, *limits: Tensor) -> Tensor:
    room = min(int(integer(most)), padded_shape((scores.size,))[0])

    def search(overlaps: Array, scores: Array, largest: Array, least: Array) -> list[Array]:
        if overlaps.shape != (scores.size,) * 2:
            raise InputError(f"overlaps of shape {overlaps.shape} do not fit {scores.size} scores.")
        kept: list[int] = []
        for index in np.argsort(-scores, kind="stable"):
            if len(kept) < room and scores[index] > least and not (overlaps[index, kept] > largest).any():
                kept.append(index)
        return [np.pad(np.array(kept, INT32), (0, room - len(kept))), np.array(len(kept), INT32)]

    inputs = [overlaps, scores, *limits]
    indices, count = on_host("non_max_suppression", search, inputs, [((room,), INT32), ((), INT32)])
    return at_most(indices, count)


@op("CombinedNonMaxSuppression", outputs=["nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"])
def suppress_each_class(
    boxes: Tensor,
    scores: Tensor,
    most_of_each: Tensor,
    most: Tensor,
    *limits: Tensor,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Tensor]:
    """`scores` is (batch, anchors, classes). An anchor has one box, or one for each class."""
    batch, anchors, classes = scores.shape
    if boxes.shape not in ((batch, anchors, 1, 4), (batch, anchors, classes, 4)):
        raise InputError(f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}.")
    quota, room = int(integer(most_of_each)), int(integer(most))
    room = min(room, quota * int(classes)) if pad_per_class else room

    def search(boxes: Array, scores: Array, overlap: Array, least: Array) -> list[Array]:
        check_memory(len(scores) * room * 6 * FLOAT32.itemsize, "the list of detections")
        rows, counts = np.zeros((len(scores), room, 6), FLOAT32), np.zeros(len(scores), INT32)
        for sample, (own, table) in enumerate(zip(boxes, scores, strict=True)):
            own = np.broadcast_to(own, (*table.shape, 4))
            best = nms.suppress_by_class(own, table, quota, room, overlap.item(), least.item())
            counts[sample] = count = len(best[0])
            rows[sample, :count] = np.column_stack([own[best], table[best], best[1]])
        return [rows, counts]

    results = [((batch, room, 6), FLOAT32), ((batch,), INT32)]
    rows, counts = on_host("non_max_suppression", search, [boxes, scores, *limits], results)
    return [
        math.clip(rows[..., :4], 0, 1) if clip_boxes else rows[..., :4],
        rows[..., 4],
        rows[..., 5],
        counts,
    ]
