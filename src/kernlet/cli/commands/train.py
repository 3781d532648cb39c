"""`kernlet train`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernlet import InputError, OutOfMemoryError, UnsupportedError, load
from kernlet.cli import options
from kernlet.cli.io.model_files import model_files
from kernlet.cli.io.saving import check_can_write
from kernlet.cli.io.terminal import progress_bar, say, say_json, warn
from kernlet.model.core import network_of
from kernlet.pictures.labels import find_labels
from kernlet.pictures.recipe import PictureOptions
from kernlet.support.files import replacing
from kernlet.support.text import printable

if TYPE_CHECKING:
    from kernlet.tasks.teaching.lesson import Lesson
    from kernlet.tasks.teaching.results import Results

MOST_NAMED = 10  # of the files that were skipped, and of the mistakes


def train(
    source: options.ModelSource,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="It has a folder of pictures for each class.")
    ],
    out: Annotated[Path, typer.Option("--output", "-o", metavar="NEW.keras", help="The new model.")],
    layer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The last layer to keep.", show_default="before the classifier"),
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="The most for which the head is fitted.")] = 100,
    fine_tune: Annotated[
        int, typer.Option(min=0, metavar="EPOCHS", help="Then train the kept layers too.")
    ] = 0,
    learning_rate: Annotated[float, typer.Option(help="That of fine-tuning.")] = 1e-4,
    held_out: Annotated[float, typer.Option(help="The share of each class that only tests.")] = 0.2,
    seed: Annotated[int, typer.Option(min=0, help="Of the split, the shuffling and the dropout.")] = 0,
    batch_size: Annotated[int, typer.Option(min=1, help="Pictures in each step.")] = 32,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="The plot.", show_default="NEW.training.png")
    ] = None,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    interpolation: options.Interpolating = None,
    size: options.Side = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Put a new head on a picture model, and fit it to folders of pictures."""
    from kernlet.tasks.teaching.bases import base_of
    from kernlet.tasks.teaching.folders import find_examples
    from kernlet.tasks.teaching.lesson import Lesson
    from kernlet.tasks.teaching.plot import plot as plotted

    if not 0 < held_out < 1:
        raise typer.BadParameter("it must lie between 0 and 1.", param_hint="--held-out")
    if not 0 < learning_rate < math.inf:
        raise typer.BadParameter("it must be above 0.", param_hint="--learning-rate")
    _check_ending("-o", out, ".keras")
    _check_ending("--plot", plot := plot or out.with_suffix(".training.png"), ".png")
    folders = find_examples(folder)
    for path in out, plot:
        check_can_write(path, [*model_files(source, weights, custom), *(x.path for x in folders.examples)])

    opened = partial(load, source, weights=weights, trained_with=trained_with, custom=custom)
    model = opened()
    picture_options = PictureOptions(scale, resize, interpolation, (size, size) if size else None)
    labels = find_labels(source, network_of(model))
    base = base_of(model, lambda name: opened(outputs=name), labels, picture_options, layer)
    warn(f"Scaling: {base.recipe.scaling} ({base.recipe.reason})")
    warn(f"Features: those of the layer {base.last!r}")

    with progress_bar() as bar:

        def track(title: str, steps: int) -> Callable[[], None]:
            for earlier in bar.task_ids:
                bar.remove_task(earlier)
            return partial(bar.advance, bar.add_task(title, total=steps))

        lesson = Lesson(
            base, folders, track, batch_size=batch_size, seed=seed, backend=backend, threads=threads
        )
        _warn_of(skipped := lesson.read_pictures() | folders.skipped)
        lesson.hold_out(held_out)
        lesson.fit_head(epochs)
        lesson.save(out)
        failed = fine_tune > 0 and not _fine_tune(lesson, out, fine_tune, learning_rate)
        results = lesson.test()

    with replacing(plot) as stream:
        plotted(results).save(stream, "PNG")
    if as_json:
        say_json(_document(lesson, results, skipped) | {"layer": base.last})
    else:
        say("\n".join(map(printable, [*_summary(lesson, results), f"Wrote {out} and {plot}"])))
    if failed:
        raise typer.Exit(1)


