"""A SavedModel of Keras 2, read as layers and not as a graph: its architecture is in keras_metadata.pb."""

from collections.abc import Callable

from kernlet.formats.files import File
from kernlet.formats.keras.files.checkpoints import read_prefix
from kernlet.formats.keras.files.loading import build, with_loss
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options

NAME = "keras_metadata.pb"


def read(file_named: Callable[[str], File], options: Options) -> Network:
    """A subclass has no config unless it gives one."""
    from kernlet.formats.tensorflow.files.messages import parse  # with all the graph ops

    nodes = parse("KerasObjects", file_named(NAME).read()).nodes
    document = parse_json(next(x.metadata for x in nodes if x.node_path == "root"), "its architecture")
    entry = {"config": document.get("config") or {"name": document["name"]}} | document["model_config"]
    match document.get("save_spec"):
        case {"serialized": {"items": [{"items": [_, *shape]}, *_]} | [{"items": [_, *shape]}, *_]}:
            entry["build_config"] = {"input_shape": [None, *shape]}
    weights = read_prefix(file_named, "variables/variables")
    network = build(
        entry, weights, "SavedModel", options, release=document["keras_version"], backend="tensorflow"
    )
    return with_loss(network, document.get("training_config"))
