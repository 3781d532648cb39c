"""`export`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kernlet.exporters.web.weights import WeightsDtype
from kernlet.model.core import Model, gives_tuple, network_of
from kernlet.support.errors import InputError

if TYPE_CHECKING:
    from kernlet.formats.network import Network


def export(
    model: Model | Callable[..., Any],
    folder: str | os.PathLike[str],
    shapes: Any = None,
    weights_dtype: WeightsDtype = "float32",
    *,
    target: Literal["web", "native"] = "web",
    platform: str | None = None,
    labels: Sequence[str] = (),
    scale: str | None = None,
    resize: str | None = None,
    interpolation: str | None = None,
) -> None:
    """Write a folder that runs a model, or a jitted function, without Kernlet.

    The `target` "web" is for a browser or Node. "native" is a Python package that needs only NumPy, with an
    object file for C, for this machine or for another `platform`, such as "linux-aarch64".

    `shapes` is a list, or a dict by input, of shapes or of arrays like those to come. A model needs it for
    the web if it has free extents other than the batch. The rest is for the demo page: `labels` names the
    classes, and `scale`, `resize` and `interpolation` are as for `kernlet run`.
    """
    from kernlet.exporters.networks import function_network

    if isinstance(labels, str) or not isinstance(folder, str | os.PathLike):
        raise InputError("export needs a path as its folder, and a list of names as its labels.")
    check_target(target, platform, weights_dtype, labels or scale or resize or interpolation)
    if as_model := getattr(type(model), "_as_model", None):  # one from `kernlet.keras`
        model = as_model(model)
    if isinstance(model, Model):
        network, is_tuple = network_of(model), gives_tuple(model)
    elif callable(model):
        network, shapes = function_network(model, shapes), None
        is_tuple = len(network.output_names) > 1
    else:
        raise InputError(f"export needs a loaded model or a function, got {type(model).__name__}.")
    if target == "native":
        export_native(network, Path(folder), shapes, platform, is_tuple)
        return

    # These bring in LLVM and Pillow, which most programs do without.
    from kernlet.exporters.web.bundle import bundle_files
    from kernlet.exporters.web.folder import write_bundle
    from kernlet.exporters.web.tracing import trace_for_export
    from kernlet.pictures.labels import Labels
    from kernlet.pictures.recipe import PictureOptions

    picture_options, traced = (
        PictureOptions.named(scale, resize, interpolation),
        trace_for_export(network, shapes),
    )
    write_bundle(
        Path(folder), bundle_files(traced, weights_dtype, Labels(tuple(map(str, labels))), picture_options)
    )


def check_target(target: str, platform: str | None, weights_dtype: str, for_page: object) -> None:
    if target not in ("web", "native"):
        raise InputError(f"the target must be 'web' or 'native', got {target!r}.")
    if target == "web" and platform is not None:
        raise InputError(
            "a platform is for the target 'native'. Name that target, or leave the platform out."
        )
    if target == "native" and (for_page or weights_dtype != "float32"):
        raise InputError(
            "a native export has no demo page, and keeps its weights in float32. Leave those options out."
        )


def export_native(
    network: "Network", folder: Path, shapes: Any, platform: str | None, is_tuple: bool
) -> dict[str, bytes]:
    """Gives the files that it wrote."""
    from kernlet.exporters.native.folder import package_name, write_package
    from kernlet.exporters.native.package import native_files
    from kernlet.exporters.native.platforms import platform_named
    from kernlet.exporters.networks import with_shapes

    files = native_files(
        with_shapes(network, shapes), package_name(folder), platform_named(platform), is_tuple
    )
    write_package(folder, files)
    return files
