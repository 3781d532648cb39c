"""From a score for each class at each step to labels, as sparse tensors. Time is the first axis."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.limits import LIST_ITEMS
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import Array
from kernlet.ops.beam_search import likeliest_labels
from kernlet.support.errors import InputError

SPARSE = ["decoded_indices", "decoded_values", "decoded_shape"]


def _samples(scores: Tensor, lengths: Tensor) -> list[Array]:
    table, counts = known(scores), known(lengths)
    if (
        table.ndim != 3
        or counts.shape != table.shape[1:2]
        or not ((counts >= 0) & (counts <= len(table))).all()
    ):
        raise InputError(
            f"scores of shape {table.shape} are not (steps, batch, classes) for lengths {counts}."
        )
    return [table[:count, sample] for sample, count in enumerate(counts)]


def _merged(labels: Sequence[int], merge: bool) -> Sequence[int]:
    return [label for label, _ in groupby(labels)] if merge else labels


def _sparse(rows: Sequence[Sequence[int]]) -> list[Tensor]:
    places = [(number, place) for number, row in enumerate(rows) for place in range(len(row))]
    values, shape = [label for row in rows for label in row], (len(rows), max(map(len, rows), default=0))
    return [asarray(np.array(x, np.int64)) for x in (np.reshape(places, (-1, 2)), values, shape)]


@op("CTCGreedyDecoder", outputs=[*SPARSE, "log_probability"])
def greedy(
    scores: Tensor, lengths: Tensor, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[Tensor]:
    samples, blank = _samples(scores, lengths), range(scores.shape[2])[blank_index]
    rows = [[x for x in _merged(own.argmax(1).tolist(), merge_repeated) if x != blank] for own in samples]
    costs = np.array([-own.max(1).sum() for own in samples], scores.dtype)
    return [*_sparse(rows), asarray(costs[:, None])]


def _beam_results(attributes: Mapping[str, Any]) -> list[str]:
    LIST_ITEMS.check(paths := attributes["top_paths"], "a beam search's list of paths has")
    return [*(name for name in SPARSE for _ in range(paths)), "log_probability"]


@op("CTCBeamSearchDecoder", outputs=_beam_results)
def beam_search(
    scores: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int, merge_repeated: bool = True
) -> list[Tensor]:
    beams = [likeliest_labels(own, beam_width) for own in _samples(scores, lengths)]
    if top_paths > (fewest := min(map(len, beams), default=beam_width)):
        raise InputError(f"the beam search found {fewest} paths, and {top_paths} are asked for.")
    paths = [_sparse([_merged(beam[rank][0], merge_repeated) for beam in beams]) for rank in range(top_paths)]
    chances = np.array([[chance for _, chance in beam[:top_paths]] for beam in beams], scores.dtype)
    return [*(path[part] for part in range(3) for path in paths), asarray(chances.reshape(-1, top_paths))]
