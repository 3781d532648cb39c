"""All the names of `kernlet`."""

from math import e, inf, nan, pi

import kernlet.blas as blas
import kernlet.nn as nn
from kernlet.accelerator import Accelerator, Util
from kernlet.backends.contract import Backend
from kernlet.backends.registry import list_backends, register_backend
from kernlet.engine.dtypes import STANDARD as _DTYPES
from kernlet.engine.jit import jit
from kernlet.engine.memory import dispose, keep, memory, tidy
from kernlet.engine.profiling import profile, time
from kernlet.engine.settings import (
    get_backend,
    register_kernel,
    remove_backend,
    set_backend,
    set_check_nans,
    set_threads,
    unregister_kernel,
)
from kernlet.engine.tensor import API_VERSIONS as _API_VERSIONS
from kernlet.engine.tensor import Tensor, asarray
from kernlet.exporters.exporting import export
from kernlet.model.core import Model
from kernlet.model.loading import load
from kernlet.ops.creation import (
    arange,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from kernlet.ops.einsum import einsum
from kernlet.ops.indexing import take, take_along_axis
from kernlet.ops.inspection import Info as __array_namespace_info__
from kernlet.ops.inspection import can_cast, finfo, iinfo, isdtype, result_type
from kernlet.ops.linalg import matmul, matrix_transpose, tensordot, vecdot
from kernlet.ops.math import (
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    astype,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hypot,
    imag,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    rsqrt,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from kernlet.ops.rearranging import roll
from kernlet.ops.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumulative_prod,
    cumulative_sum,
    diff,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from kernlet.ops.sets import nonzero, unique_all, unique_counts, unique_inverse, unique_values
from kernlet.ops.shapes import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    moveaxis,
    permute_dims,
    repeat,
    reshape,
    squeeze,
    stack,
    tile,
    unstack,
)
from kernlet.ops.sorting import argsort, isin, searchsorted, sort
from kernlet.support.errors import (
    BackendUnavailableError,
    DeviceError,
    InputError,
    KernletError,
    ModelFormatError,
    OutOfMemoryError,
    UnsupportedError,
)
from kernlet.support.version import __version__

__array_api_version__ = _API_VERSIONS[-1]

newaxis = None
bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64, complex64, complex128 = (
    _DTYPES.values()
)

__all__ = [
    "Accelerator", "Backend", "BackendUnavailableError", "DeviceError", "InputError", "KernletError", "Model",
    "ModelFormatError", "OutOfMemoryError", "Tensor", "UnsupportedError", "Util", "__array_api_version__",
    "__array_namespace_info__", "__version__", "abs", "acos", "acosh", "add", "all", "any", "arange",
    "argmax", "argmin", "argsort", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blas", "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip",
    "complex64", "complex128", "concat", "conj", "copysign", "cos", "cosh", "count_nonzero",
    "cumulative_prod", "cumulative_sum", "diff", "dispose", "divide", "e", "einsum", "empty", "empty_like",
    "equal", "erf", "exp", "expand_dims", "expm1", "export", "eye", "finfo", "flip", "float32", "float64",
    "floor", "floor_divide", "from_dlpack", "full", "full_like", "get_backend", "greater", "greater_equal",
    "hypot", "iinfo", "imag", "inf", "int8", "int16", "int32", "int64", "isdtype", "isfinite", "isin",
    "isinf", "isnan", "jit", "keep", "less", "less_equal", "linspace", "list_backends", "load", "log",
    "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "matrix_transpose", "max", "maximum", "mean", "memory", "meshgrid", "min", "minimum",
    "moveaxis", "multiply", "nan", "negative", "newaxis", "nextafter", "nn", "nonzero", "not_equal", "ones",
    "ones_like", "permute_dims", "pi", "positive", "pow", "prod", "profile", "real", "reciprocal",
    "register_backend", "register_kernel", "remainder", "remove_backend", "repeat", "reshape", "result_type",
    "roll", "round", "rsqrt", "searchsorted", "set_backend", "set_check_nans", "set_threads", "sign",
    "signbit", "sin", "sinh", "sort", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tidy", "tile", "time", "tril", "triu", "trunc", "uint8",
    "uint16", "uint32", "uint64", "unique_all", "unique_counts", "unique_inverse", "unique_values",
    "unregister_kernel", "unstack", "var", "vecdot", "where", "zeros", "zeros_like",
]  # fmt: skip
