"""Lists the names and parameters of operations and layers: `python -m tests.keras.record_signatures`.

It needs the real libraries.
"""

import inspect
import json

from kernlet.formats.keras.namespace.operations import TABLE
from kernlet.formats.keras.registry import all_definitions
from kernlet.formats.keras.source import built_in

TENSORFLOW_MODULES = "", "bitwise.", "dtypes.", "image.", "linalg.", "math.", "nn.", "signal."
KERAS_MODULES = "", "image.", "linalg.", "nn.", "numpy."
CHANGED_IN_TENSORFLOW_2 = {"batch_to_space", "image.resize", "space_to_batch", "nn.space_to_batch"}
SHORTENED = {
    "batch_normalization": "batchnorm",
    "layer_normalization": "layernorm",
    "rms_normalization": "rmsnorm",
}


def functions(root, modules):
    for prefix in modules:
        module = getattr(root, prefix[:-1]) if prefix else root
        for name in dir(module):
            item = None if name.startswith("_") else getattr(module, name)
            if callable(item) and not isinstance(item, type):
                yield prefix + name, item


def parameters(function):
    """Each is its name, or its name and its default."""

    def listed(item):
        if item.default is item.empty:
            return "*" * (item.kind is item.VAR_POSITIONAL) + item.name
        return [item.name, getattr(item.default, "name", getattr(item.default, "__name__", item.default))]

    return [listed(x) for x in inspect.signature(function).parameters.values() if x.kind is not x.VAR_KEYWORD]


def entries():
    import keras
    import tensorflow as tf
    from tensorflow.python.util.tf_export import get_canonical_name_for_symbol

    known = all_definitions()

    def kind_of(function):
        kind = f"tf.{get_canonical_name_for_symbol(function, add_prefix_to_v1_names=True)}"
        return kind if kind in known else None

    current = {name: kind_of(function) for name, function in functions(tf, TENSORFLOW_MODULES)}
    for name, function in functions(tf, TENSORFLOW_MODULES):
        yield f"tensorflow.{name}", current[name], function
    for name, function in functions(tf.compat.v1, TENSORFLOW_MODULES):
        namesake = None if name in CHANGED_IN_TENSORFLOW_2 else current.get(name)
        yield f"tensorflow.compat.v1.{name}", kind_of(function) or namesake, function
    classes = {kind.removeprefix("ops.").lower(): kind for kind in known if kind.startswith("ops.")}
    for name, function in functions(keras.ops, KERAS_MODULES):
        own = function.__name__
        yield f"keras.ops.{name}", classes.get(SHORTENED.get(own) or own.replace("_", "")), function


def constructors():
    """The public names of each layer, its own, and its parameters in Keras 2 and in Keras 3."""
    import keras
    import tf_keras

    found = {}
    for place, library in enumerate((tf_keras, keras)):
        for name, item in vars(library.layers).items():
            if isinstance(item, type) and item.__name__ in all_definitions() and item.__name__ != "Lambda":
                row = found.setdefault(item.__name__, [[], item.__name__, None, None])
                row[0], row[2 + place] = sorted({*row[0], name}), parameters(item.__init__)[1:]
    return [json.dumps(found[name]) for name in sorted(found)]


def write(path, lines):
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def main():
    names = {}
    for name, kind, function in entries():
        if kind:
            names.setdefault(json.dumps([kind, parameters(function)])[1:-1], []).append(name)
    write(TABLE, (f"[{signature}, {json.dumps(names[signature])}]" for signature in sorted(names)))
    write(built_in.TABLE, constructors())


if __name__ == "__main__":
    main()
