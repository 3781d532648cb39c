"""`kernlet classify`, `faces`, `landmarks`, `hands`, `objects` and `segment`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from kernlet import InputError, tasks
from kernlet.cli import options
from kernlet.cli.io.model_files import model_files
from kernlet.cli.io.picture_files import PictureFiles
from kernlet.cli.io.saving import check_can_write, save_json
from kernlet.cli.io.terminal import say_json, warn
from kernlet.cli.jobs.job import Job, threads_for
from kernlet.cli.jobs.picture_chunks import Task, TaskRunner, run_task
from kernlet.support.observations import contents, observing
from kernlet.tasks.activations import Activation
from kernlet.tasks.classification import scaling_refusal

PUBLISHED = "published"

TaskModel = Annotated[
    str, typer.Argument(metavar="MODEL", help=f"A model's file, folder or URL, or the word {PUBLISHED}.")
]
Pictures = Annotated[
    list[Path], typer.Argument(metavar="PICTURE...", help="Pictures, or folders of them.", readable=False)
]
Draw = Annotated[
    Path | None,
    typer.Option(
        metavar="OUT", help="Draw the results: to this file for one picture, or else in this folder."
    ),
]
Out = Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT", help="Also save to a .json file.")]
Detector = Annotated[str, typer.Option(metavar="MODEL", help="The model that finds them.")]
Most = Annotated[int | None, typer.Option("--max", min=1, help="The most to find in a picture.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="The lowest score that counts.")]
Track = Annotated[bool, typer.Option("--track", help="The pictures are a video's frames, in order.")]


def _do_task(
    make: Callable[..., Task],
    pictures: Pictures,
    *,
    draw: Draw = None,
    as_json: options.AsJson = False,
    out: Out = None,
    resume: options.Resume = False,
    scheduler: options.Scheduler = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    **own: Any,
) -> None:
    """`make` takes the command's own arguments, and those of `load`."""
    if own.get("track") and (resume or scheduler is not None):
        message = "each frame needs the one before it. Leave out --resume and --scheduler."
        raise typer.BadParameter(message, param_hint="--track")
    files = PictureFiles(pictures, draw)
    sources = [own[name] for name in ("source", "detector") if name in own]
    own_files = [path for source in sources for path in model_files(source, weights, custom)]
    if out is not None:
        if out.suffix.lower() != ".json":
            raise InputError(f"a task's -o writes a .json file, got {out}.")
        check_can_write(out, [*files.paths, *own_files])

    with observing() as seen:
        task = make(
            **own,
            backend=backend,
            threads=threads_for(scheduler, threads),
            weights=weights,
            trained_with=trained_with,
            signature=signature,
            custom=custom,
        )
    if isinstance(task, tasks.ImageClassifier) and task.scale is None:
        raise scaling_refusal(task, *files.first_picture())
    settings = [make.__name__, sorted(own.items()), trained_with, signature, own_files, contents(seen)]
    with Job(out, resume, scheduler, settings) as job:
        records = run_task(job, files, TaskRunner(task, as_json or out is not None), prints_text=not as_json)
        if out is not None:
            save_json(out, records)
        if as_json:
            say_json(records)
    if any("error" in record for record in records):
        raise typer.Exit(1)


def _task_command(make: Callable[..., Task]) -> Callable[..., None]:
    """A command with the parameters of `make`, and then those that all tasks share."""

    def command(**arguments: Any) -> None:
        _do_task(make, **arguments)

    source, *own, _ = inspect.signature(make).parameters.values()
    _, pictures, *shared, _ = inspect.signature(_do_task).parameters.values()
    parameters = [source, pictures, *own, *shared]
    command.__name__, command.__doc__ = make.__name__, make.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


def _given(**arguments: Any) -> dict[str, Any]:
    """What was left out keeps the task's own default."""
    return {name: value for name, value in arguments.items() if value not in (None, PUBLISHED)}


@_task_command
def classify(
    source: options.ModelSource,
    top: Annotated[int, typer.Option(min=1, help="How many classes to print.")] = 5,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    interpolation: options.Interpolating = None,
    size: options.Side = None,
    activation: Annotated[
        Activation | None, typer.Option(help="For logits: sigmoid if a picture may be of several classes.")
    ] = None,
    **loading: Any,
) -> Task:
    """Name the likeliest classes of pictures. --draw also shows where the first is seen."""
    model: Any = None if source == PUBLISHED else source  # which the classifier refuses, and says why
    classifier = tasks.ImageClassifier(
        model,
        top=top,
        scale=scale,
        resize=resize,
        interpolation=interpolation,
        size=size,
        activation=activation,
        **loading,
    )
    if scale is None and classifier.scale:
        warn(f"Scaling: {classifier.scale} ({classifier.scale_reason})")
    return classifier


@_task_command
def faces(source: TaskModel, most: Most = None, min_score: MinScore = None, **loading: Any) -> Task:
    """Find faces, with BlazeFace."""
    return tasks.FaceDetector(**_given(source=source, max_faces=most, min_score=min_score), **loading)


@_task_command
def landmarks(
    source: TaskModel,
    detector: Detector = PUBLISHED,
    most: Most = None,
    min_score: MinScore = None,
    track: Track = False,
    **loading: Any,
) -> Task:
    """Find 468 points on each face, with FaceMesh and BlazeFace."""
    given = _given(source=source, detector=detector, max_faces=most, min_score=min_score)
    return tasks.FaceLandmarker(**given, track=track, **loading)


@_task_command
def hands(
    source: TaskModel,
    detector: Detector = PUBLISHED,
    most: Most = None,
    min_score: MinScore = None,
    track: Track = False,
    **loading: Any,
) -> Task:
    """Find 21 points on each hand, with HandPose's two models."""
    given = _given(source=source, detector=detector, max_hands=most, min_score=min_score)
    return tasks.HandLandmarker(**given, track=track, **loading)


@_task_command
def objects(
    source: TaskModel,
    most: Most = None,
    min_score: MinScore = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="Stretch all pictures to this square, to compile once.")
    ] = None,
    **loading: Any,
) -> Task:
    """Find objects, with CocoSSD or a model from the Object Detection API."""
    given = _given(source=source, max_objects=most, min_score=min_score)
    return tasks.ObjectDetector(**given, size=size, **loading)


@_task_command
def segment(
    source: TaskModel,
    most: Most = None,
    min_score: MinScore = None,
    resolution: Annotated[float, typer.Option(help="The size at which the model sees a picture.")] = 0.5,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="Above this, a pixel is of a person.")] = 0.7,
    **loading: Any,
) -> Task:
    """Find people, their body parts and their poses, with BodyPix."""
    given = _given(source=source, max_people=most, min_score=min_score)
    return tasks.BodySegmenter(**given, resolution=resolution, threshold=threshold, **loading)
