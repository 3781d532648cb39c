"""`load_model` and `model_from_json`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kernlet.formats.keras.source.supplying import custom_of
from kernlet.keras.loaded import LoadedModel
from kernlet.model.loading import load

_REGISTERED: dict[str, Any] = {}


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[Any], Any]:
    def register(item: Any) -> Any:
        _REGISTERED[name or item.__name__] = item
        return item

    return register


def load_model(
    filepath: Any,
    custom_objects: Mapping[str, Any] | None = None,
    compile: bool = True,
    safe_mode: bool = True,
) -> LoadedModel:
    """Nothing is compiled for training, and no file's code is run, whatever the last two say."""
    return LoadedModel(
        partial(load, filepath), custom=custom_of({**_REGISTERED, **(custom_objects or {})})
    ).opened()


def model_from_json(json_string: str, custom_objects: Mapping[str, Any] | None = None) -> LoadedModel:
    """It can be used after `load_weights`."""
    return LoadedModel(
        partial(load, json_string.encode()), custom=custom_of({**_REGISTERED, **(custom_objects or {})})
    )
