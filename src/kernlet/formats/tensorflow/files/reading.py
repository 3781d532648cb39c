"""Reads whichever of TensorFlow's files it is given."""

from functools import partial

from kernlet.formats.containers.archives import Members
from kernlet.formats.files import File
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import GRAPHS, container
from kernlet.formats.tensorflow.files import finding, frozen, saved_model


def read_file(file: File, options: Options) -> Network:
    return (
        frozen.read(file, options) if container(file.start()) in GRAPHS else saved_model.read(file, options)
    )


def read_member(members: Members, path: str, options: Options) -> Network:
    if path.endswith(finding.NAMES):
        return saved_model.read(members[path](), options, partial(finding.beside, members, path))
    return frozen.read(members[path](), options)
