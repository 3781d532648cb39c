"""The stand-ins for `keras`, `tensorflow` and `tf_keras`."""

import contextlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from kernlet.engine.tensor import Tensor, known
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.namespace import Function, Module
from kernlet.formats.keras.namespace.lookup import canonical, members_of
from kernlet.formats.keras.source import layers, variables
from kernlet.formats.keras.source.built_in import built_in_class, constructors
from kernlet.formats.keras.source.models import Model, Sequential
from kernlet.formats.keras.source.names import clear_session
from kernlet.formats.keras.source.runs import RUN, sketching
from kernlet.formats.keras.source.spelling import Named
from kernlet.formats.keras.source.strings import STRING_FUNCTIONS
from kernlet.formats.keras.source.symbolic import Input, InputLayer, operate, symbols_in
from kernlet.formats.keras.source.tensors import TensorShape, for_user, from_user, namespace
from kernlet.formats.keras.structure import EPSILON
from kernlet.support.errors import KernletError, UnsupportedError

LIBRARIES = ("keras", "tensorflow", "tf_keras")
# A layer may make and keep these, since they cannot change a prediction.
FOR_TRAINING = re.compile(
    r"\.(callbacks|constraints|initializers|initializations|losses|metrics|optimizers|regularizers|debugging)\.|_initializer\b"
    r"|\.(InputSpec|SeedGenerator|set_seed|set_random_seed|get_uid)\b"
)

COMPUTED_LOSSES = {f"keras.losses.{x}" for x in members_of("keras.losses")}
INITIALIZER = re.compile(r"initializ.*\(\.\.\.\)$")  # an instance of one


def _unchanged(function: Any = None, *arguments: Any, **keywords: Any) -> Any:
    """A decorator, with or without its settings."""
    return function if callable(function) else _unchanged


def _registered(package: str = "Custom", name: str | None = None) -> Callable[[Any], Any]:
    def register(item: Any) -> Any:
        item.registered_name = item, name or item.__name__
        return item

    return register


def _activation(identifier: Any) -> Any:
    return identifier if callable(identifier) else StandIn(f"keras.activations.{identifier or 'linear'}")


