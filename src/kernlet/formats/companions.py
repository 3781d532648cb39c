"""Finds the architecture that lies beside a file of weights alone, and the weights beside an architecture."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernlet.formats.damage import blame_file
from kernlet.formats.file_kinds import FileKind, file_kind
from kernlet.formats.files import File
from kernlet.formats.keras.files import architecture
from kernlet.formats.keras.network import trace_at_any_size
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import ONLY_WEIGHTS
from kernlet.support.errors import InputError, KernletError, ModelFormatError, UnsupportedError
from kernlet.support.observations import listed

WEIGHTS_ENDINGS = (".h5", ".hdf5", ".hdf", ".hd5", ".keras")


def read_with_architecture(weights: File, options: Options) -> Network:
    """With the one architecture beside them that they fit."""
    options = replace(options, weights=weights.source)
    documents: dict[File, object] = {}
    for file in _architectures(weights):
        if (document := file.json()) not in documents.values():
            documents[file] = document
    if not documents:
        raise ModelFormatError(f"{weights.label} {ONLY_WEIGHTS}")
    fitting = [file for file in documents if _may_fit(file, options)]
    if len(fitting) != 1:
        names = ", ".join(repr(file.name) for file in fitting or documents)
        raise ModelFormatError(
            f"{weights.label} holds only weights, which fit {'several' if fitting else 'none'} of the "
            f"architectures beside it: {names}. Load the right one, and pass this file as weights=FILE."
        )
    return architecture.read(fitting[0].json(), fitting[0], options)


def sibling_weights(file: File) -> Path | None:
    """For an architecture: the only file of weights that does not go with another by its name."""
    if not isinstance(file.source, Path) or file.fetch_sibling:
        return None
    others = {_stem(other) for other in _siblings(file, FileKind.ARCHITECTURE, (".json",))} - {_stem(file)}
    found = [each for each in _siblings(file, FileKind.WEIGHTS, WEIGHTS_ENDINGS) if _stem(each) not in others]
    if len(found) != 1 or (others and _stem(found[0]) != _stem(file)):
        return None
    return file.source.with_name(found[0].name)


def _architectures(weights: File) -> list[File]:
    """Without those that have weights of their own name. A server's folder cannot be listed."""
    if weights.fetch_sibling:
        with suppress(ModelFormatError):
            if file_kind(file := weights.sibling("model.json")) is FileKind.ARCHITECTURE:
                return [file]
        return []
    found = _siblings(weights, FileKind.ARCHITECTURE, (".json",))
    taken = {_stem(other) for other in _siblings(weights, FileKind.WEIGHTS, WEIGHTS_ENDINGS)} - {
        _stem(weights)
    }
    is_paired = any(_stem(file) == _stem(weights) for file in found)
    return [file for file in found if not is_paired or _stem(file) not in taken]


def _siblings(file: File, wanted: FileKind, endings: tuple[str, ...]) -> list[File]:
    if not isinstance(file.source, Path):
        return []
    found = []
    for path in listed(file.source.parent, "|".join(f"*{ending}" for ending in endings)):
        if not path.name.startswith("."):
            with suppress(KernletError), blame_file(f"cannot read {path.name!r}"):
                if file_kind(other := file.sibling(path.name)) is wanted:
                    found.append(other)
    return found


def _stem(file: File) -> str:
    """The same for net.json, net.weights.h5 and net_weights.h5."""
    return re.sub(r"[._-]?(weights|architecture|arch|config)$", "", Path(file.name).stem.lower())


def _may_fit(file: File, options: Options) -> bool:
    """It does unless the count or the shapes of the weights rule it out."""
    try:
        with blame_file(f"cannot read {file.label}"):
            network = architecture.read(file.json(), file, replace(options, inputs=None, outputs=None))
        if network.refusal:
            return network.root.parameters > 0
        trace_at_any_size(network)
    except ModelFormatError:
        return False
    except (InputError, UnsupportedError):  # it takes other sizes, or needs to be told something
        pass
    return True
