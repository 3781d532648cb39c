"""`kernlet run`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from kernlet import KernletError, Model
from kernlet.cli import options
from kernlet.cli.io.inputs import InputFile, Preparation, group_into_runs
from kernlet.cli.io.model_files import model_files
from kernlet.cli.io.pictures import Pictures
from kernlet.cli.io.results import Result, Run
from kernlet.cli.io.saving import check_can_save, check_keeps_rows, save
from kernlet.cli.io.tables import options as table_options
from kernlet.cli.io.tables.reader import TableReader
from kernlet.cli.io.terminal import say, say_json, warn
from kernlet.cli.jobs.job import Chunk, Job, threads_for
from kernlet.cli.jobs.run_chunks import Origin, Runner
from kernlet.model.core import network_of
from kernlet.pictures.labels import Labels, find_labels
from kernlet.pictures.recipe import PictureOptions
from kernlet.support.observations import contents, observing


def run(
    source: options.ModelSource,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, .npy, .npz, .json or .csv: FILE, or NAME=FILE."),
    ],
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Samples to run at a time.")] = None,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    interpolation: options.Interpolating = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of pictures, for a model that takes any.")
    ] = None,
    columns: table_options.Columns = None,
    header: table_options.Header = None,
    decimal: table_options.Decimal = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to print.")] = 5,
    as_json: options.AsJson = False,
    out: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Also save to a .npy, .npz, .json or .csv file."),
    ] = None,
    resume: options.Resume = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Run a model on pictures, arrays or tables, and print its top classes or its numbers."""
    picture_options = PictureOptions(
        scale, resize, interpolation, None if size is None else _width_and_height(size)
    )
    with observing() as seen:
        opened = options.opened(source, weights, trained_with, signature, custom, starts, outputs)
    network = opened.network
    model = Model(opened, backend=backend, threads=threads_for(scheduler, threads), always_tuple=True)
    tables = TableReader(network, columns or (), header, decimal)
    groups, own_files = group_into_runs(inputs, network, tables), model_files(source, weights, custom)
    if out is not None:
        read = [*(file.path for files in groups for file in files), *own_files]
        check_can_save(out, len(network.output_names), read)
    labels = find_labels(source, network)
    pictures = Pictures.of(network, groups, labels, picture_options)
    if outputs and not pictures.are_known:  # a known classifier is known by its head
        with suppress(KernletError):
            whole = options.opened(source, weights, trained_with, signature, custom, starts, None).network
            if whole.inputs == network.inputs and whole.refusal is None:
                pictures = Pictures.of(whole, groups, labels, picture_options)
    runner = Runner(model, pictures, scale, batch_size)

    settings = [
        [own_files, contents(seen), trained_with, signature, starts, outputs, model.backend, batch_size],
        [repr(pictures.recipes), scale, columns, header, decimal],
    ]
    runs = []
    with Job(out, resume, scheduler, settings) as job:
        chunks = _chunks(runner, groups, tables, out)
        for number, finished in enumerate(_runs(job, runner, chunks, labels, top)):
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


def _chunks(
    runner: Runner, groups: Sequence[Sequence[InputFile]], tables: TableReader, out: Path | None
) -> Iterator[Chunk[Origin]]:
    for files in groups:
        for chunk in runner.chunks(files, tables):
            for file, excerpt in zip(files, chunk.label.excerpts, strict=True):
                if out and excerpt:
                    check_keeps_rows(out, file.path, excerpt)
            yield chunk


def _runs(
    job: Job, runner: Runner, chunks: Iterator[Chunk[Origin]], labels: Labels, top: int
) -> Iterator[Run]:
    names, stretches = network_of(runner.model).output_names, []
    for (excerpts, is_last), outcome in job.outcomes(runner, chunks):
        job.keep(outcome)
        stretches.append(outcome.arrays)
        if is_last:
            outputs = (
                outcome.arrays if len(stretches) == 1 else map(np.concatenate, zip(*stretches, strict=True))
            )
            results = [Result(name, x, labels, top) for name, x in zip(names, outputs, strict=True)]
            if sum(result.is_labelled for result in results) > 1:  # they may be those of either
                results = [replace(result, labels=Labels()) for result in results]
            sources = zip(outcome.facts, excerpts, strict=True)
            yield Run([Preparation(**facts | {"excerpt": excerpt}) for facts, excerpt in sources], results)
            stretches = []


def _warn_if_unused(labels: Labels, results: Sequence[Result]) -> None:
    if labels.names and not any(result.is_labelled for result in results):
        shapes = " and ".join(str(result.values.shape) for result in results)
        advice = " Choose the output that they name with --outputs." * (len(results) > 1)
        warn(f"Not using the labels beside the model: {len(labels.names)} names, for shape {shapes}.{advice}")
