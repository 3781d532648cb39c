"""The options of the commands that read tables."""

from typing import Annotated

import typer

from kernlet.cli.io.tables.numbers import DecimalMark

Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="[INPUT=]A,B,...", help="A table's columns for the model, in order: names, or 2-5."),
]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether a table's first row names its columns.")
]
Decimal = Annotated[
    DecimalMark | None, typer.Option(metavar="point|comma", help="The decimal mark of a table's numbers.")
]
