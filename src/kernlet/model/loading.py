"""`load`: its arguments checked, its files fetched, and a Model made."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from kernlet.model.core import Model
from kernlet.model.opening import Opened, opened_by
from kernlet.support.collector import uncollected
from kernlet.support.errors import InputError, ModelFormatError
from kernlet.support.text import is_url

if TYPE_CHECKING:
    from kernlet.formats.network import Network
    from kernlet.support.download import Downloads

Source: TypeAlias = str | os.PathLike[str] | bytes
Functions: TypeAlias = Mapping[str, Callable[..., Any]]
Custom: TypeAlias = Functions | str | os.PathLike[str]


@uncollected()
def load(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    threads: int | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    custom: Custom | None = None,
    trained_with: str | None = None,
    signature: str | None = None,
) -> Model:
    """Open a model from a file, a folder, an http(s) URL or bytes. The format is found from the content.

    `weights` is the weights file, where the architecture is a separate JSON.
    `backend` is one of `list_backends()`. `threads` limits the cores that one call uses.
    `inputs` names a layer or node, or several, whose output the caller gives: the model starts there.
    `outputs` names a layer or node to return instead of the model's outputs. A list of names gives a tuple.
    `custom` is the path of your Keras source, or maps names of layers, classes or ops to your functions.
    `trained_with` is for a file that does not say which backend or Keras made it: "theano", "keras 3.16".
    `signature` is one of a SavedModel's. The default is "serving_default", or the only one.
    """
    opened = open_model(
        source,
        weights=weights,
        inputs=inputs,
        outputs=outputs,
        custom=custom,
        trained_with=trained_with,
        signature=signature,
    )
    return Model(opened, backend=backend, threads=threads, always_tuple=not isinstance(outputs, str | None))


def open_model(
    source: Source,
    *,
    weights: Source | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    custom: Custom | None = None,
    trained_with: str | None = None,
    signature: str | None = None,
) -> Opened:
    """Unlike `load`, this also gives a model that cannot run, so that it can be described."""
    starts, ends, functions = _names("inputs", inputs), _names("outputs", outputs), _functions(custom)
    reading = partial(
        _read, inputs=starts, outputs=ends, custom=functions, trained_with=trained_with, signature=signature
    )
    options = [starts, ends, repr(trained_with), repr(signature), sorted(functions)]

    is_folder = False

    def open_files(files: "Downloads | None") -> Opened:
        found = _in_served_folder(files, str(source)) if files is not None and is_folder else source
        sources = [
            _local("source", found, files),
            *([] if weights is None else [_local("weights", weights, files)]),
        ]
        if files is None or not is_url(source):
            return opened_by(partial(reading, *sources), sources, options, is_plain=not functions)
        read = partial(reading, *sources, server=(files, str(found)))
        return opened_by(read, sources, options, is_plain=not functions, is_local=False)

    if not (is_url(source) or is_url(weights)):
        return open_files(None)
    from kernlet.support.download import in_folder, read_downloads

    if is_url(source) and (inside := in_folder(str(source), "model.json")) != source:
        source, is_folder = inside, True
    return read_downloads([str(item) for item in (source, weights) if is_url(item)], open_files)


def _in_served_folder(files: "Downloads", url: str) -> str:
    """The URL of a folder's model.json, or if it has none, of its saved_model.pb."""
    from kernlet.support.download.urls import sibling_url

    for candidate in url, sibling_url(url, "saved_model.pb"):
        with suppress(ModelFormatError):  # which reading the first will raise again
            files.fetch(candidate)
            return candidate
        if files.outage is not None:
            raise files.outage
    return url


def _read(
    model: Path | bytes,
    weights: Path | bytes | None = None,
    server: "tuple[Downloads, str] | None" = None,
    **given: Any,
) -> "Network":
    from dataclasses import replace

    from kernlet.formats.detection import read
    from kernlet.formats.network import LABEL_FILES
    from kernlet.formats.options import Options, check_trained_with

    check_trained_with(given["trained_with"])
    if server is None:
        return read(model, Options(weights, **given))
    files, url = server
    network = read(model, Options(weights, fetch_sibling=partial(files.fetch_sibling, url), **given))
    found = {name: files.read_optional(url, name) for name in LABEL_FILES}
    beside = {name: item for name, item in found.items() if item is not None}
    return replace(network, label_files={**network.label_files, **beside})


def _local(argument: str, source: object, files: "Downloads | None") -> Path | bytes:
    if files is not None and is_url(source):
        return files.fetch(str(source))
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    raise InputError(f"{argument} must be a path, a URL or the bytes of a file, got {type(source).__name__}.")


def _names(argument: str, given: object) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"{argument} must be a name, or a list of different names, got {given!r}.")
    return names


def _functions(custom: object) -> Functions:
    if custom is None:
        return {}
    if isinstance(custom, str | os.PathLike):
        from kernlet.formats.keras.source.supplying import custom_from

        custom = custom_from(Path(custom))
    if not isinstance(custom, Mapping):
        raise InputError(
            f"custom must be a dict from names to functions, or a path, got {type(custom).__name__}."
        )
    for name, function in custom.items():
        if not isinstance(name, str) or not callable(function):
            raise InputError(f"custom must be a dict from names to functions, got {name!r}: {function!r}.")
    return dict(custom)
