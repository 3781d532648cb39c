"""The docs' tables of layers and ops, from the registries. `python -m tests.tables` writes them."""

import inspect
from collections import defaultdict
from pathlib import Path

from kernlet.formats.keras.activations import ACTIVATIONS
from kernlet.formats.keras.registry import REFUSED, all_definitions, is_operation
from kernlet.formats.tensorflow.inlining import CALLS
from kernlet.formats.tensorflow.interpreter import BUILT_IN
from kernlet.formats.tensorflow.ops.picture_files import DECODE_AND_RESIZE
from kernlet.formats.tensorflow.ops.resources import HIDDEN_WRITE
from kernlet.formats.tfjs.dialect import TFJS

LAYERS = all_definitions()
DOCS = Path(__file__).parents[1] / "docs"
TITLES = {  # for the modules whose own names will not do
    "activations": "Neural",
    "multi_head_attention": "Attention",
    "dialect": "Arithmetic",
    "ctc": "CTC",
    "picture_files": "Picture files",
    "fft": "Spectral",
    "keras1": "Keras 1's own",
    "layer": "Core",
    "locally_connected": "Convolution",
    "math": "Arithmetic",
    "nn": "Activation",
    "nodes": "Core",
    "windows": "Convolution",
}
GENERATED = "`python -m tests.tables` writes this page."


def table(heading, rows):
    lines = [f"| {title} | {', '.join(f'`{name}`' for name in sorted(names))} |" for title, names in rows]
    return "\n".join([f"| {heading} | Names |", "| --- | --- |", *lines])


def by_module(definitions, keep=lambda name: True):
    families = defaultdict(list)
    for name in filter(keep, definitions):
        function = definitions[name].function
        module = inspect.getmodule(getattr(function, "func", function)).__name__.rpartition(".")[2]
        families[TITLES.get(module, module.capitalize())].append(name)
    return sorted(families.items())


def layers_page():
    activations = [
        ("Any" if since == (0, 0) else "{}.{}".format(*since), names) for since, names in ACTIVATIONS.items()
    ]
    reasons = [
        (reason, [kind for kind in REFUSED if REFUSED[kind] == reason])
        for reason in dict.fromkeys(REFUSED.values())
    ]
    return f"""# Keras layers

{GENERATED} [Formats](formats.md) says what is refused, and how to supply what is missing.

## Layers

Keras 1's names, such as `Convolution2D`, are translated to these, as are aliases such as `MaxPool2D`.
`Sequential`, `Pipeline` and `InputLayer` are read as parts of the model.

{table("Family", by_module(LAYERS, lambda name: not is_operation(name)))}

## Activations

In a file from an earlier Keras, a name is taken for the user's own function. `hard_sigmoid` has slope
0.2 before Keras 3, and 1/6 in it. An activation may also be a layer, as in `Dense(8, LeakyReLU(0.1))`.

{table("From Keras", activations)}

## Operations saved as layers

Keras 3 saves calls of `keras.ops`:

{table("Family", by_module(LAYERS, lambda name: name.startswith("ops.")))}

Keras 2 saves TensorFlow's functions as `TFOpLambda` and `SlicingOpLambda`. A `TensorFlowOpLayer` may hold a
[graph op](ops.md).

{table("Family", by_module(LAYERS, lambda name: name.startswith("tf.")))}

## Built-in layers that are refused

{table("Because it", reasons)}
"""


def ops_page():
    families = by_module(TFJS.ops, lambda name: name not in (HIDDEN_WRITE, DECODE_AND_RESIZE))
    return f"""# TensorFlow's graph ops

{GENERATED} [Formats](formats.md#graph-models) says how graphs run. The decision-forest ops are not among
them.

{table("Family", [("The graph itself", (*BUILT_IN, *CALLS, "RestoreV2")), *families])}
"""


PAGES = {DOCS / "layers.md": layers_page, DOCS / "ops.md": ops_page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
