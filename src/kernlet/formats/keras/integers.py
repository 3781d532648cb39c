"""What layers do with integers: read them as ids, or give integers back, losing the fractions."""

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import INT32
from kernlet.ops import math
from kernlet.support.errors import UnsupportedError


def as_ids(x: Tensor) -> Tensor:
    """Floats are truncated. Integers keep their width, so that a large one does not wrap into a valid id."""
    return x if x.dtype.kind in "iu" else math.astype(x, INT32)


def refuse_integers(x: Tensor) -> None:
    """For where Keras's result is of no use."""
    if x.dtype.kind in "iu":
        raise UnsupportedError(
            "it is given integers, and Keras would cut its result down to integers too. "
            "Cast them to floats first, and save the model again."
        )


def resized_like(source: Tensor, result: Tensor, method: str, version: KerasVersion) -> Tensor:
    """In the dtype that `keras.ops.image.resize` gives for that input."""
    if method == "nearest" or (source.dtype.kind == "f" and version.resize_keeps_float_dtype):
        return math.astype(result, source.dtype)
    if not version.resize_rounds_integers:
        return result
    if method not in ("bilinear", "area"):  # the others overshoot, and are clipped to the dtype's range
        refuse_integers(source)
    return math.astype(math.round(result), source.dtype)
