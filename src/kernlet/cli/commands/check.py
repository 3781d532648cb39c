"""`kernlet check`."""

import itertools
import math
from typing import Annotated, Any

import typer

from kernlet import BackendUnavailableError, DeviceError, InputError, Model, UnsupportedError
from kernlet.backends.registry import list_backends, start_backend
from kernlet.cli import options
from kernlet.cli.io.inputs import Reader, group_into_runs, made_up
from kernlet.cli.io.pictures import Pictures
from kernlet.cli.io.tables import options as table_options
from kernlet.cli.io.tables.reader import TableReader
from kernlet.cli.io.terminal import say, say_json
from kernlet.formats.network import Network
from kernlet.graph.core import Array
from kernlet.model.comparing import TOLERANCE, Comparison
from kernlet.model.opening import Opened
from kernlet.model.reports import table
from kernlet.pictures.labels import find_labels
from kernlet.pictures.recipe import PictureOptions
from kernlet.pictures.scaling import Scaling
from kernlet.runtime.model.inputs import checked_arrays, held


def check(
    source: options.ModelSource,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="As for run. By default, made-up input.")
    ] = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    backends: Annotated[
        list[str] | None, typer.Option("--backend", metavar="NAME", help="Only this one. May be repeated.")
    ] = None,
    batch: options.Batch = 1,
    size: options.FreeSize = None,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    interpolation: options.Interpolating = None,
    columns: table_options.Columns = None,
    header: table_options.Header = None,
    decimal: table_options.Decimal = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="As a share of an output's largest value.")
    ] = TOLERANCE,
    as_json: options.AsJson = False,
) -> None:
    """Compare a model on each backend with `reference`, and name the first layer that differs."""
    network = options.opened(source, weights, trained_with, signature, custom, starts, outputs).network
    state = Model(Opened.of(network), backend="reference").state.values()
    for name in backends or ():
        start_backend(name)
    tables = TableReader(network, columns or (), header, decimal)
    given = (
        _read(network, source, inputs, tables, PictureOptions(scale, resize, interpolation))
        if inputs
        else [made_up(spec, batch, size) for spec in network.inputs]
    )
    named = {spec.name: array for spec, array in zip(network.inputs, given, strict=True)}
    arrays = list(map(held, checked_arrays(named, network.interface), network.inputs))
    comparison = Comparison(network, [*arrays, *state, *network.rulers(arrays)])

    names = backends or [name for name in list_backends() if name != "reference"]
    results = [{"backend": name, **_result(comparison, name, tolerance)} for name in names]
    end = comparison.end
    if as_json:
        say_json({"backends": results, "ends_before": end._asdict() if end else None})
    else:
        say(table([(result["backend"], result["status"], result["detail"]) for result in results], "<<<"))
        if end:
            say(f"Layer {end.layer!r} {end.reason}, so the check ends before it.")
    if any(result["status"] in ("differs", "failed") for result in results):
        raise typer.Exit(1)


def _read(
    network: Network, source: str, inputs: list[str], tables: TableReader, picture_options: PictureOptions
) -> list[Array]:
    files, *others = group_into_runs(inputs, network, tables)
    if others:
        raise InputError(f"check takes one file for each of the model's inputs, got {len(inputs)} files.")
    pictures = Pictures.of(network, [files], find_labels(source, network), picture_options)
    sample, *frames = itertools.islice(
        pictures.samples(Reader(network, picture_options.scaling).read_all(files, tables)), 2
    )
    if frames:
        raise InputError(
            f"{sample[0][1].file} has several frames or pages, and check takes one. Save one apart."
        )
    # Backends must agree on any values, so where no scaling is known, those of made-up input will do.
    return list(pictures.scaled(sample, Scaling.UNIT).values())


def _result(comparison: Comparison, name: str, tolerance: float) -> dict[str, Any]:
    try:
        error, layer = comparison.judge(start_backend(name), tolerance)
    except (BackendUnavailableError, DeviceError, UnsupportedError) as problem:
        status = "unavailable" if isinstance(problem, BackendUnavailableError) else "failed"
        return {"status": status, "detail": str(problem), "error": None, "layer": None}
    size = f"by {error:.1e}" if math.isfinite(error) else "in shape, integers, NaN or infinity"
    return {
        "status": "agrees" if layer is None else "differs",
        "detail": f"within {error:.1e}" if layer is None else f"{size}, first at layer {layer!r}",
        "error": error if math.isfinite(error) else None,
        "layer": layer,
    }
