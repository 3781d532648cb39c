"""A bundle's weights file: the constants and weights as they are before packing, perhaps in fewer bits."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from kernlet.graph.core import FLOAT32, Array
from kernlet.runtime.artifact import Source
from kernlet.runtime.wasm.image import Image

WeightsDtype: TypeAlias = Literal["float32", "float16", "uint8"]

NARROWEST_EMBEDDING = 8  # a narrower table is more likely of boxes or codes, which must stay exact
FEWEST_ROWS = 32  # with fewer, a scale and an offset for each column would take back much of what uint8 saves
_HALF = np.finfo(np.float16)


def encode_weights(
    image: Image, stored: Sequence[Source], dtype: WeightsDtype
) -> tuple[bytes, list[dict[str, Any]]]:
    """The file, and an entry for each array, of which the first are the image's constants.

    Only products' weights and embeddings lose bits.
    """
    packed = {launch.arguments[0].buffer for launch in image.artifact.packing.values()}
    tables = {launch.arguments[0].buffer for launch in image.launches if launch.summary.name == "gather"}
    content, entries = bytearray(), []
    for source, buffer in itertools.zip_longest(stored, image.constants):
        array = source.array()
        is_embedding = buffer in tables and min(array.shape, default=0) >= NARROWEST_EMBEDDING
        encoding, data = _encoded(array, dtype if is_embedding or buffer in packed else "float32")
        entries.append({"offset": len(content), "count": array.size, **encoding})
        content += data + bytes(-len(data) % 4)
    return bytes(content), entries


def _encoded(array: Array, dtype: WeightsDtype) -> tuple[dict[str, Any], bytes]:
    fits = array.dtype == FLOAT32 and array.size and _HALF.tiny <= np.abs(array).max() <= _HALF.max
    if fits and dtype == "uint8" and array.ndim and array.size >= FEWEST_ROWS * array.shape[-1]:
        # Each output channel has its own range, since a batch norm that was folded in spreads them far apart.
        rows = array.reshape(-1, array.shape[-1])
        low, step = rows.min(0), np.ptp(rows, 0) / np.float32(255)
        levels = np.rint((rows - low) / np.where(step > 0, step, 1)).clip(0, 255).astype(np.uint8)
        return {"encoding": "uint8", "columns": len(low)}, low.tobytes() + step.tobytes() + levels.tobytes()
    if fits and dtype != "float32":
        return {"encoding": "float16"}, array.astype(np.float16).tobytes()
    return {"encoding": array.dtype.name}, array.tobytes()
