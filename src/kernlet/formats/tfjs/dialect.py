"""Where TF.js computes something else than TensorFlow. A converted model keeps its numbers from there."""

from collections import ChainMap

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.dialect import TENSORFLOW, Dialect
from kernlet.formats.tensorflow.ops.image import resize_op
from kernlet.formats.tensorflow.ops.searching import suppress
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, INT32

# By kind. So a cast to uint8 does not wrap.
_HELD = {"f": FLOAT32, "i": INT32, "u": INT32, "c": np.dtype(np.complex64)}

TFJS = Dialect(
    f"{__name__}:TFJS",
    ChainMap({}, TENSORFLOW.ops),
    {name: _HELD.get(dtype.kind, dtype) for name, dtype in TENSORFLOW.dtypes.items()},
)

op("ResizeNearestNeighbor", table=TFJS.ops)(resize_op("nearest", np.float64))
op("ResizeBilinear", table=TFJS.ops)(resize_op("bilinear", np.float64))

# Its soft suppression also drops what overlaps by more than the IoU threshold.
op("NonMaxSuppressionV5", outputs=["selected_indices", "selected_scores", "valid_outputs"], table=TFJS.ops)(
    suppress
)


@op("FakeQuantWithMinMaxVars", ignores=["min", "max", "num_bits", "narrow_range"], table=TFJS.ops)
def fake_quantize(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """TensorFlow rounds."""
    return x
