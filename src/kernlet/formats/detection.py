"""Finds the model in a source, and its format from its content."""

from dataclasses import replace
from pathlib import Path

from kernlet.formats import companions
from kernlet.formats.containers.archives import open_tar, open_zip
from kernlet.formats.damage import blame_file
from kernlet.formats.file_kinds import FileKind, json_kind
from kernlet.formats.files import File
from kernlet.formats.folders import find_model
from kernlet.formats.keras.files import architecture, archive, checkpoints, h5, kerasjs, metadata
from kernlet.formats.network import Network
from kernlet.formats.options import DEFAULTS, Options
from kernlet.formats.signatures import (
    CHECKPOINT,
    GRAPHS,
    ONLY_WEIGHTS,
    SAVED_MODELS,
    Container,
    container,
    lookalike,
    not_a_model,
)
from kernlet.formats.tensorflow.files import finding
from kernlet.formats.tfjs import bundle
from kernlet.runtime import native
from kernlet.support.errors import InputError, ModelFormatError
from kernlet.support.observations import is_file, observe

READERS = {Container.HDF5: h5.read, Container.ZIP: archive.read_zip, Container.KERAS_JS: kerasjs.read}


def read(source: Path | bytes, options: Options = DEFAULTS) -> Network:
    """`source` is a file, its bytes, or a folder that is a model or holds one."""
    file = File(source, options.fetch_sibling)
    with blame_file(f"cannot read {file.label}"):
        if isinstance(source, Path):
            _check_is_no_export(source)
        network = (
            _read_folder(source, options)
            if isinstance(source, Path) and _is_folder(source)
            else _read_file(file, options)
        )
    if options.signature is not None and not network.signatures:
        raise InputError(f"signature= is for a SavedModel, and {file.label} is not one. Leave it out.")
    return network


def _read_file(file: File, options: Options) -> Network:
    if isinstance(file.source, Path) and checkpoints.is_prefix_or_shard(file.source):
        raise ModelFormatError(f"{file.label} {CHECKPOINT}")
    if file.name == metadata.NAME and options.weights is None:  # a SavedModel's layers, in place of its graph
        return metadata.read(file.sibling, options)
    kind = container(start := file.start())
    if kind is None and file.name == finding.NAMES[0] and not lookalike(start):  # some give no version
        kind = Container.SAVED_MODEL
    if kind is None:
        raise not_a_model(start, file.label)
    if kind is Container.JSON:
        return _read_json(file, options)
    if options.weights is not None:
        raise InputError(
            f"weights= is for an architecture in JSON, and {file.label} is not one. Leave it out."
        )
    if kind in (*GRAPHS, *SAVED_MODELS):
        from kernlet.formats.tensorflow.files.reading import read_file  # with all the graph ops

        return read_file(file, options, metadata.read)
    if kind is Container.TAR or (kind is Container.ZIP and not archive.is_zipped(file)):
        with (open_tar if kind is Container.TAR else open_zip)(file) as members:
            if path := finding.in_archive(members, file.label):
                from kernlet.formats.tensorflow.files.reading import read_member

                return read_member(members, path, options, metadata.read)
    if kind is Container.TAR:
        raise ModelFormatError(
            f"{file.label} holds no SavedModel or frozen graph. If it has another model, unpack it."
        )
    return READERS[kind](file, options) or companions.read_with_architecture(file, options)


def _check_is_no_export(path: Path) -> None:
    """A model that lies in an export's folder may still be named."""
    is_own_file = path.name in (native.MANIFEST, native.WEIGHTS, native.CODE) or path.suffix in (
        ".o",
        ".obj",
        ".h",
        ".py",
    )
    if is_own_file or _is_folder(path):
        folder = path if _is_folder(path) else path.parent
        if is_file(folder / native.MANIFEST):
            raise ModelFormatError(
                f"{str(folder)!r} is a native export, which is code, and `load` never runs code. "
                "If you trust it, import it as a package. Otherwise load the model that it is from."
            )


def _is_folder(path: Path) -> bool:
    try:
        return bool(observe("kind", path) == "folder")
    except OSError as error:
        raise ModelFormatError(f"cannot read {str(path)!r}: {error.strerror}. Check the path.") from error


def _read_folder(folder: Path, options: Options) -> Network:
    if archive.is_unzipped(folder) and options.weights is None:
        return archive.read_folder(folder, options)
    if is_file(folder / finding.NAMES[0]) and options.signature:
        return read(folder / finding.NAMES[0], options)
    model, weights = find_model(folder, options.weights is not None)
    return read(model, replace(options, weights=weights) if weights else options)


def _read_json(file: File, options: Options) -> Network:
    document = file.json()
    match json_kind(document):
        case FileKind.MODEL:
            return bundle.read(document, file, options)
        case FileKind.ARCHITECTURE:
            if options.weights is None and not architecture.brings_weights(file):
                options = replace(options, weights=companions.sibling_weights(file))
            return architecture.read(document, file, options)
        case FileKind.WEIGHTS if "weight_map" in document:
            return companions.read_with_architecture(file, options)
        case FileKind.WEIGHTS:
            raise ModelFormatError(f"{file.label} {ONLY_WEIGHTS}")
    raise ModelFormatError(
        f"{file.label} is JSON, but not a Keras architecture or a TensorFlow.js model. "
        "That file is usually called model.json."
    )
