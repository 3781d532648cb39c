"""The arguments that several commands share, and the model that they name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from kernlet.model.loading import open_model
from kernlet.model.opening import Opened
from kernlet.pictures.resizing import Interpolation, Resize
from kernlet.pictures.scaling import Scaling

ModelSource = Annotated[str, typer.Argument(metavar="MODEL", help="A model's file, folder or http(s) URL.")]
Weights = Annotated[
    str | None, typer.Option(metavar="FILE", help="The weights' file or URL, if MODEL has only the layers.")
]
TrainedWith = Annotated[
    str | None,
    typer.Option(
        metavar="BACKEND|VERSION",
        help="For a file that does not say: theano, tensorflow, 'keras 3.16', or 'keras 2.2.4 on theano'.",
    ),
]
SignatureName = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of a SavedModel's.", show_default="serving_default")
]
CustomFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE.py", help="Your Keras source, or code with a dict `custom`.", readable=False),
]
InputNames = Annotated[
    list[str] | None,
    typer.Option("--inputs", metavar="NAME,...", help="Layers or nodes at whose outputs to start."),
]
OutputNames = Annotated[
    list[str] | None,
    typer.Option("--outputs", metavar="NAME,...", help="Layers or nodes to give in place of the outputs."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="[NAME=]1,224,224,3", help="An input's shape. ? leaves an extent free."),
]
BackendName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="One that `kernlet backends` lists, or auto.", show_default="cpu"),
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="The most cores to use.", show_default="all allowed; 1 on a cluster")
]
Batch = Annotated[int, typer.Option(min=1, help="Samples of made-up input, if their number is free.")]
FreeSize = Annotated[int | None, typer.Option(min=1, help="The extent of its every other free axis.")]
_CHOSEN = "chosen from the model"
Scale = Annotated[
    Scaling | None,
    typer.Option(
        metavar="S", help=f"How pixels are scaled: {', '.join(Scaling)}.", show_default="what the file proves"
    ),
]
Resizing = Annotated[
    Resize | None,
    typer.Option(metavar="R", help=f"How pictures are resized: {', '.join(Resize)}.", show_default=_CHOSEN),
]
Interpolating = Annotated[
    Interpolation | None,
    typer.Option(
        metavar="FILTER",
        help=f"The resize's filter: {', '.join(Interpolation)}. Those of Pillow are load_img's.",
        show_default="the model's maker's, or else bilinear",
    ),
]
Side = Annotated[int | None, typer.Option(min=1, help="The side of pictures, for a model that takes any.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with an unfinished job that had this -o.")]


def opened(
    source: str,
    weights: str | None,
    trained_with: str | None,
    signature: str | None,
    custom: Path | None,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
) -> Opened:
    return open_model(
        source,
        weights=weights,
        trained_with=trained_with,
        signature=signature,
        custom=custom,
        inputs=_names(inputs),
        outputs=_names(outputs),
    )


def parse_shapes(texts: Sequence[str] | None) -> Any:
    """By name, or else in order."""
    if not texts:
        return None
    names, shapes = [], []
    for text in texts:
        name, _, extents = text.rpartition("=")
        parts = re.split(r"\s*[,x]\s*", extents.strip("()[], "))
        if not all(re.fullmatch(r"[0-9]{1,10}|\?|-1|None", part) for part in parts):
            raise typer.BadParameter(f"give extents such as 1,224,224,3, not {text!r}.", param_hint="--shape")
        names.append(name)
        shapes.append(tuple(int(part) if part.isdecimal() else None for part in parts))
    if any(names) and not all(names):
        raise typer.BadParameter("name the input in every shape, or in none.", param_hint="--shape")
    return dict(zip(names, shapes, strict=True)) if all(names) else shapes


def _names(given: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for names in given for name in names.split(",")] if given else None
