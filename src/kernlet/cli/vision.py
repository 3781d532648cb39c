"""`kernlet classify`, `faces`, `landmarks`, `hands`, `objects` and `segment`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import kernlet
from kernlet.cli import options
from kernlet.cli.albums import Album
from kernlet.cli.terminal import warn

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
Detector = Annotated[str, typer.Option(metavar="MODEL", help="The model that finds them.")]
Most = Annotated[int | None, typer.Option("--max", min=1, help="The most to find in a picture.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="The lowest score that counts.")]
Track = Annotated[bool, typer.Option("--track", help="The pictures are a video's frames, in order.")]


def _arguments(
    source: str, weights: str | None, trained_with: str | None, custom: Path | None, **others: Any
) -> dict[str, Any]:
    """What was left out keeps the task's own default."""
    given = {"source": source, "weights": weights, "trained_with": trained_with, **others}
    given["custom"] = None if custom is None else options.run_custom(custom)
    return {name: None if value == PUBLISHED else value for name, value in given.items() if value is not None}


def classify(
    source: options.ModelSource,
    pictures: Pictures,
    top: Annotated[int, typer.Option(min=1, help="How many classes to print.")] = 5,
    scale: options.Scale = None,
    resize: options.Resizing = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="The side of pictures, for a model that takes any.")
    ] = None,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Name the likeliest classes of pictures. --draw also shows where the first is seen."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        top=top,
        scale=scale,
        resize=resize,
        size=size,
    )
    classifier = kernlet.tasks.ImageClassifier(**arguments)
    if scale is None:
        warn(f"Scaling: {classifier.scale} ({classifier.scale_reason})")
    underlay = classifier.activation_map if classifier.has_activation_map else None
    album.go_through(classifier, underlay, channels=4)  # the model may take alpha


def faces(
    source: TaskModel,
    pictures: Pictures,
    most: Most = None,
    min_score: MinScore = None,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Find faces, with BlazeFace."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        max_faces=most,
        min_score=min_score,
    )
    album.go_through(kernlet.tasks.FaceDetector(**arguments))


def landmarks(
    source: TaskModel,
    pictures: Pictures,
    detector: Detector = PUBLISHED,
    most: Most = None,
    min_score: MinScore = None,
    track: Track = False,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Find 468 points on each face, with FaceMesh and BlazeFace."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        detector=detector,
        max_faces=most,
        min_score=min_score,
        track=track,
    )
    album.go_through(kernlet.tasks.FaceLandmarker(**arguments))


def hands(
    source: TaskModel,
    pictures: Pictures,
    detector: Detector = PUBLISHED,
    most: Most = None,
    min_score: MinScore = None,
    track: Track = False,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Find 21 points on each hand, with HandPose's two models."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        detector=detector,
        max_hands=most,
        min_score=min_score,
        track=track,
    )
    album.go_through(kernlet.tasks.HandLandmarker(**arguments))


def objects(
    source: TaskModel,
    pictures: Pictures,
    most: Most = None,
    min_score: MinScore = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="Stretch all pictures to this square, to compile once.")
    ] = None,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Find objects, with CocoSSD or a model from the Object Detection API."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        max_objects=most,
        min_score=min_score,
        size=size,
    )
    album.go_through(kernlet.tasks.ObjectDetector(**arguments))


def segment(
    source: TaskModel,
    pictures: Pictures,
    most: Most = None,
    min_score: MinScore = None,
    resolution: Annotated[float, typer.Option(help="The size at which the model sees a picture.")] = 0.5,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="Above this, a pixel is of a person.")] = 0.7,
    draw: Draw = None,
    as_json: options.AsJson = False,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    custom: options.CustomFile = None,
) -> None:
    """Find people, their body parts and their poses, with BodyPix."""
    album = Album(pictures, draw, as_json)
    arguments = _arguments(
        source,
        weights,
        trained_with,
        custom,
        backend=backend,
        threads=threads,
        max_people=most,
        min_score=min_score,
        resolution=resolution,
        threshold=threshold,
    )
    album.go_through(kernlet.tasks.BodySegmenter(**arguments))
