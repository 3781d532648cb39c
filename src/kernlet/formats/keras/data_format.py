"""Keras's `data_format`. Kernlet computes with the channels last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.structure import Layer
from kernlet.ops.shapes import moveaxis

DataFormat: TypeAlias = Literal["channels_last", "channels_first", None]

# Of the model that is being traced: whether any of its layers was saved so.
HAS_CHANNELS_FIRST: ContextVar[bool] = ContextVar("has_channels_first", default=False)


@contextmanager
def noting_formats(model: Layer) -> Iterator[None]:
    token = HAS_CHANNELS_FIRST.set(
        any(x.settings.get("data_format") == "channels_first" for x in model.walk())
    )
    try:
        yield
    finally:
        HAS_CHANNELS_FIRST.reset(token)


def channels_last(x: Tensor, data_format: DataFormat) -> Tensor:
    return moveaxis(x, 1, -1) if data_format == "channels_first" else x


def restore_format(x: Tensor, data_format: DataFormat) -> Tensor:
    return moveaxis(x, -1, 1) if data_format == "channels_first" else x


def on_pictures(function: Callable[[Tensor], Tensor], x: Tensor, data_format: DataFormat = None) -> Tensor:
    """`function` takes a batch with its channels last. `x` may be one picture without a batch."""
    if x.ndim == 3:
        return on_pictures(function, x[None], data_format)[0]
    return restore_format(function(channels_last(x, data_format)), data_format)
