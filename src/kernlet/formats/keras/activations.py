"""The activations that a layer can name."""

from collections.abc import Callable
from typing import Any, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, nn

Activation: TypeAlias = Callable[[Tensor], Tensor]


def hard_sigmoid(x: Tensor) -> Tensor:
    return math.clip(x + 3, 0, 6) * (1 / 6)


def keras_2_hard_sigmoid(x: Tensor) -> Tensor:
    return math.clip(0.2 * x + 0.5, 0, 1)


def hard_silu(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


def hard_shrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return math.where(abs(x) > threshold, x, 0)


def soft_shrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return math.where(abs(x) > threshold, x - math.copysign(threshold, x), 0)


def squareplus(x: Tensor, *, b: float = 4) -> Tensor:
    return 0.5 * (x + math.sqrt(x * x + b))


# Grouped by the Keras that introduced them. In an older file, such a name is a user's own function.
ACTIVATIONS: dict[tuple[int, int], dict[str, Activation]] = {
    (0, 0): {
        "elu": nn.elu,
        "exponential": math.exp,
        "hard_sigmoid": keras_2_hard_sigmoid,
        "linear": lambda x: x,
        "relu": nn.relu,
        "relu6": nn.relu6,  # at first from Keras's own MobileNet
        "selu": nn.selu,
        "sigmoid": nn.sigmoid,
        "softmax": nn.softmax,
        "softplus": nn.softplus,
        "softsign": nn.softsign,
        "tanh": math.tanh,
    },
    # The names under which tf.keras saves tf.nn.softmax and tf.nn.log_softmax.
    (2, 1): {"softmax_v2": nn.softmax, "log_softmax_v2": nn.log_softmax},
    (2, 3): {"swish": nn.silu},
    (2, 4): {"gelu": nn.gelu},
    (2, 6): {
        "leaky_relu": lambda x: nn.leaky_relu(x, slope=0.2),
        "log_softmax": nn.log_softmax,
        "silu": nn.silu,
    },
    (2, 12): {"mish": lambda x: x * math.tanh(nn.softplus(x))},
    (3, 0): {
        "celu": nn.elu,
        "glu": nn.glu,
        "hard_shrink": hard_shrink,
        "hard_sigmoid": hard_sigmoid,
        "hard_silu": hard_silu,
        "hard_swish": hard_silu,
        "hard_tanh": lambda x: math.clip(x, -1, 1),
        "log_sigmoid": lambda x: -nn.softplus(-x),
        "soft_shrink": soft_shrink,
        "sparse_plus": lambda x: math.where(x < 1, math.square(nn.relu(x + 1)) * 0.25, x),
        "sparse_sigmoid": lambda x: math.clip(0.5 * x + 0.5, 0, 1),
        "sparsemax": nn.sparsemax,
        "squareplus": squareplus,
        "tanh_shrink": lambda x: x - math.tanh(x),
    },
}


def find_activation(name: Any, version: KerasVersion) -> Activation | None:
    """What that Keras meant by the name. A user's function is saved as a dict, and is never found."""
    name = "linear" if name is None else _tensorflow_name(name)
    if name == "gelu_new" and version.backend == "tfjs":  # only TF.js's layers have it
        return lambda x: nn.gelu(x, approximate=True)
    if name == "efficientnet.swish":
        return nn.silu
    for since, functions in reversed(ACTIVATIONS.items()):
        if version.has_activations_of(since) and isinstance(name, str) and name in functions:
            return functions[name]
    return None


def _tensorflow_name(saved: Any) -> Any:
    """Keras 3 saves `tf.nn.relu` as a dict too. Where the module is lost, only a "_v2" tells whose it is."""
    match saved:
        case {"class_name": "function", "config": str(name), "module": str(module)}:
            if module.startswith("tensorflow.python.ops.") or name in ("softmax_v2", "log_softmax_v2"):
                return name
    return saved
