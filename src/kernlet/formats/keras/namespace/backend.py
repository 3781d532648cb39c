"""`keras.backend`, as Keras 1 and 2 had it, and `keras.activations`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kernlet.engine.differentiation import stopped
from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.engine.trees import map_arrays
from kernlet.formats.keras.activations import ACTIVATIONS, find_activation
from kernlet.formats.keras.namespace.members import function
from kernlet.formats.keras.namespace.operations import tf
from kernlet.formats.keras.ops.arguments import as_plain, as_tensor, promote
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.structure import EPSILON
from kernlet.formats.keras.training import is_training
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, nn
from kernlet.ops.einsum import einsum
from kernlet.support.errors import InputError, UnsupportedError


def backend(*names: str) -> Callable[..., Any]:
    return function(*(f"keras.backend.{name}" for name in names))


def _activation(*names: str) -> Callable[..., Any]:
    return function(*(f"keras.{module}.{name}" for module in ("backend", "activations") for name in names))


for _name in (
    *("abs", "cos", "sin", "exp", "square", "sign", "round", "identity", "shape", "reshape", "stack"),
    *("equal", "not_equal", "greater", "greater_equal", "less", "less_equal", "maximum", "minimum"),
):
    backend(_name)(lambda x, /, *more, name=_name, **keywords: tf(name, x, *more, **keywords))

function("keras.backend.epsilon", "keras.config.epsilon")(lambda: EPSILON)
function("keras.backend.floatx", "keras.config.floatx")(lambda: "float32")
backend("learning_phase")(lambda: int(is_training()))
backend("int_shape")(lambda x: as_tensor(x).shape)
backend("ndim")(lambda x: as_tensor(x).ndim)
backend("dtype")(lambda x: as_tensor(x).dtype.name)
backend("cast")(lambda x, dtype: tf("cast", x, dtype))
backend("cast_to_floatx")(lambda x: tf("cast", x, "float32"))
backend("stop_gradient")(lambda variables: map_arrays(stopped, variables))
backend("print_tensor")(lambda x, message="", summarize=3: tf("identity", x))
backend("log")(lambda x: tf("math.log", x))
backend("sqrt")(lambda x: tf("sqrt", tf("maximum", x, 0.0)))
backend("pow")(lambda x, a: tf("pow", x, a))
backend("lesser")(partial(tf, "less"))
backend("lesser_equal")(partial(tf, "less_equal"))
backend("l2_normalize")(lambda x, axis=None: tf("math.l2_normalize", x, axis))
backend("argmax")(lambda x, axis=-1: tf("argmax", x, axis))
backend("argmin")(lambda x, axis=-1: tf("argmin", x, axis))
backend("cumsum")(lambda x, axis=0: tf("cumsum", x, axis))
backend("cumprod")(lambda x, axis=0: tf("math.cumprod", x, axis))
backend("concatenate")(lambda tensors, axis=-1: tf("concat", tensors, axis))
backend("squeeze")(lambda x, axis: tf("squeeze", x, axis))
backend("expand_dims")(lambda x, axis=-1, dim=None: tf("expand_dims", x, axis if dim is None else dim))
backend("permute_dimensions")(lambda x, pattern: tf("transpose", x, pattern))
backend("transpose")(lambda x: tf("transpose", x))
backend("flatten")(lambda x: tf("reshape", x, [-1]))
backend("batch_flatten")(lambda x: tf("reshape", x, [as_tensor(x).shape[0], -1]))
backend("reverse")(lambda x, axes: tf("reverse", x, [axes] if isinstance(axes, int) else axes))
backend("tile")(lambda x, n: tf("tile", x, [n] if isinstance(n, int) else n))
backend("repeat")(lambda x, n: tf("tile", tf("expand_dims", x, 1), [1, n, 1]))
backend("repeat_elements")(lambda x, rep, axis: tf("repeat", x, rep, axis))
backend("slice")(lambda x, start, size: tf("slice", x, start, size))
backend("gather")(lambda reference, indices: tf("gather", reference, indices))
backend("one_hot")(lambda indices, num_classes: tf("one_hot", indices, num_classes))
backend("temporal_padding")(lambda x, padding=(1, 1): tf("pad", x, [[0, 0], _both_ends(padding), [0, 0]]))
backend("zeros")(lambda shape, dtype=None, name=None: tf("zeros", shape, dtype or "float32"))
backend("ones")(lambda shape, dtype=None, name=None: tf("ones", shape, dtype or "float32"))
backend("eye")(lambda size, dtype=None, name=None: tf("eye", size, dtype=dtype or "float32"))
backend("zeros_like")(lambda x, dtype=None, name=None: tf("zeros_like", x, dtype))
backend("ones_like")(lambda x, dtype=None, name=None: tf("ones_like", x, dtype))
backend("variable")(lambda value, dtype=None, name=None: tf("cast", value, dtype or "float32"))


def _both_ends(padding: int | Sequence[int]) -> Sequence[int]:
    return (padding, padding) if isinstance(padding, int) else padding


def _reduce(name: str, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_tensor(x)
    is_averaged = name in ("mean", "variance", "std")
    return tf(f"math.reduce_{name}", as_floatx(x) if is_averaged and x.dtype == bool else x, axis, keepdims)


for _name in "sum", "prod", "mean", "max", "min", "all", "any", "std", "logsumexp":
    backend(_name)(partial(_reduce, _name))
backend("var")(partial(_reduce, "variance"))


@backend("backend")
def backend_name(*, version: KerasVersion) -> str:
    if not version.backend and version.saves_keras_ops:
        raise UnsupportedError("the file does not say which backend it ran on. Pass trained_with=.")
    return version.backend or "tensorflow"


@backend("constant")
def constant(value: Any, dtype: str | None = None, shape: Any = None, name: str | None = None) -> Tensor:
    x: Tensor = tf("cast", value, dtype or "float32")
    return (
        x
        if shape is None
        else tf("fill", shape, tf("reshape", x, []))
        if x.size == 1
        else tf("reshape", x, shape)
    )


@backend("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: str = "int32") -> Any:
    start = max(as_plain(start), 0) if stop is None else start
    return tf("cast", tf("range", start, stop, step), dtype)


@backend("clip")
def clip(x: Any, min_value: Any, max_value: Any) -> Any:
    if isinstance(min_value, int | float) and isinstance(max_value, int | float):
        max_value = max(min_value, max_value)
    x = x if max_value is None else tf("minimum", x, max_value)
    return x if min_value is None else tf("maximum", x, min_value)


@backend("batch_normalization")
def batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: float = 1e-3
) -> Any:
    if axis not in (-1, as_tensor(x).ndim - 1):
        raise UnsupportedError("it is implemented only for the last axis.")
    return tf("nn.batch_normalization", x, mean, var, beta, gamma, epsilon)


@backend("dot")
def dot(x: Any, y: Any) -> Any:
    y = as_tensor(y)
    return tf("tensordot", x, y, [[as_tensor(x).ndim - 1], [max(y.ndim - 2, 0)]])


@backend("batch_dot")
def batch_dot(x: Any, y: Any, axes: Any = None, *, version: KerasVersion) -> Tensor:
    x, y = promote(as_tensor(x), as_tensor(y))
    if min(x.ndim, y.ndim) < 2:
        raise InputError(f"batch_dot needs two axes or more, got shapes {x.shape} and {y.shape}.")
    if max(x.ndim, y.ndim) > 3 and version.may_be_tensorflow_1:
        raise UnsupportedError("its meaning for more than three axes changed between releases of this age.")
    axes = (x.ndim - 1, max(y.ndim - 2, 1)) if axes is None else _both_ends(axes)
    first, second = list("zabcdefgh"[: x.ndim]), list("zijklmnop"[: y.ndim])
    for letters, axis in zip((first, second), axes, strict=True):
        if normalize_axis(axis, len(letters)) == 0:
            raise InputError("batch_dot cannot sum over the batch.")
        letters[axis] = "y"
    kept = "".join([*first, *second[1:]]).replace("y", "")
    result = einsum(f"{''.join(first)},{''.join(second)}->{kept}", x, y)
    return result if result.ndim > 1 else result[:, None]


def _named_activation(name: str, x: Any, *, version: KerasVersion) -> Tensor:
    if (activation := find_activation(name, version)) is None:
        raise UnsupportedError(f"Keras {version.release} has no such activation.")
    return activation(as_tensor(x))


for _name in (name for group in ACTIVATIONS.values() for name in group):
    function(f"keras.activations.{_name}")(partial(_named_activation, _name))
for _name in "sigmoid", "tanh", "softplus", "softsign":
    backend(_name)(partial(_named_activation, _name))
backend("hard_sigmoid")(lambda x: ACTIVATIONS[0, 0]["hard_sigmoid"](as_tensor(x)))
_activation("softmax")(lambda x, axis=-1: tf("nn.softmax", x, axis))
function("keras.activations.gelu")(lambda x, approximate=False: tf("nn.gelu", x, approximate))


@_activation("elu")
def elu(x: Any, alpha: float = 1) -> Tensor:
    x = as_tensor(x)
    return math.where(x > 0, x, alpha * nn.elu(x))


@_activation("relu")
def relu(
    x: Any,
    alpha: float = 0,
    max_value: float | None = None,
    threshold: float = 0,
    negative_slope: float = 0,  # Keras 3's name for alpha
) -> Tensor:
    x, slope = as_tensor(x), alpha or negative_slope
    result = math.where(x > threshold, x, 0) if threshold else nn.relu(x)
    result = result if max_value is None else math.clip(result, 0, max_value)
    return result - slope * nn.relu(threshold - x) if slope else result
