"""The functions and constants of TensorFlow and `keras.ops` that are never saved as operations."""

from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor, known
from kernlet.formats.keras.namespace.backend import constant
from kernlet.formats.keras.namespace.members import CONSTANTS, VERSION_1, function, tensorflow
from kernlet.formats.keras.namespace.operations import operations, tf
from kernlet.formats.keras.ops.arguments import as_plain, as_tensor, cast, promote
from kernlet.formats.keras.structure import DTYPES
from kernlet.ops import creation, fft, indexing, nn, shapes
from kernlet.ops.einsum import einsum

for _root in "tensorflow", VERSION_1:
    CONSTANTS |= {
        f"{_root}.{module}{name}": name for module in ("", "dtypes.") for name in (*DTYPES, "complex64")
    }
    CONSTANTS[f"{_root}.newaxis"] = None
    function(f"{_root}.einsum", f"{_root}.linalg.einsum")(
        lambda equation, *inputs, name=None: einsum(equation, *promote(*map(as_tensor, inputs)))
    )
    function(f"{_root}.constant")(
        lambda value, dtype=None, shape=None, name=None: constant(
            value, dtype or as_tensor(value).dtype.name, shape
        )
    )
for _name, _dtype in ("float", "float32"), ("double", "float64"), ("int32", "int32"), ("int64", "int64"):
    function(f"{VERSION_1}.to_{_name}")(partial(lambda dtype, x, name=None: tf("cast", x, dtype), _dtype))

for _name in "space_to_depth", "depth_to_space":
    function(f"{VERSION_1}.{_name}")(operations()[f"{VERSION_1}.nn.{_name}"].__call__)

function("keras.ops.shape")(lambda x: as_tensor(x).shape)
function("keras.ops.ndim")(lambda x: as_tensor(x).ndim)
function("keras.ops.size")(partial(tf, "size"))
function("keras.ops.dtype")(lambda x: as_tensor(x).dtype.name)
function("keras.ops.zeros")(lambda shape, dtype=None: tf("zeros", shape, dtype or "float32"))
function("keras.ops.ones")(lambda shape, dtype=None: tf("ones", shape, dtype or "float32"))
function("keras.ops.eye")(lambda N, M=None, dtype=None: tf("eye", N, M, dtype=dtype or "float32"))


@function("keras.ops.arange")
def arange(start: Any, stop: Any = None, step: Any = None, dtype: str | None = None) -> Any:
    return tf("range", start, stop, 1 if step is None else step, dtype)


@function(f"{VERSION_1}.div")
def div(x: Any, y: Any, name: str | None = None) -> Any:
    x, y = promote(as_tensor(x), as_tensor(y))
    return tf("math.floordiv" if x.dtype.kind in "iu" else "divide", x, y)


function("keras.ops.is_tensor")(tensorflow("is_tensor")(lambda x: isinstance(x, Tensor)))
tensorflow("meshgrid")(
    lambda *x, indexing="xy", name=None: operations()["keras.ops.meshgrid"](*x, indexing=indexing)
)
tensorflow("math.reciprocal_no_nan")(lambda x, name=None: tf("math.divide_no_nan", 1.0, x))


@function("keras.ops.linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Tensor:
    ends = (cast(as_tensor(x), "float32") for x in (start, stop))
    return cast(tf("linspace", *ends, num + (not endpoint))[:num], dtype)


@function("keras.ops.tri")
def tri(N: Any, M: Any = None, k: int = 0, dtype: str | None = None) -> Tensor:
    return cast(creation.diagonal_offsets(as_plain([N, N if M is None else M])) <= k, dtype or "float32")


@function("tensorflow.nn.crelu")
def crelu(features: Any, axis: int = -1, name: str | None = None) -> Tensor:
    return nn.relu(shapes.concat([x := as_tensor(features), -x], axis))


@tensorflow("math.unsorted_segment_sum")
def segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    x, ids = as_tensor(data), as_tensor(segment_ids)
    rows = shapes.reshape(x, (ids.size, *x.shape[ids.ndim :]))
    return indexing.segment_sum(rows, shapes.reshape(ids, (ids.size,)), as_plain(num_segments))


@tensorflow("boolean_mask")
def boolean_mask(tensor: Any, mask: Any, *, axis: int | None = None, name: str | None = None) -> Tensor:
    """The mask must be a constant."""
    x, mask, axis = as_tensor(tensor), as_tensor(mask), axis or 0
    rows = shapes.reshape(x, (*x.shape[:axis], mask.size, *x.shape[axis + mask.ndim :]))
    return indexing.take(rows, as_tensor(known(mask).ravel().nonzero()[0].astype("int32")), axis)


@tensorflow("signal.rfft")
def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    x = as_tensor(input_tensor)
    return fft.rfftn(x, s=x.shape[-1:] if fft_length is None else as_plain(fft_length))


@tensorflow("signal.irfft")
def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    x = as_tensor(input_tensor)
    return fft.irfftn(x, s=[2 * (x.shape[-1] - 1)] if fft_length is None else as_plain(fft_length))
