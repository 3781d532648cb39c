"""`load`: its arguments checked, its files fetched, and a Model made."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from kernlet import formats
from kernlet.formats.network import LABEL_FILES, Network
from kernlet.formats.options import Options, check_trained_with
from kernlet.model.core import Model
from kernlet.support.download import Downloads, in_folder, is_url, read_downloads
from kernlet.support.errors import InputError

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
    `trained_with` is for a file that does not say which backend or Keras made it: "theano", "keras 3.16".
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
    source = in_folder(str(source), "model.json") if is_url(source) else source

    def read(files: Downloads | None) -> Network:
        model = _local("source", source, files)
        weights_file = None if weights is None else _local("weights", weights, files)
        if files is None or not is_url(source):
            return formats.read(model, options(weights=weights_file))
        url = str(source)
        network = formats.read(
            model, options(weights=weights_file, fetch_sibling=partial(files.fetch_sibling, url))
        )
        found = {name: files.read_optional(url, name) for name in LABEL_FILES}
        return replace(network, label_files={name: item for name, item in found.items() if item is not None})

    urls = [str(item) for item in (source, weights) if is_url(item)]
    return read_downloads(urls, read) if urls else read(None)


def _local(argument: str, source: object, files: Downloads | None) -> Path | bytes:
    if files is not None and is_url(source):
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
