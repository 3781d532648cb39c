"""An architecture in JSON, with its weights in another file."""

from pathlib import Path
from typing import Any

from kernlet.formats.files import File
from kernlet.formats.keras.files import archive, h5, kerasjs
from kernlet.formats.keras.files.checkpoints import read_checkpoint
from kernlet.formats.keras.files.loading import build_described
from kernlet.formats.keras.weights.stored import StoredWeights
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import Container, container, lookalike
from kernlet.support.errors import KernletError, ModelFormatError
from kernlet.support.observations import is_file


def read(document: dict[str, Any], file: File, options: Options) -> Network:
    if options.weights is not None:
        weights = read_weights(File(options.weights), file)
    elif isinstance(file.source, Path) and _is_in_unzipped_model(file.source):
        return archive.read_folder(file.source.parent, options)
    else:
        weights = _read_keras_js_siblings(file)
    return build_described(document.get("modelTopology", document), weights, "JSON with weights", options)


def brings_weights(file: File) -> bool:
    """Whether the format itself says where they lie."""
    return isinstance(path := file.source, Path) and (
        _is_in_unzipped_model(path) or is_file(path.with_name(path.stem + kerasjs.METADATA_ENDING))
    )


def _is_in_unzipped_model(path: Path) -> bool:
    return path.name == archive.CONFIG and archive.is_unzipped(path.parent)


def _read_keras_js_siblings(file: File) -> StoredWeights:
    stem = Path(file.name).stem
    try:
        metadata = file.sibling(stem + kerasjs.METADATA_ENDING)
    except KernletError as problem:
        raise ModelFormatError(
            f"{file.label} is only a model's architecture. Name its weights file with weights=FILE. "
            f"For keras-js, put {stem + kerasjs.BUFFER_ENDING!r} and "
            f"{stem + kerasjs.METADATA_ENDING!r} beside it."
        ) from problem
    return kerasjs.read_buffer(metadata.json(), file.sibling(stem + kerasjs.BUFFER_ENDING))


def read_weights(file: File, architecture: File) -> StoredWeights:
    if isinstance(file.source, Path) and (checkpoint := read_checkpoint(file.source)):
        return checkpoint
    start = file.start()
    # A buffer of bare numbers has no signature, so it is known by its name.
    if file.name.endswith(kerasjs.BUFFER_ENDING):
        name = file.name.removesuffix(kerasjs.BUFFER_ENDING) + kerasjs.METADATA_ENDING
        return kerasjs.read_buffer(
            (architecture if architecture.fetch_sibling else file).sibling(name).json(), file
        )
    match container(start):
        case Container.HDF5:
            return h5.read_weights(file)
        case Container.ZIP:
            return archive.read_zipped_weights(file)
        case Container.JSON:
            match file.json():
                case {"weight_map": _} as index:
                    return archive.read_shards(index, file.sibling)
                case [{"weight_name": _}, *_] as metadata:
                    name = file.name.removesuffix(kerasjs.METADATA_ENDING) + kerasjs.BUFFER_ENDING
                    return kerasjs.read_buffer(metadata, file.sibling(name))
    unknown = "is not a file of Keras weights, or it is damaged or cut off."
    raise ModelFormatError(f"the weights file: {file.label} {lookalike(start) or unknown}")