def _fine_tune(lesson: "Lesson", out: Path, epochs: int, rate: float) -> bool:
    """Whether it could be done. The model with only its new head is still worth its report."""
    warn(f"Saved {out} with its new head. Fine-tuning replaces it if that does better.")
    try:
        is_better = lesson.fine_tune(epochs, rate)
    except (UnsupportedError, OutOfMemoryError) as problem:
        warn(f"{type(problem).__name__}: fine-tuning failed, so only the head is new: {problem}")
        return False
    if is_better:
        lesson.save(out)
    else:
        warn("Fine-tuning did not lower the validation loss, so only the head is new.")
    return True


def _check_ending(flag: str, path: Path, ending: str) -> None:
    if path.suffix != ending or path.is_dir():
        raise InputError(f"{flag} writes a {ending} file, got {path}.")


def _warn_of(skipped: Mapping[Path, str]) -> None:
    for path, why in list(skipped.items())[:MOST_NAMED]:
        warn(printable(f"Skipped: {why if str(path) in why else f'{path}: {why}'}"))
    if len(skipped) > MOST_NAMED:
        warn(f"Skipped: {len(skipped) - MOST_NAMED:,} more, which --json lists")


def _counts(lesson: "Lesson") -> dict[str, int]:
    """Copies are those beyond the first of each picture."""
    split = lesson.split
    parts = {name: len(getattr(split, name)) for name in ("training", "validation", "held_out")}
    return parts | {"copies": len(split.groups) - len(set(split.groups))}


def _summary(lesson: "Lesson", results: "Results") -> list[str]:
    counts, (low, high), confusion = _counts(lesson), results.interval, results.confusion
    lines = ["Pictures: {training:,} to train, {validation:,} to choose the epoch, {held_out:,} held out"]
    lines += ["Copies: {copies:,}, each in the same part as its original"] if counts["copies"] else []
    lines = [line.format(**counts) for line in lines]
    kind = "fine-tuning" if results.best >= results.head_epochs else "the head alone"
    lines.append(f"Kept epoch {results.best + 1} of {len(results.epochs)}, from {kind}")
    labels = list(map(printable, results.labels))
    width = max(map(len, ["Class", *labels]))
    lines.append(f"{'Class':<{width}}  Held out  Recall  Precision")
    for index, label in enumerate(labels):
        right, true, answered = confusion[index, index], confusion[index].sum(), confusion[:, index].sum()
        precision = f"{right / answered:.1%}" if answered else "-"
        lines.append(f"{label:<{width}}  {true:8,}  {right / true:6.1%}  {precision:>9}")
    lines += [f"Wrong: {x.path} was taken for {x.answer}" for x in results.mistakes[:MOST_NAMED]]
    if len(results.mistakes) > MOST_NAMED:
        lines.append(f"Wrong: {len(results.mistakes) - MOST_NAMED:,} more, which --json lists")
    lines.append(
        f"Held-out accuracy: {results.accuracy:.1%} (95% interval {low:.0%} to {high:.0%}). "
        f"The commonest class alone gets {results.baseline:.1%}"
    )
    return lines


def _document(lesson: "Lesson", results: "Results", skipped: Mapping[Path, str]) -> dict[str, Any]:
    return {
        "labels": results.labels,
        "pictures": _counts(lesson),
        "accuracy": results.accuracy,
        "interval": results.interval,
        "confusion": results.confusion.tolist(),
        "mistakes": [{"file": str(x.path), "label": x.label, "answer": x.answer} for x in results.mistakes],
        "skipped": [{"file": str(path), "reason": why} for path, why in skipped.items()],
        "epochs": [
            {name: x if math.isfinite(x) else None for name, x in epoch._asdict().items()}
            for epoch in results.epochs
        ],
        "head_epochs": results.head_epochs,
        "kept_epoch": results.best + 1,
    }
