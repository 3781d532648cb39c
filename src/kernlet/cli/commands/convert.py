"""`kernlet convert`: a model of any Keras or of TensorFlow.js, as a file of Keras 3."""

from pathlib import Path
from typing import Annotated

import typer

from kernlet.cli import options
from kernlet.cli.io.terminal import say
from kernlet.formats.keras.files import metadata
from kernlet.formats.network import LABEL_FILES, Network
from kernlet.model.core import Model
from kernlet.pictures.labels import find_labels, folder_of
from kernlet.pictures.notes import Notes
from kernlet.support.download import is_url
from kernlet.support.errors import InputError
from kernlet.support.files import replacing


def convert(
    source: options.ModelSource,
    target: Annotated[Path, typer.Argument(metavar="NEW.keras", help="The file to write.", readable=False)],
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    shapes: options.Shapes = None,
) -> None:
    """Save a Keras or TensorFlow.js layers model as a file that Keras 3 opens, with the same answers."""
    if not is_url(source) and (layers := Path(source, metadata.NAME)).is_file():  # of a SavedModel
        source = str(layers)
    opened = options.opened(source, weights, trained_with, None, custom, starts, outputs)
    label_files = {} if outputs else _label_files(source, opened.network, target.parent)
    Model(opened, backend="reference").save(target, shapes=options.parse_shapes(shapes))
    say(f"Wrote {target}: {target.stat().st_size / 1000:,.0f} kB, from {opened.interface.format}.")
    for name, content in label_files.items():
        with replacing(target.with_name(name)) as stream:
            stream.write(content)
        say(f"Copied {name} beside it. Keep the two together.")


def _label_files(source: str, network: Network, folder: Path) -> dict[str, bytes]:
    """Those beside the old model that the new one's folder lacks. Notes go inside the new file."""
    if Notes.of(network) or find_labels(source, network) == find_labels(str(folder), network):
        return {}
    if present := _label_paths(folder):
        raise InputError(
            f"{min(present.values())} would be taken for the model's own labels. Choose another folder."
        )
    if is_url(source):
        return {name: content for name, content in network.label_files.items() if isinstance(content, bytes)}
    return {name: path.read_bytes() for name, path in _label_paths(folder_of(source)).items()}


def _label_paths(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.glob("*") if path.name.lower() in LABEL_FILES}
