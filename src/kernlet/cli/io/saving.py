"""What `-o` writes."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from kernlet.cli.io.results import Result, Run
from kernlet.cli.io.tables.reader import Excerpt
from kernlet.graph.core import Array
from kernlet.support.errors import InputError
from kernlet.support.files import replacing
from kernlet.support.text import printable

_FORMULA_MARKS = ("=", "+", "-", "@")


def check_can_save(path: Path, output_count: int, sources: Iterable[Path]) -> None:
    """Before the model runs. `sources` are the files that the command reads."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"-o writes a {', '.join(_WRITERS)} file, got {path}.")
    if path.suffix.lower() == ".npy" and output_count > 1:
        raise InputError(
            f"a .npy file holds one output, and the model has {output_count}. "
            "Write .npz, .json or .csv, or choose one with --outputs."
        )
    check_can_write(path, sources)


def check_keeps_rows(path: Path, table: Path, excerpt: Excerpt) -> None:
    if path.suffix.lower() == ".npy" and excerpt.empty_lines and len(excerpt.lines) > 1:
        raise InputError(
            f"{table}, line {excerpt.empty_lines[0]} is empty, which would shift the later results in "
            f"{path}. Remove it, or write .csv, .json or .npz, in which each result names its line."
        )


def check_can_write(path: Path, sources: Iterable[Path]) -> None:
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}.")
    for source in sources:
        with suppress(OSError):  # one of the two does not exist
            if path.samefile(source):
                raise InputError(f"-o would overwrite {source}, which is an input. Choose another name.")


def is_saved_json(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(10).startswith((b'[{"inputs"', b'[{"file"'))
    return False


def save(path: Path, runs: Sequence[Run]) -> None:
    with replacing(path) as stream:
        _WRITERS[path.suffix.lower()](stream, runs)


def save_json(path: Path, document: object) -> None:
    with replacing(path) as stream:
        _dump(stream, document)


def _joined(results: Sequence[Result]) -> Array:
    """One output, with the samples of every run in order."""
    batches = [result.values for result in results]
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise _different_shapes(batches)
    return batches[0] if len(batches) == 1 else np.concatenate([np.atleast_1d(batch) for batch in batches])


def _different_shapes(arrays: Sequence[Array]) -> InputError:
    shapes = " and ".join(dict.fromkeys(str(array.shape) for array in arrays))
    return InputError(
        f"outputs of shapes {shapes} cannot be joined. Write .json, or run one input at a time."
    )


def _write_npy(stream: IO[bytes], runs: Sequence[Run]) -> None:
    np.save(stream, _joined([run.results[0] for run in runs]))


def _write_npz(stream: IO[bytes], runs: Sequence[Run]) -> None:
    """Not np.savez, which takes an output named `file` for its own argument."""
    arrays = {
        results[0].name: _joined(results) for results in zip(*(run.results for run in runs), strict=True)
    }
    if any(map(_sample_lines, runs)) and all(run.sample_count is not None for run in runs):
        key = "lines"
        while key in arrays:
            key += "_"
        by_run = [(_sample_lines(run) or [[0] * (run.sample_count or 0)])[0] for run in runs]
        arrays[key] = np.array([line for lines in by_run for line in lines])
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def _sample_lines(run: Run) -> list[Sequence[int]]:
    """Those of each table, if the outputs have a sample for each."""
    return [lines for lines in run.lines if len(lines) == run.sample_count]


def _write_json(stream: IO[bytes], runs: Sequence[Run]) -> None:
    _dump(stream, [run.as_json() for run in runs])


def _dump(stream: IO[bytes], document: object) -> None:
    stream.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def _write_csv(stream: IO[bytes], runs: Sequence[Run]) -> None:
    """A row for each sample, or for each run where the outputs do not share their first axis."""
    by_sample = all(run.sample_count is not None for run in runs)
    for results in zip(*(run.results for run in runs), strict=True):
        if len({result.values.shape[by_sample:] for result in results}) > 1:
            raise _different_shapes([result.values for result in results])
    names = [
        name for result in runs[0].results for name in _column_names(result, by_sample, len(runs[0].results))
    ]
    with io.TextIOWrapper(stream, encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        has_lines = by_sample and any(map(_sample_lines, runs))
        writer.writerow(["file", "sample", *["line"] * has_lines, *map(_as_text, names)])
        for run in runs:
            writer.writerows(_csv_rows(run, by_sample, has_lines))


def _column_names(result: Result, by_sample: bool, output_count: int) -> Iterable[str]:
    if by_sample and result.is_labelled:
        names = map(result.class_name, range(result.values.shape[1]))
        return names if output_count == 1 else [f"{result.name}: {name}" for name in names]
    positions = np.ndindex(result.values.shape[by_sample:])
    return [result.name + "".join(f"[{index}]" for index in position) for position in positions]


def _csv_rows(run: Run, by_sample: bool, has_lines: bool) -> Iterator[list[Any]]:
    files = _as_text(" ".join(dict.fromkeys(preparation.file for preparation in run.preparations)))
    batches = [result.values if by_sample else result.values[None] for result in run.results]
    tables = _sample_lines(run)
    for sample, arrays in enumerate(zip(*batches, strict=True)):
        line = " ".join(dict.fromkeys(str(lines[sample]) for lines in tables))
        yield [
            files,
            sample,
            *[line] * has_lines,
            *(
                _as_text(item) if isinstance(item, str) else str(item)
                for array in arrays
                for item in array.flat
            ),
        ]


def _as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(_FORMULA_MARKS) else name


_WRITERS: dict[str, Callable[[IO[bytes], Sequence[Run]], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".json": _write_json,
    ".csv": _write_csv,
}
