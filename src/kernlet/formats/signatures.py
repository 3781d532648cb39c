"""Tells what a file is from how it starts."""

import re
from enum import Enum

from kernlet.support.errors import ModelFormatError

TELLING_BYTES = 4096  # from the start of a file


class Container(Enum):
    """What a model may come in, with the pattern of its first bytes."""

    HDF5 = rb"\x89HDF\r\n\x1a\n"
    ZIP = rb"PK\x03\x04"
    # Protobuf has no magic number: an id and a name, then Keras's version, then its JSON.
    KERAS_JS = rb'(?:[\n\x12].{0,1000}?)?\x1a.\d+\.\d+.{0,100}?\*.{1,5}\{\s*"'
    JSON = rb'(?:\xef\xbb\xbf)?\s*(?:"(?:\\*")*\{|\{\s*(?:["}]|\Z)|\[[\s\[]*(?:[{\]]|\Z))'
    TAR = rb"\x1f\x8b\x08|.{257}ustar"
    SAVED_MODEL = rb"\x08\x01\x12"  # the version of its schema, and a graph
    SAVED_MODEL_TEXT = rb"\s*(?:saved_model_schema_version:|meta_graphs \{)"
    GRAPH = rb"\n[\x80-\xff]{0,4}.\n[\x80-\xff]?.[!-~]+\x12.[A-Za-z_]"  # a node's name and op
    GRAPH_TEXT = rb"(?:\s*#[^\n]*)*\s*node:? ?\{"


GRAPHS = (Container.GRAPH, Container.GRAPH_TEXT)
SAVED_MODELS = (Container.SAVED_MODEL, Container.SAVED_MODEL_TEXT)


SAVE_WHOLE = "Save the whole model with model.save('model.keras')."
PYTORCH = (
    "is a PyTorch file or another pickle, which holds code that Kernlet never runs. Load it with PyTorch. "
    "Kernlet reads Keras, TensorFlow and TensorFlow.js models."
)
ONLY_WEIGHTS = (
    "holds only weights, without the model's architecture. Load the architecture's JSON and pass this file "
    f"as weights=FILE. Or: {SAVE_WHOLE}"
)
CHECKPOINT = (
    "is a TensorFlow checkpoint, which holds only weights. Load the model's JSON and pass the checkpoint's "
    "path as weights=, or build the model with `from kernlet import keras` and call its load_weights."
)
CHECKPOINT_LIST = rb"model_checkpoint_path:"
CHECKPOINT_INDEX = rb"\0\0.\x08.\x1a\x02\x08\x01"  # its header, under an empty key
# What people mistake for a model. The first pattern that matches counts.
LOOKALIKES = {
    rb"\Z": "is empty. Download or save the model again.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`.",
    rb"(?:\xef\xbb\xbf)?\s*<[!?a-zA-Z][ -~]{3}": "is an HTML web page, not a model. Download the raw file.",
    rb"....TFL3": (
        "is a TensorFlow Lite (.tflite) model, which Kernlet does not read. Load the Keras model that it was "
        "converted from, or run it with LiteRT."
    ),
    rb"\n.{1,5}\x12\x04root.*_tf_keras": "is a part of a SavedModel. Load its folder.",
    rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": (
        "is an ONNX model, which Kernlet does not read. Load the Keras model that it was converted from, "
        "or run it with ONNX Runtime."
    ),
    rb"\x80[\x02-\x05]": PYTORCH,
    rb'....\0\0\0\0\{"': f"is a safetensors file, which holds only weights. {SAVE_WHOLE}",
    CHECKPOINT_LIST: CHECKPOINT,
    CHECKPOINT_INDEX: CHECKPOINT,
    rb"(?:backend: \w+\s+)?class_name: ": "is an architecture in YAML. Save it with model.to_json() instead.",
}


def container(start: bytes) -> Container | None:
    return next((kind for kind in Container if re.match(kind.value, start, re.DOTALL)), None)


def lookalike(start: bytes) -> str | None:
    """What the file is and what to do about it, as the rest of a sentence."""
    return next((text for pattern, text in LOOKALIKES.items() if re.match(pattern, start, re.DOTALL)), None)


def not_a_model(start: bytes, label: str) -> ModelFormatError:
    unknown = "is not a Keras, keras-js, TensorFlow or TensorFlow.js model, or it is damaged or cut off."
    return ModelFormatError(f"{label} {lookalike(start) or unknown}")


def check_not_a_stand_in(start: bytes, label: str) -> None:
    """For bare weights, which may start with any bytes: what a failed download leaves in their place."""
    if re.match(rb"(?i)version https://git-lfs|\s*<(?:!doctype |html)", start):
        raise not_a_model(start, label)
