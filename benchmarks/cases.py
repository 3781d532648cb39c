"""What every process shares: where a model's files lie, and what counts as the right answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Call = tuple[Array, Array]  # An input, and Keras's answer to it.

ROOT = Path(__file__).resolve().parent.parent
MODELS = ("mobilenet_v2", "resnet50", "efficientnet_b0", "mlp", "lstm", "transformer")
WIDER_MODELS = (
    *("inception_v3", "nasnet_mobile", "convnext_tiny", "mobilenet_v2_batch32", "resnet50_batch32"),
    *("densenet121", "mobilenet_v3_small", "efficientnet_v2_b0", "resnet50_v2", "xception"),
)
ATTENTION_MODELS = ("bert_128", "bert_512", "vit", "attention_4096")
OWN_MODELS = (  # as people write them themselves
    *("small_cnn", "cifar_cnn", "photo_cnn", "five_by_five", "upsampling_unet", "autoencoder", "generator"),
    *("dilated_cnn", "volume_cnn", "waveform_cnn", "crnn", "tcn", "text_cnn", "forecaster", "decoder"),
    *("table_mlp_batch4096", "table_autoencoder_batch4096"),
)
GROUPS = {"main": MODELS, "attention": ATTENTION_MODELS, "own": OWN_MODELS, "wider": WIDER_MODELS}
RECURRENT_MODELS = ("lstm", "crnn", "forecaster")
# The models with free extents, and those extents in each call. The first call is not timed.
LENGTHS = [(length,) for length in range(7, 108)]
PICTURE_SIZES = [(48, 48), *((height, height + 16) for height in range(64, 384, 16))]
FREE_EXTENTS = {"free_transformer": LENGTHS, "free_lstm": LENGTHS, "unet": PICTURE_SIZES}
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

    def calls(self) -> list[Call]:
        return list(zip(load_arrays(self.input_file), load_arrays(self.expected_file), strict=True))

    def converted_file(self, form: str) -> Path:
        return self.folder / f"{self.name}.{form}"

    def failure_file(self, form: str) -> Path:
        """Holds the converter's complaint, in place of the file that it could not write."""
        return self.folder / f"{self.name}.{form}.failed"


def save_arrays(path: Path, arrays: Iterable[Array]) -> None:
    """One after another, so that a reader need hold only one. A single array makes a plain .npy file."""
    with path.open("wb") as file:
        for array in arrays:
            np.save(file, array)


def load_arrays(path: Path) -> list[Array]:
    arrays = []
    with path.open("rb") as file:
        while file.peek(1):
            arrays.append(np.load(file))
    return arrays


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference over the largest expected output; infinite for a wrong shape or a NaN."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def describe(error: Exception) -> str:
    """An exception in one line: converters' messages can run to pages."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
