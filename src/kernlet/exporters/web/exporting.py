"""`export`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kernlet.exporters.web.weights import WeightsDtype
from kernlet.model.core import Model, network_of
from kernlet.support.errors import InputError


def export(
    model: Model | Callable[..., Any],
    folder: str | os.PathLike[str],
    shapes: Any = None,
    weights_dtype: WeightsDtype = "float32",
    *,
    labels: Sequence[str] = (),
    scale: str | None = None,
    resize: str | None = None,
    interpolation: str | None = None,
) -> None:
    """Write a folder that runs a model, or a jitted function, in a browser or in Node.

    `shapes` is a list, or a dict by input, of shapes or of arrays like those to come. A model needs it only
    for free extents other than the batch. The rest is for the demo page: `labels` names the classes, and
    `scale`, `resize` and `interpolation` are as for `kernlet run`.
    """
    # These bring in LLVM and Pillow, which `import kernlet` does without.
    from kernlet.exporters.web.bundle import bundle_files
    from kernlet.exporters.web.folder import write_bundle
    from kernlet.exporters.web.tracing import function_network, trace_for_export
    from kernlet.pictures.labels import Labels
    from kernlet.pictures.recipe import PictureOptions

    if isinstance(labels, str) or not isinstance(folder, str | os.PathLike):
        raise InputError("export needs a path as its folder, and a list of names as its labels.")
    picture_options = PictureOptions.named(scale, resize, interpolation)
    if isinstance(model, Model):
        traced = trace_for_export(network_of(model), shapes)
    elif callable(model):
        traced = trace_for_export(function_network(model, shapes), None)
    else:
        raise InputError(f"export needs a loaded model or a function, got {type(model).__name__}.")
    write_bundle(
        Path(folder), bundle_files(traced, weights_dtype, Labels(tuple(map(str, labels))), picture_options)
    )
