"""A model's output, shown as its top classes or as numbers."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernlet.cli.inputs import Preparation
from kernlet.graph.core import Array
from kernlet.model.reports import table
from kernlet.pictures.labels import Labels
from kernlet.text import printable

SHOWN_SAMPLES = 20
SHOWN_NUMBERS = 200


@dataclass(frozen=True)
class Result:
    name: str
    values: Array
    labels: Labels
    top: int

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """Empty unless there is one for each score."""
        if self.values.ndim != 2 or self.values.dtype.kind == "c":
            return ()
        names = self.labels.by_class(count := self.values.shape[1])
        return names if len(names) == count else ()

    @property
    def is_labelled(self) -> bool:
        return bool(self._names)

    @property
    def is_probabilities(self) -> bool:
        values = self.values
        if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind != "f":
            return False
        return bool(np.all((values >= 0) & (values <= 1))) and np.allclose(values.sum(-1), 1, atol=1e-4)

    def as_text(self) -> str:
        if not self.values.size or not (self.is_labelled or self.is_probabilities):
            numbers = np.array2string(self.values, precision=6, threshold=SHOWN_NUMBERS, max_line_width=100)
            return f"Output {self.name!r}, shape {self.values.shape}:\n{textwrap.indent(numbers, '  ')}"
        style = ".2%" if self.is_probabilities else ".6g"
        count = len(self.values)
        lines = []
        for sample, scores in enumerate(self.values[:SHOWN_SAMPLES]):
            rows = [
                (f"  {float(scores[index]):{style}}", self.class_name(index)) for index in self._best(scores)
            ]
            lines += [f"Output {self.name!r}{f', sample {sample}' if count > 1 else ''}:", table(rows, "><")]
        if count > SHOWN_SAMPLES:
            lines.append(f"... and {count - SHOWN_SAMPLES:,} more. For every sample, use --json or -o.")
        return "\n".join(lines)

    def as_json(self) -> dict[str, object]:
        """JSON has no NaN or infinity, so they become null. A complex number becomes a pair."""
        real = (
            np.stack([self.values.real, self.values.imag], -1)
            if self.values.dtype.kind == "c"
            else self.values
        )
        values = np.where(np.isfinite(real), real.astype(object), np.array(None))
        document = {"name": self.name, "shape": self.values.shape, "values": values.tolist()}
        if self.is_labelled or self.is_probabilities:
            document["top"] = [
                [self._class_json(index, float(scores[index])) for index in self._best(scores)]
                for scores in self.values
            ]
        return document

    def class_name(self, index: int) -> str:
        return self._label(index) or f"class {index}"

    def _best(self, scores: Array) -> list[int]:
        """Ties keep their order, and NaN comes last."""
        return [int(index) for index in np.argsort(-scores.astype(np.float64), kind="stable")[: self.top]]

    def _label(self, index: int) -> str | None:
        return (self.is_labelled and self._names[index]) or None

    def _class_json(self, index: int, score: float) -> dict[str, object]:
        return {"index": index, "label": self._label(index), "score": score if math.isfinite(score) else None}


@dataclass(frozen=True)
class Run:
    """One call of the model."""

    preparations: Sequence[Preparation]
    results: Sequence[Result]

    @property
    def sample_count(self) -> int | None:
        """None where the outputs do not share their first axis."""
        first, *others = {result.values.shape[:1] for result in self.results}
        return first[0] if first and not others else None

    def as_text(self) -> str:
        lines = []
        for preparation in self.preparations:
            role = f", as input {preparation.input!r}" if len(self.preparations) > 1 else ""
            lines.append(printable(preparation.file) + role)
            if skipped := preparation.skipped_lines:
                lines.append(
                    f"Heading: line{'s' * (len(skipped) > 1)} {', '.join(map(str, skipped))}, left out"
                )
            if preparation.resize:
                lines.append(f"Resize: {preparation.resize}")
            lines.append(f"Scaling: {preparation.scaling} ({preparation.reason})")
        return "\n".join([*lines, *map(Result.as_text, self.results)])

    def as_json(self) -> dict[str, object]:
        return {
            "inputs": list(map(vars, self.preparations)),
            "outputs": list(map(Result.as_json, self.results)),
        }
