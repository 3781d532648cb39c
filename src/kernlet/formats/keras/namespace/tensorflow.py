"""The functions and constants of TensorFlow and `keras.ops` that are never saved as operations."""

from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace.backend import constant
from kernlet.formats.keras.namespace.members import CONSTANTS, function
from kernlet.formats.keras.namespace.operations import operations, tf
from kernlet.formats.keras.ops.arguments import as_tensor, promote
from kernlet.formats.keras.structure import DTYPES
from kernlet.ops.einsum import einsum
from kernlet.support.errors import UnsupportedError

VERSION_1 = "tensorflow.compat.v1"
RESIZE_METHODS = {"BILINEAR": "bilinear", "NEAREST_NEIGHBOR": "nearest", "BICUBIC": "bicubic", "AREA": "area"}

for _root in "tensorflow", VERSION_1:
    CONSTANTS |= {f"{_root}.{module}{name}": name for module in ("", "dtypes.") for name in DTYPES}
    CONSTANTS[f"{_root}.newaxis"] = None
    function(f"{_root}.einsum", f"{_root}.linalg.einsum")(
        lambda equation, *inputs, name=None: einsum(equation, *promote(*map(as_tensor, inputs)))
    )
    function(f"{_root}.constant")(
        lambda value, dtype=None, shape=None, name=None: constant(
            value, dtype or as_tensor(value).dtype.name, shape
        )
    )
for _number, (_name, _method) in enumerate(RESIZE_METHODS.items()):
    CONSTANTS[f"tensorflow.image.ResizeMethod.{_name}"] = _method
    CONSTANTS[f"{VERSION_1}.image.ResizeMethod.{_name}"] = _number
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


@function(f"{VERSION_1}.image.resize", f"{VERSION_1}.image.resize_images")
def resize_images(images: Any, size: Any, method: int | str = 0, align_corners: bool = False) -> Tensor:
    names = {0: "bilinear", "bilinear": "bilinear", 1: "nearest_neighbor", "nearest": "nearest_neighbor"}
    if method not in names:
        raise UnsupportedError(f"method={method!r:.60} is not implemented.")
    images = as_tensor(images)
    resize = operations()[f"{VERSION_1}.image.resize_{names[method]}"]
    result: Tensor = resize(images[None] if images.ndim == 3 else images, size, align_corners)
    return result[0] if images.ndim == 3 else result
