"""The input of a Sequential that was built by its first call, which early tf.keras saved without a shape."""

import re
from collections.abc import Callable, Iterator, Sequence

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.masks import PASSING
from kernlet.formats.keras.structure import Layer
from kernlet.support.errors import InputError, ModelFormatError

KEEPING_SHAPE = {*PASSING, "Masking", "Rescaling", "Normalization"} - {"Dense", "TernaryDense"}
RECURRENT = ("SimpleRNN", "GRU", "LSTM", "CuDNNGRU", "CuDNNLSTM", "RNN", "Bidirectional")
# The axis of a first kernel that counts the input's channels.
CHANNEL_AXES = {"Conv1DTranspose": -1, "Conv2DTranspose": -1, "Conv3DTranspose": -1}


def implied_shape(model: Layer) -> tuple[int | None, ...] | None:
    """As much as the first layers and their weights fix. None if they take inputs of several ranks."""
    layers = [layer for layer in _in_turn(model) if layer.kind not in KEEPING_SHAPE]
    rank = _rank(layers)
    if not rank:
        return None
    shape: list[int | None] = [None] * rank
    first = layers[0]
    kernels = (array for inner in first.walk() for name, array in inner.weights.items() if "kernel" in name)
    if (kernel := next(kernels, None)) is not None and kernel.ndim > 1 and "Locally" not in first.kind:
        is_first = first.settings.get("data_format") == "channels_first"
        channels = kernel.shape[CHANNEL_AXES.get(first.kind, -2)] * first.settings.get("groups", 1)
        shape[1 + ("LSTM" in first.kind) if is_first else -1] = channels
    return tuple(shape)


def blaming_input(function: Callable[..., list[Tensor]]) -> Callable[..., list[Tensor]]:
    """Where the file gives no shape, weights that do not fit are the input's fault."""

    def checked(*tensors: Tensor) -> list[Tensor]:
        try:
            return function(*tensors)
        except ModelFormatError as problem:
            raise InputError(
                f"the model's weights do not fit an input of shape {tensors[0].shape}. Its file does not "
                "give the shape: use the one that it was trained on."
            ) from problem

    return checked


def _in_turn(model: Layer) -> Iterator[Layer]:
    for member in model.members:
        yield from _in_turn(member) if member.kind == "Sequential" else [member]


def _rank(layers: Sequence[Layer]) -> int | None:
    added = 0
    for layer in layers:
        inner = layer.children[0] if layer.kind == "Bidirectional" else layer
        if layer.is_custom:
            break
        if spatial := re.search(r"([123])D(Transpose)?$", inner.kind):
            return int(spatial[1]) + 2 + ("LSTM" in inner.kind) - added
        if inner.kind in RECURRENT:
            return 3 - added
        if layer.kind not in ("Dense", "Embedding"):
            break
        added += layer.kind == "Embedding"
    return None
