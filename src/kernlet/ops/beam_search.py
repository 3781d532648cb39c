"""CTC's prefix beam search on NumPy arrays, which prunes just as TensorFlow's does.

Every probability is a logarithm. The last class is the blank.
"""

import heapq
from typing import NamedTuple, TypeAlias

import numpy as np

from kernlet.graph.core import FLOAT64, Array

Labels: TypeAlias = tuple[int, ...]


class Chance(NamedTuple):
    """Of all the paths that spell a prefix, of those that end in a blank, and of the others."""

    total: float
    blank: float
    label: float

    def before(self, label: int, prefix: Labels) -> float:
        """Of those after which a label is a new one. A repeat needs a blank in between."""
        return self.blank if prefix[-1:] == (label,) else self.total


Beam: TypeAlias = dict[Labels, Chance]


def likeliest_labels(logits: Array, width: int) -> list[tuple[Labels, float]]:
    """For logits of shape (steps, classes), best first."""
    beam: Beam = {(): Chance(0, 0, -np.inf)}
    for scores in logits.astype(FLOAT64):
        scores = scores - np.logaddexp.reduce(scores)
        found = _grown(beam, {prefix: _unchanged(prefix, beam, scores) for prefix in beam}, scores, width)
        beam = dict(sorted(found.items(), key=lambda item: -item[1].total))
    return [(prefix, chance.total) for prefix, chance in beam.items()]


def _unchanged(prefix: Labels, beam: Beam, scores: Array) -> Chance:
    """A prefix's own chance, one step later."""
    blank, label = beam[prefix].total + scores[-1], beam[prefix].label
    if prefix:
        if parent := beam.get(prefix[:-1]):
            label = np.logaddexp(label, parent.before(prefix[-1], prefix[:-1]))
        label += scores[prefix[-1]]
    return Chance(np.logaddexp(blank, label), blank, label)


def _grown(beam: Beam, found: Beam, scores: Array, width: int) -> Beam:
    """Each prefix of the beam in turn offers its children, which push out the worst that were found."""
    worst_first = sorted((chance.total, prefix) for prefix, chance in found.items())
    children: dict[Labels, list[int]] = {}
    for prefix in filter(None, beam):
        children.setdefault(prefix[:-1], []).append(prefix[-1])
    dropped: set[Labels] = set()  # pushed out, and then offered in vain. These offer nothing themselves

    def bar() -> float:
        return worst_first[0][0] if len(found) >= width else -np.inf

    for prefix, chance in beam.items():
        if prefix in dropped or not chance.total > bar():
            continue
        hopeful = np.flatnonzero(scores[:-1] + chance.total > bar()).tolist()
        for label in sorted({*hopeful, *children.get(prefix, ())}):
            if (child := (*prefix, label)) in found:
                continue
            if not (total := scores[label] + chance.before(label, prefix)) > bar():
                dropped.add(child)
                continue
            if len(found) >= width:
                del found[heapq.heappop(worst_first)[1]]
            found[child] = Chance(total, -np.inf, total)
            heapq.heappush(worst_first, (total, child))
    return found
