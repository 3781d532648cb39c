"""Where TF.js computes something else than TensorFlow. A converted model keeps its numbers from there."""

from collections import ChainMap
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.dialect import TENSORFLOW, Dialect
from kernlet.formats.tensorflow.ops.detection import suppress
from kernlet.formats.tensorflow.ops.image import resize_op
from kernlet.formats.tensorflow.ops.searching import true_places
from kernlet.formats.tensorflow.ops.strings import fast_hash_bucket, static_regex_replace
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, INT32, INT64
from kernlet.ops.math import astype
from kernlet.support.errors import UnsupportedError

# By kind. So a cast to uint8 does not wrap.
_HELD = {"f": FLOAT32, "i": INT32, "u": INT32, "c": np.dtype(np.complex64)}

TFJS = Dialect(
    f"{__name__}:TFJS",
    ChainMap({}, TENSORFLOW.ops),
    {name: _HELD.get(dtype.kind, dtype) for name, dtype in TENSORFLOW.dtypes.items()},
)


def _with_defaults(*names: str, **defaults: Any) -> None:
    for name in names:
        given = TENSORFLOW.ops[name]
        op(name, outputs=given.outputs, ignores=given.ignores, table=TFJS.ops)(
            partial(given.function, **defaults)
        )


_with_defaults("ArgMax", "ArgMin", output_type=INT32)
_with_defaults("MaxPoolWithArgmax", Targmax=INT32)
_with_defaults("Multinomial", output_dtype=INT32)
_with_defaults("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", is_training=False)

op("Where", table=TFJS.ops)(true_places)
TFJS.ops["Mod"] = TENSORFLOW.ops["FloorMod"]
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


def _narrow(name: str) -> None:
    """The op gives int64 whatever its attributes say."""
    definition = TENSORFLOW.ops[name]

    @wraps(definition.function)
    def narrowed(*inputs: Any, **attributes: Any) -> list[Tensor]:
        results = definition.function(*inputs, **attributes)
        results = results if isinstance(results, list) else [results]
        return [astype(x, INT32) if x.dtype == INT64 else x for x in results]

    TFJS.ops[name] = replace(definition, function=narrowed)


for _name in (
    *("LookupTableSize", "LookupTableSizeV2", "RaggedRange"),
    *("SparseFillEmptyRows", "SparseReshape", "StringSplit"),
    *("TensorArrayConcatV3", "TensorListConcat", "TensorListConcatV2"),
):
    _narrow(_name)


@op("StringToHashBucketFast", table=TFJS.ops)
def hash_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    if num_buckets > 2**31:
        raise UnsupportedError(f"int32 cannot number {num_buckets} buckets.")
    return astype(fast_hash_bucket(x, num_buckets=num_buckets), INT32)


@op("StaticRegexReplace", table=TFJS.ops)
def regex_replace(x: Tensor, *, pattern: str, rewrite: str, replace_global: bool = True) -> Tensor:
    if "\\" in rewrite or "$" in rewrite:
        raise UnsupportedError(f"TensorFlow and TF.js read the replacement {rewrite!r} in different ways.")
    return static_regex_replace(x, pattern=pattern, rewrite=rewrite, replace_global=replace_global)
