"""A classifier that is taught by examples: the nearest, by cosine similarity, vote. It computes in NumPy."""

import json
import math
import os
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from kernlet.graph.core import FLOAT32, Array, Shape
from kernlet.support.errors import InputError, ModelFormatError
from kernlet.support.files import replacing
from kernlet.support.locks import Lock
from kernlet.support.settings import checked_count

Label: TypeAlias = str | int

FORMAT, FORMAT_VERSION = "kernlet-knn", 1
HEADER, EXAMPLES = "header.json", "examples.float32"  # in a zip file


class Vote(NamedTuple):
    label: Label
    confidences: dict[Label, float]  # each label's share of the votes


class KNNClassifier:
    def __init__(self) -> None:
        self._examples: dict[Label, list[Array]] = {}  # flat, and of unit length
        self._shape: Shape | None = None
        self._stacked: tuple[Array, list[Label]] | None = None
        self._lock = Lock()

    def add(self, example: Any, label: Label) -> None:
        """An example is an array of any shape, such as an embedding. All must have the same."""
        label = _checked_label(label)
        with self._lock:
            array = self._checked(example)
            self._examples.setdefault(label, []).append(_unit(array))
            self._shape, self._stacked = array.shape, None

    def predict(self, example: Any, k: int = 3) -> Vote:
        """A tie goes to the lowest whole number, or else to the label that was added first."""
        count = checked_count("k", k)
        with self._lock:
            if not self._examples:
                raise InputError("the classifier has no examples. Give it some with `add`.")
            query, labels = _unit(self._checked(example)), sorted(self._examples, key=_rank)
            if self._stacked is None:
                rows = [(row, label) for label in labels for row in self._examples[label]]
                self._stacked = np.stack([row for row, _ in rows]), [label for _, label in rows]
            matrix, owners = self._stacked
        nearest = np.argsort(-(matrix @ query), kind="stable")[:count]
        votes = Counter(owners[row] for row in nearest)
        return Vote(
            max(labels, key=votes.__getitem__), {label: votes[label] / len(nearest) for label in labels}
        )

    def clear(self, label: Label | None = None) -> None:
        """Forget one label's examples, or all."""
        with self._lock:
            if label is not None and label not in self._examples:
                raise InputError(
                    f"there are no examples of {label!r}. The labels are {list(self._examples)}."
                )
            self._examples = {
                other: rows for other, rows in self._examples.items() if label not in (None, other)
            }
            self._shape, self._stacked = self._shape if self._examples else None, None

    def count(self) -> dict[Label, int]:
        """How many examples each label has."""
        with self._lock:
            return {label: len(rows) for label, rows in self._examples.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file appears whole, or an earlier one stays."""
        with self._lock, replacing(Path(path)) as stream, zipfile.ZipFile(stream, "w") as archive:
            header = {
                "format": FORMAT,
                "version": FORMAT_VERSION,
                "shape": self._shape,
                "counts": list(self.count().items()),
            }
            archive.writestr(HEADER, json.dumps(header))
            rows = (row.astype("<f4").tobytes() for rows in self._examples.values() for row in rows)
            archive.writestr(EXAMPLES, b"".join(rows))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        classifier = cls()
        try:
            classifier._shape, classifier._examples = _read(Path(path))
        except OSError as problem:
            raise ModelFormatError(f"cannot read {path}: {problem.strerror or problem}") from problem
        except (zipfile.BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as problem:
            raise ModelFormatError(
                f"{path} is damaged, or is not a saved KNNClassifier: {problem}"
            ) from problem
        return classifier

    def _checked(self, example: Any) -> Array:
        try:
            array = np.asarray(example).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(
                f"an example must be an array of numbers, got {type(example).__name__}."
            ) from None
        if not array.size or not np.isfinite(array).all():
            raise InputError("an example must have values, and none may be NaN or infinite.")
        if self._shape is not None and np.squeeze(array).shape != tuple(x for x in self._shape if x != 1):
            raise InputError(f"an example needs shape {self._shape}, like the others, got {array.shape}.")
        return array


def _checked_label(label: Any) -> Label:
    if not isinstance(label, str | int | np.integer):
        raise InputError(f"a label must be a string or a whole number, got {label!r}.")
    return label.item() if isinstance(label, np.generic) else label


def _rank(label: Label) -> float:
    """JavaScript's order of an object's keys, by which the package breaks ties."""
    return int(label) if re.fullmatch(r"0|[1-9][0-9]{0,8}", str(label)) else np.inf


def _unit(array: Array) -> Array:
    """A vector of zeros stays one, and is equally far from all."""
    scaled = array.ravel() / (np.abs(array).max() or 1)
    return np.asarray(scaled / (np.linalg.norm(scaled) or 1), FLOAT32)


def _read(path: Path) -> tuple[Shape | None, dict[Label, list[Array]]]:
    with zipfile.ZipFile(path) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it is compressed")  # and so could claim any size
        header, content = json.loads(archive.read(HEADER)), archive.read(EXAMPLES)
    if header["format"] != FORMAT:
        raise ValueError("its format has another name")
    if header["version"] > FORMAT_VERSION:
        raise ModelFormatError(f"{path} has format version {header['version']}. Upgrade Kernlet to open it.")
    counts = {_checked_label(label): count for label, count in header["counts"]}
    if not counts and not content:
        return None, {}
    shape, values = tuple(header["shape"]), np.frombuffer(content, "<f4")
    if min(counts.values(), default=0) < 1 or min(shape, default=1) < 1:
        raise ValueError("its counts and its shape must be positive")
    if not np.isfinite(values).all():
        raise ValueError("a value is NaN or infinite")
    rows = iter(values.reshape(sum(counts.values()), math.prod(shape)))
    return shape, {label: [next(rows) for _ in range(count)] for label, count in counts.items()}
