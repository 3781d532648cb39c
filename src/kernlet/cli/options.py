"""The arguments that several commands share, and the model that they name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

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


def _names(given: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for names in given for name in names.split(",")] if given else None
