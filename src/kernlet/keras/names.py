"""What each of Keras's names is here. One that is missing says so when it is read."""

from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from kernlet.engine.jit import jit
from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_arrays
from kernlet.formats.keras.namespace import Function
from kernlet.formats.keras.namespace.images import APPLICATIONS
from kernlet.formats.keras.source.modules import FOR_TRAINING, VARIABLES, StandIn, looked_up
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.symbolic import symbols_in
from kernlet.keras import built, inputs, loaded, loading, training
from kernlet.support.errors import UnsupportedError

_MODELS = {"Model": built.Model, "Sequential": built.Sequential}
_PICTURES = {"load_img": inputs.load_img, "img_to_array": inputs.img_to_array}
_SAVING = {"register_keras_serializable": loading.register_keras_serializable}
PROVIDED: dict[str, dict[str, Any]] = {
    "keras": _MODELS,
    "keras.models": {
        **_MODELS,
        "load_model": loading.load_model,
        "model_from_json": loading.model_from_json,
    },
    "keras.saving": {"load_model": loading.load_model, **_SAVING},
    "keras.utils": {
        "pad_sequences": inputs.pad_sequences,
        "to_categorical": inputs.to_categorical,
        "set_random_seed": training.set_random_seed,
        **dict.fromkeys(("Sequence", "PyDataset"), inputs.PyDataset),
        **_PICTURES,
        **_SAVING,
    },
    **training.PROVIDED,
    "keras.preprocessing.image": _PICTURES,
    "keras.preprocessing.sequence": {"pad_sequences": inputs.pad_sequences},
    "keras.applications.imagenet_utils": {"preprocess_input": inputs.preprocess_input},
    **{
        f"keras.applications.{name}": {"preprocess_input": partial(inputs.preprocess_input, mode=mode)}
        for mode, names in APPLICATIONS.items()
        for name in names
    },
}
_OTHERS = ("activations", "applications", "backend", "config", "layers", "ops", "preprocessing", "random")
_MORE = ("constraints", "initializers", "metrics", "regularizers")
# Where Keras once had its layers.
_OLD = (
    "advanced_activations convolutional core embeddings merge noise normalization pooling recurrent wrappers"
)
MODULES = [
    *list(PROVIDED)[1:],
    *(f"keras.{name}" for name in (*_OTHERS, *_MORE)),
    *(f"keras.layers.{name}" for name in _OLD.split()),
]


class MissingNameError(UnsupportedError, AttributeError):
    pass


@cache
def module_named(name: str) -> ModuleType:
    vars(module := ModuleType(f"kernlet.{name}")).update(__getattr__=partial(find, name), __path__=[])
    return module


def find(module: str, member: str) -> Any:
    name = f"{module}.{member}"
    if member in PROVIDED.get(module, ()):
        return PROVIDED[module][member]
    if name in MODULES:
        return module_named(name)
    if member == "__all__" and module != "keras":
        names = [*PROVIDED.get(module, ()), *StandIn(module).__all__]
        return [x for x in names if hasattr(module_named(module), x)]
    if not member.startswith("_"):
        if (
            not isinstance(found := getattr(StandIn(module), member), StandIn)
            or FOR_TRAINING.search(name)
            or name in VARIABLES
        ):
            return found
        try:
            return partial(_call, found) if isinstance(looked_up(name), Function) else module_named(name)
        except UnsupportedError:
            pass
    raise MissingNameError(f"kernlet.keras does not have {name}.")


def _call(function: StandIn, /, *arguments: Any, **keywords: Any) -> Any:
    """Outside a layer it gives arrays."""
    if RUN.get() or symbols_in([arguments, keywords]):
        return function(*arguments, **keywords)
    result = jit(lambda: looked_up(repr(function))(*arguments, **keywords))()
    return map_arrays(lambda x: np.array(x).view(loaded.Result) if isinstance(x, Tensor) else x, result)
