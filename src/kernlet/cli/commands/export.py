"""`kernlet export`."""

import json
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated, cast

import typer

from kernlet.cli import options
from kernlet.cli.io.terminal import say
from kernlet.exporters.exporting import check_target, export_native
from kernlet.exporters.web.folder import MANIFEST, write_bundle
from kernlet.exporters.web.tracing import trace_for_export
from kernlet.exporters.web.weights import WeightsDtype
from kernlet.model.probing import Probe
from kernlet.pictures.labels import find_labels
from kernlet.pictures.recipe import PictureOptions
from kernlet.runtime.native import WEIGHTS
from kernlet.support.text import printable


def export(
    source: options.ModelSource,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the export goes.")],
    target: Annotated[
        str,
        typer.Option(
            metavar="web|native", help="For a browser and Node, or for Python with NumPy alone and C."
        ),
    ] = "web",
    platform: Annotated[
        str | None,
        typer.Option(
            metavar="SYSTEM-PROCESSOR",
            help="For --target native: linux-aarch64, say.",
            show_default="this machine's",
        ),
    ] = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    shapes: options.Shapes = None,
    weights_dtype: Annotated[
        str, typer.Option(metavar="float32|float16|uint8", help="How weights are stored.")
    ] = "float32",
    scale: options.Scale = None,
    resize: options.Resizing = None,
    interpolation: options.Interpolating = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then open the demo page, on 127.0.0.1.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve.", show_default="a free one")] = 0,
) -> None:
    """Compile a model into a folder that runs without Kernlet: in a browser, or on a server."""
    from kernlet.exporters.web.bundle import bundle_files  # it loads LLVM, which not every command needs

    check_target(target, platform, weights_dtype, scale or resize or interpolation or serve)
    network = options.opened(source, weights, trained_with, signature, custom, starts, outputs).network
    asked = options.parse_shapes(shapes)
    if target == "native":
        files = export_native(network, folder, asked, platform, len(network.output_names) > 1)
        _say_written(folder, sum(map(len, files.values())) - len(files[WEIGHTS]), len(files[WEIGHTS]))
        return
    Probe(network).check()
    traced = trace_for_export(network, asked)
    picture_options = PictureOptions(scale, resize, interpolation)
    files = bundle_files(
        traced, cast(WeightsDtype, weights_dtype), find_labels(source, network), picture_options
    )
    write_bundle(folder, files)
    manifest = json.loads(files[MANIFEST])
    code = len(files["kernlet.mjs"]) + max(len(files[name]) for name in files if name.endswith(".wasm"))
    _say_written(folder, code, len(files[manifest["weights"]["file"]]))
    if picture := manifest["demo"]["picture"]:
        scaling = (
            "{scaling} ({reason})"
            if picture["scaling"]
            else "not known, so the page asks. Name it with --scale."
        )
        say(
            ("Pictures: {resize} to {width}x{height}, {interpolation}. Scaling: " + scaling).format_map(
                picture
            )
        )
    if serve:
        _serve(folder, port)


def _say_written(folder: Path, code: int, weights: int) -> None:
    say(
        f"Wrote {printable(str(folder))}: {code / 1000:,.0f} kB of code, {weights / 1000:,.0f} kB of weights."
    )


def _serve(folder: Path, port: int) -> None:
    from kernlet.exporters.web.serving import HOST, bundle_server

    with bundle_server(folder, port) as server, suppress(KeyboardInterrupt):
        address = f"http://{HOST}:{server.server_port}/"
        print(f"Serving on {address} (Ctrl+C stops it)", flush=True)
        # Opening may wait for the browser to end.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
