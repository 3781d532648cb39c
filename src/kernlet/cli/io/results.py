"""A model's output, shown as its top classes or as numbers."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernlet.cli.io.inputs import Preparation
from kernlet.cli.io.tables.columns import listed
from kernlet.cli.io.tables.reader import Excerpt
from kernlet.graph.core import Array
from kernlet.model.reports import table
from kernlet.pictures.labels import Labels
from kernlet.support.text import printable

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
        if self.values.ndim != 2 or self.values.dtype.kind in "cU":
            return ()
        names = self.labels.by_class(count := self.values.shape[1])
        return names if len(names) == count else ()

    @property
    def is_labelled(self) -> bool:
        return bool(self._names)

    @cached_property
    def is_probabilities(self) -> bool:
        values = self.values
        if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind != "f":
            return False
        return bool(np.all((values >= 0) & (values <= 1))) and np.allclose(values.sum(-1), 1, atol=1e-4)

    def as_text(self, samples: Sequence[str] = ()) -> str:
        """`samples` names the first of them, where they have more than a number: "line 2"."""
        title, has_classes = f"Output {self.name!r}", self.is_labelled or self.is_probabilities
        if not self.values.size or not (has_classes or samples):
            return f"{title}, shape {self.values.shape}:\n{_numbers(self.values, '  ')}"
        count, shown = len(self.values), self.values[:SHOWN_SAMPLES]
        if has_classes:
            captions = samples or [f"sample {number}" if count > 1 else "" for number in range(len(shown))]
            lines = [
                f"{', '.join(filter(None, [title, caption]))}:\n{self._classes(scores)}"
                for caption, scores in zip(captions, shown, strict=False)
            ]
        else:
            lines = [f"{title}, shape {self.values.shape}:"]
            lines += [_numbers(x, f"  {sample}: ") for sample, x in zip(samples, shown, strict=False)]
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
        values = (
            real
            if real.dtype.kind == "U"
            else np.where(np.isfinite(real), real.astype(object), np.array(None))
        )
        document = {"name": self.name, "shape": self.values.shape, "values": values.tolist()}
        if self.is_labelled or self.is_probabilities:
            document["top"] = [
                [self._class_json(index, scores[index].item()) for index in self._best(scores)]
                for scores in self.values
            ]
        return document

    def gist(self) -> str:
        """The top class of one sample, or else its first numbers."""
        values = self.values
        if values.ndim == 2 and len(values) == 1 and values.shape[1] > 1 and values.dtype.kind == "f":
            (best, *_), style = self._best(values[0]), "7.2%" if self.is_probabilities else ".6g"
            return f"{values[0, best]:{style}}  {self.class_name(best)}"
        return np.array2string(values.ravel(), precision=4, threshold=4, edgeitems=2)

    def class_name(self, index: int) -> str:
        return self._label(index) or f"class {index}"

    def _classes(self, scores: Array) -> str:
        style = ".2%" if self.is_probabilities else ".6g" if _is_short_float(scores) else ""
        rows = [(f"  {scores[index].item():{style}}", self.class_name(index)) for index in self._best(scores)]
        return table(rows, "><")

    def _best(self, scores: Array) -> list[int]:
        """Ties keep their order, and NaN comes last."""
        reversed_scores = -scores if scores.dtype.kind == "f" else ~scores  # which cannot overflow
        return [int(index) for index in np.argsort(reversed_scores, kind="stable")[: self.top]]

    def _label(self, index: int) -> str | None:
        return (self.is_labelled and self._names[index]) or None

    def _class_json(self, index: int, score: float) -> dict[str, object]:
        return {"index": index, "label": self._label(index), "score": score if math.isfinite(score) else None}


def _is_short_float(values: Array) -> bool:
    return values.dtype.kind in "fc" and values.real.itemsize < 8


def _numbers(values: Array, lead: str) -> str:
    """A float64 keeps all its digits."""
    text = np.array2string(
        np.asarray(values),
        precision=6 if _is_short_float(values) else 330,
        threshold=SHOWN_NUMBERS,
        max_line_width=100,
    )
    return lead + textwrap.indent(text, " " * len(lead))[len(lead) :]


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

    @cached_property
    def lines(self) -> list[Sequence[int]]:
        """For each table, the line on which each sample begins."""
        by_file = {how.file: how.excerpt.lines for how in self.preparations if how.excerpt}
        return list(by_file.values()) if len({len(lines) for lines in by_file.values()}) == 1 else []

    def sample_names(self, result: Result) -> list[str]:
        if frames := self.preparations[0].frames:
            return [f"frame {number}" for number in range(min(frames, SHOWN_SAMPLES))]
        if not self.lines or result.values.shape[:1] != (len(self.lines[0]),):
            return []
        places = zip(*(lines[:SHOWN_SAMPLES] for lines in self.lines), strict=True)
        return [_lines(list(dict.fromkeys(place))) for place in places]

    def as_text(self) -> str:
        lines = []
        for file, group in itertools.groupby(self.preparations, lambda how: how.file):
            shared = list(group)
            is_one_table = all(how.excerpt for how in shared)
            for sources in [shared] if is_one_table else [[how] for how in shared]:
                names = ", ".join(repr(how.input) for how in sources)
                usage = f", as input{'s' * (len(sources) > 1)} {names}" if len(self.preparations) > 1 else ""
                lines += [
                    printable(file) + usage,
                    *_table_text([how.excerpt for how in sources if how.excerpt]),
                ]
                if sources[0].resize:
                    lines.append(f"Resize: {sources[0].resize}")
                lines.append(f"Scaling: {sources[0].scaling} ({sources[0].reason})")
        return "\n".join([*lines, *(result.as_text(self.sample_names(result)) for result in self.results)])

    def as_json(self) -> dict[str, object]:
        return {
            "inputs": list(map(_source_json, self.preparations)),
            "outputs": list(map(Result.as_json, self.results)),
        }


def _lines(numbers: Sequence[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))}"


def _table_text(excerpts: Sequence[Excerpt]) -> Iterator[str]:
    """What one table gave to its inputs."""
    for first in excerpts[:1]:
        if first.skipped_lines:
            yield f"Heading: {_lines(first.skipped_lines)}, left out"
        used = [name for excerpt in excerpts for name in excerpt.columns or map(str, excerpt.positions)]
        if first.columns or first.skipped_columns:
            unused = [name for name in first.skipped_columns if name not in used]
            is_unchecked = first.matched_by == "position" and len(used) > 1
            order = " (in the file's order: --columns gives another)" * is_unchecked
            yield printable(
                f"Columns: {listed(used)}{order}" + (f". Left out: {listed(unused)}" if unused else "")
            )
        if first.empty_lines:
            yield f"Empty: {_lines(first.empty_lines)}, left out"


def _source_json(how: Preparation) -> dict[str, object]:
    facts = {key: value for key, value in vars(how).items() if key not in ("excerpt", "frames")}
    facts |= {"frames": how.frames} if how.frames else {}
    return facts | (vars(how.excerpt) if how.excerpt else {"skipped_lines": []})
