"""How a new model did on the pictures that were held out."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernlet.graph.core import Array
from kernlet.tasks.teaching.fitting import Epoch

_Z = 1.96  # deviations that hold 95%


class Mistake(NamedTuple):
    path: Path
    label: str
    answer: str


@dataclass(frozen=True)
class Results:
    labels: tuple[str, ...]
    confusion: Array  # a row for each true class, and a column for each answer
    distinct: int  # held-out pictures, with copies counted once
    mistakes: list[Mistake]
    epochs: list[Epoch]  # of the head, and then of fine-tuning
    head_epochs: int
    best: int  # the epoch that was kept

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(self.confusion.sum(1).max() / self.confusion.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, in which the accuracy on all such pictures lies, with 95% confidence."""
        share, weight = self.accuracy, _Z**2 / self.distinct
        middle = (share + weight / 2) / (1 + weight)
        margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
        return max(middle - margin, 0), min(middle + margin, 1)
