"""Reads whichever of TensorFlow's files it is given."""

from functools import partial

from kernlet.formats.containers.archives import Members
from kernlet.formats.files import File
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import GRAPHS, container
from kernlet.formats.tensorflow.files import finding, frozen, saved_model


def read_file(file: File, options: Options, read_keras: saved_model.KerasReader) -> Network:
    if container(file.start()) in GRAPHS:
        return frozen.read(file, options)
    return saved_model.read(file, options, read_keras)


def read_member(
    members: Members, path: str, options: Options, read_keras: saved_model.KerasReader
) -> Network:
    if path.endswith(finding.NAMES):
        return saved_model.read(members[path](), options, read_keras, partial(finding.beside, members, path))
    return frozen.read(members[path](), options)
