"""`load`: its arguments checked, its files fetched, and a Model made."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from kernlet import formats
from kernlet.download import Downloads, downloads, in_folder, is_url
from kernlet.errors import InputError
from kernlet.formats.network import Network
from kernlet.formats.options import Options, check_trained_with
from kernlet.model.core import Model

Source: TypeAlias = str | os.PathLike[str] | bytes
Custom: TypeAlias = Mapping[str, Callable[..., Any]]


def load(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    threads: int | None = None,
    outputs: str | Sequence[str] | None = None,
    custom: Custom | None = None,
    trained_with: str | None = None,
) -> Model:
    """Open a model from a file, a folder, an http(s) URL or bytes. The format is found from the content.

    `weights` is the weights file, where the architecture is a separate JSON.
    `backend` is one of `list_backends()`. `threads` limits the cores that one call uses.
    `outputs` names a layer or node to return instead of the model's outputs. A list of names gives a tuple.
    `custom` maps the name of a layer, class or op to a function on Tensors that stands in for it.
    `trained_with` is for Keras 1 files, which do not say whether Theano or TensorFlow made them.
    """
    network = read_network(source, weights=weights, outputs=outputs, custom=custom, trained_with=trained_with)
    return Model(network, backend=backend, threads=threads, always_tuple=not isinstance(outputs, str | None))


def read_network(
    source: Source,
    *,
    weights: Source | None = None,
    outputs: str | Sequence[str] | None = None,
    custom: Custom | None = None,
    trained_with: str | None = None,
) -> Network:
    """Unlike `load`, this also gives a model that cannot run, so that it can be described."""
    check_trained_with(trained_with)
    options = partial(Options, outputs=_names(outputs), custom=_functions(custom), trained_with=trained_with)
    with downloads() as files:
        url = in_folder(str(source), "model.json") if is_url(source) else None
        model = _local("source", url or source, files)
        weights_file = None if weights is None else _local("weights", weights, files)
        fetch_beside = None if url is None else partial(files.fetch_beside, url)
        return formats.read(model, options(weights=weights_file, fetch_beside=fetch_beside))


def _local(argument: str, source: object, files: Downloads) -> Path | bytes:
    if is_url(source):
        return files.fetch(str(source))
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    raise InputError(f"{argument} must be a path, a URL or the bytes of a file, got {type(source).__name__}.")


def _names(outputs: object) -> tuple[str, ...] | None:
    if outputs is None:
        return None
    names = tuple(outputs) if isinstance(outputs, list | tuple) else (outputs,)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"outputs must be a name, or a list of different names, got {outputs!r}.")
    return names


def _functions(custom: object) -> Custom:
    if custom is None:
        return {}
    if not isinstance(custom, Mapping):
        raise InputError(f"custom must be a dict from names to functions, got {type(custom).__name__}.")
    for name, function in custom.items():
        if not isinstance(name, str) or not callable(function):
            raise InputError(f"custom must be a dict from names to functions, got {name!r}: {function!r}.")
    return dict(custom)
