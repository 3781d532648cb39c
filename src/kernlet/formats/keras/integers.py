"""Layers to which Keras gives integers, and from which it then takes integers, losing the fractions."""

from kernlet.errors import UnsupportedError
from kernlet.formats.keras.structure import Writer
from kernlet.tensor import math
from kernlet.tensor.core import Tensor


def refuse_integers(x: Tensor) -> None:
    """For where the result depends on their width, which Kernlet forgets, or is of no use."""
    if x.dtype.kind in "iu":
        raise UnsupportedError(
            "it is given integers, and Keras would cut its result down to integers too. "
            "Cast them to floats first, and save the model again."
        )


def resized_like(source: Tensor, result: Tensor, method: str, writer: Writer) -> Tensor:
    """From Keras 3.6, `keras.ops.image.resize` rounds to the dtype of its input."""
    if method == "nearest":
        return math.astype(result, source.dtype)
    if source.dtype.kind == "f" or writer.version < (3, 6):
        return result
    if method not in ("bilinear", "area"):  # the others overshoot, and are clipped to the dtype's range
        refuse_integers(source)
    return math.astype(math.round(result), source.dtype)