def _merge(kind: str, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
    return built_in_class(kind)(*arguments, **keywords)(inputs)


def _setter(name: str, usual: Any) -> Callable[[Any], None]:
    def keep(value: Any) -> None:
        if value != usual:
            raise UnsupportedError(f"{name} is implemented only for {usual!r}.")

    return keep


SETTINGS = {"set_epsilon": EPSILON, "set_floatx": "float32", "set_image_data_format": "channels_last"}
SETTINGS |= {"set_image_dim_ordering": "tf", "set_learning_phase": 0}
MERGES = ("add", "average", "concatenate", "dot", "maximum", "minimum", "multiply", "subtract")
VARIABLES: dict[str, Callable[..., Any]] = {
    "tensorflow.Variable": variables.tensorflow_variable,
    "keras.backend.variable": variables.backend_variable,
    "keras.Variable": variables.keras_variable,
}
# What `import *` gives of the modules for training.
USUAL_NAMES = {
    "keras.optimizers": "Adadelta Adagrad Adam AdamW Adamax Nadam RMSprop SGD",
    "keras.callbacks": "Callback CSVLogger EarlyStopping ModelCheckpoint ReduceLROnPlateau TensorBoard",
    "keras.regularizers": "l1 l2 l1_l2 L1 L2 L1L2",
    "keras.models": "Input Model Sequential",
}
PARTLY_WRITTEN = ("layers", "models", "random", "saving", "strings", "utils")  # and not in the namespace
# By the last parts of their names.
WRITTEN: dict[str, Any] = {
    **{
        x.__name__: x
        for x in (layers.Layer, layers.Lambda, Model, Sequential, Input, InputLayer, clear_session)
    },
    **{name: _setter(name, usual) for name, usual in SETTINGS.items()},
    "AbstractRNNCell": layers.Layer,
    "TensorShape": TensorShape,
    **dict.fromkeys(("tensorflow.Tensor", "keras.KerasTensor"), Tensor),
    **{name: type(name, (), {}) for name in ("RaggedTensor", "SparseTensor")},  # which no tensor here is
    "register_keras_serializable": _registered,
    "tensorflow.function": _unchanged,
    "name_scope": lambda *_, **__: contextlib.nullcontext(),
    "activations.get": _activation,
    "get_custom_objects": dict,
    **STRING_FUNCTIONS,
}


class StandIn(Named):
    """A name in one of those libraries, or what came of calling one that is not implemented.

    That is harmless until the model's result depends on it, so training code in the same file can run.
    """

    def __getattr__(self, member: str) -> Any:
        if member == "__all__":
            return _public_names(self._name)
        if member.startswith("__") and member != "__version__":
            raise AttributeError(member)
        name = canonical(f"{self._name}.{member}")
        if "(" in name or name in VARIABLES:
            return StandIn(name)
        if found := next((x for end, x in WRITTEN.items() if f".{name}".endswith(f".{end}")), None):
            return found
        if name.startswith("keras.layers.") and member in constructors():
            return built_in_class(member)
        if name.startswith("keras.layers.") and member in MERGES:
            return partial(_merge, member.title())
        try:
            if not isinstance(value := looked_up(name), Module | Function):
                return value
        except UnsupportedError:
            if RUN.get() and not (member in PARTLY_WRITTEN or FOR_TRAINING.search(f"{name}.")):
                raise  # `hasattr` must not be told what Kernlet does not know
        return StandIn(name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._name in VARIABLES and RUN.get():
            return VARIABLES[self._name](*arguments, **keywords)
        if RUN.get() and INITIALIZER.search(self._name):
            is_keras_1 = "initializations" in self._name
            return (variables.initial_variable if is_keras_1 else variables.initial)(
                self, *arguments, **keywords
            )
        is_computed = RUN.get() and self._name in COMPUTED_LOSSES
        if (FOR_TRAINING.search(self._name) and not is_computed) or ("(" in self._name and not RUN.get()):
            return StandIn(f"{self._name}(...)", (arguments, keywords))
        if symbols_in([arguments, keywords]):
            return operate(self, *arguments, **keywords)
        if RUN.get():
            arguments, keywords = map_leaves(_as_body, from_user((arguments, keywords)))
            return for_user(looked_up(self._name)(*arguments, **keywords))
        with contextlib.suppress(KernletError), sketching():  # a constant, at the top of a file
            function = looked_up(self._name) if self._name in VARIABLES else self
            return map_leaves(
                lambda x: known(x) if isinstance(x, Tensor) else x, function(*arguments, **keywords)
            )
        return StandIn(f"{self._name}(...)")

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (type("Inert", (_Inert,), {"inert_name": self._name}),)

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise UnsupportedError(f"{self._name!r} is not implemented, and the code needs its value.")

    __bool__ = __getitem__ = __iter__ = __float__ = __index__ = __array__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__


def _as_body(value: Any) -> Any:
    """A function that `map_fn` or its like calls is the user's code too."""
    if not callable(value) or isinstance(value, type | StandIn):
        return value
    return lambda *arguments: from_user(value(*for_user(arguments)))


class _Inert:
    """The base of a class for training, such as a loss or a callback."""

    inert_name: str

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(StandIn(f"{self.inert_name}(...)"), name)


def _public_names(module: str) -> list[str]:
    """For `import *`."""
    if module == "keras.layers" or module.startswith("keras.layers."):
        return ["Layer", "Input", "InputLayer", "Lambda", *MERGES, *constructors()]
    return USUAL_NAMES.get(module, "").split() or members_of(module)


def looked_up(name: str) -> Any:
    root, *members = name.split(".")
    space = namespace()
    value: Any = space.module(root)
    for member in members:
        try:
            value = space.attribute(value, member)
        except UnsupportedError:
            raise UnsupportedError(f"{name!r} is not implemented.") from None
    return value
