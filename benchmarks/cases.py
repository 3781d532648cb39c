"""What every process shares: where a model's files lie, and what counts as the right answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

ROOT = Path(__file__).resolve().parent.parent
MODELS = ("mobilenet_v2", "resnet50", "efficientnet_b0", "mlp", "lstm", "transformer")
WIDER_MODELS = (
    *("inception_v3", "nasnet_mobile", "convnext_tiny", "mobilenet_v2_batch32", "resnet50_batch32"),
    *("densenet121", "mobilenet_v3_small", "efficientnet_v2_b0", "resnet50_v2", "xception"),
)
RECURRENT_MODELS = ("lstm",)
TOLERANCE = 2e-4


@dataclass(frozen=True)
class Case:
    """One model's built files."""

    name: str

    @property
    def model(self) -> str:
        return self.name.partition("_batch")[0]

    @property
    def batch(self) -> int:
        return int(self.name.partition("_batch")[2] or 1)

    @property
    def folder(self) -> Path:
        return ROOT / "build" / "benchmarks" / self.name

    @property
    def keras_file(self) -> Path:
        return self.folder / f"{self.name}.keras"

    @property
    def input_file(self) -> Path:
        return self.folder / "input.npy"

    @property
    def expected_file(self) -> Path:
        return self.folder / "expected.npy"

    @property
    def log_file(self) -> Path:
        return self.folder / "log.txt"

    def converted_file(self, form: str) -> Path:
        return self.folder / f"{self.name}.{form}"

    def failure_file(self, form: str) -> Path:
        """Holds the converter's complaint, in place of the file that it could not write."""
        return self.folder / f"{self.name}.{form}.failed"


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference over the largest expected output; infinite for a wrong shape or a NaN."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def describe(error: Exception) -> str:
    """An exception in one line: converters' messages can run to pages."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
