"""`kernlet run`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kernlet import InputError, Model
from kernlet.cli import options
from kernlet.cli.beside import model_files
from kernlet.cli.inputs import InputFile, Reader, group_into_runs
from kernlet.cli.results import Result, Run
from kernlet.cli.saving import check_can_save, save
from kernlet.cli.terminal import say, say_json, warn
from kernlet.pictures.labels import Labels, labels_beside
from kernlet.pictures.recipe import choose_recipe


def run(
    source: options.ModelSource,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, .npy, .npz, .json or .csv: FILE, or NAME=FILE."),
    ],
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
    outputs: options.OutputNames = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Samples to run at a time.")] = None,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of pictures, for a model that takes any.")
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether a CSV's first row of numbers names its columns."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to print.")] = 5,
    as_json: options.AsJson = False,
    out: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Also save to a .npy, .npz, .json or .csv file."),
    ] = None,
) -> None:
    """Run a model on pictures, arrays or tables, and print its top classes or its numbers."""
    picture_size = None if size is None else _width_and_height(size)
    network = options.open_network(source, weights, trained_with, custom, outputs)
    model = Model(network, backend=backend, threads=threads, always_tuple=True)
    groups = group_into_runs(inputs, network)
    if out is not None:
        read = [*(file.path for files in groups for file in files), *model_files(source, weights, custom)]
        check_can_save(out, len(network.output_names), read)
    labels = labels_beside(source)
    recipe = choose_recipe(network, labels, scale, resize, picture_size)
    reader = Reader(network, recipe, scale_arrays=scale is not None, header=header)

    runs = []
    for number, files in enumerate(groups):
        finished = _run_once(model, reader, files, batch_size, labels, top)
        if number == 0 and not outputs:
            _warn_if_unused(labels, finished.results)
        if not as_json:
            say(f"\n{finished.as_text()}" if number else finished.as_text())
        if as_json or out is not None:
            runs.append(finished)
    if out is not None:
        save(out, runs)
    if as_json:
        say_json([finished.as_json() for finished in runs])


def _width_and_height(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,3})(?:x([1-9][0-9]{0,3}))?", text)):
        raise typer.BadParameter("give pixels below 10,000, such as 320x240 or 224.", param_hint="--size")
    return int(match[1]), int(match[2] or match[1])


def _run_once(
    model: Model, reader: Reader, files: Sequence[InputFile], batch_size: int | None, labels: Labels, top: int
) -> Run:
    read = [reader.read(file, spec) for file, spec in zip(files, model.inputs, strict=True)]
    model.reset_state()  # a file's result does not depend on the files before it
    try:
        outputs = model.predict({preparation.input: array for array, preparation in read}, batch_size)
    except InputError as problem:
        raise InputError(
            f"{', '.join(dict.fromkeys(str(file.path) for file in files))}: {problem}"
        ) from problem
    results = [Result(name, outputs[name], labels.names, top) for name in outputs.names]
    return Run([preparation for _, preparation in read], results)


def _warn_if_unused(labels: Labels, results: Sequence[Result]) -> None:
    if labels.names and not any(result.is_labelled for result in results):
        shapes = " and ".join(str(result.values.shape) for result in results)
        warn(f"Not using the labels beside the model: {len(labels.names)} names, for shape {shapes}.")
