"""A command's work, in chunks: done here or on a cluster, taken in order, and kept for `--resume`."""

import hashlib
import json
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import typer

from kernlet import __version__
from kernlet.cli.io.terminal import warn
from kernlet.cli.jobs.journal import Journal, Outcome
from kernlet.support.cluster import WORKER_THREADS, map_on_cluster

Label = TypeVar("Label")


class Chunk(NamedTuple, Generic[Label]):
    identity: Any  # all that its outcome depends on, beside the job's settings
    work: Any  # what the worker is called with
    label: Label  # what the command needs to know when the outcome is in
    still_holds: Callable[[Outcome], bool] = lambda _: True  # whether an earlier outcome will do


class Job:
    """Leaving it without an error says that OUT has been written."""

    def __init__(self, out: Path | None, resume: bool, scheduler: str | None, settings: Any) -> None:
        if resume and out is None:
            raise typer.BadParameter("it needs the -o of the job to go on with.", param_hint="--resume")
        self._scheduler, self._settings, self._closing = scheduler, _digest(settings), ExitStack()
        self._journal = None if out is None else Journal(out.with_name(f"{out.name}.partial"))
        self._resume, self._reused = resume, 0
        self._new_key: str | None = None
        if self._journal:
            self._closing.callback(self._journal.close)
        if self._journal and self._journal.earlier and not resume:
            warn(f"Starting again. With --resume, the results in {self._journal.path} would be used.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._closing.close()
        if self._journal is None:
            return
        if kind is None:
            self._journal.delete()
            if self._resume:
                chunks = "1 chunk was" if self._reused == 1 else f"{self._reused:,} chunks were"
                warn(f"Resumed: {chunks} done already, with these files and options.")
        elif self._journal.path.exists():
            warn(f"The results so far are in {self._journal.path}. To go on, add --resume.")

    def outcomes(
        self, worker: Callable[[Any], Outcome], chunks: Iterable[Chunk[Label]]
    ) -> Iterator[tuple[Label, Outcome]]:
        """For a cluster, `worker` and the chunks' work must pickle."""
        earlier = self._journal.earlier if self._journal and self._resume else {}
        met: deque[tuple[str, Label, Outcome | None]] = deque()  # a cluster takes chunks ahead of their turn

        def missing() -> Iterator[Any]:
            for identity, work, label, still_holds in chunks:
                key = _digest([self._settings, identity]) if self._journal else ""
                outcome = earlier[key] if key in earlier and still_holds(earlier[key]) else None
                met.append((key, label, outcome))
                if outcome is None:
                    yield work

        def reused() -> Iterator[tuple[Label, Outcome]]:
            while met and (outcome := met[0][2]) is not None:
                self._new_key, self._reused = None, self._reused + 1
                yield met.popleft()[1], outcome

        for outcome in self._map(worker, missing()):
            yield from reused()
            self._new_key, label, _ = met.popleft()
            yield label, outcome
        yield from reused()

    def keep(self, outcome: Outcome) -> None:
        """The chunk that `outcomes` gave last need not be done again."""
        if self._journal and self._new_key:
            self._journal.add(self._new_key, outcome)

    def _map(self, worker: Callable[[Any], Outcome], items: Iterable[Any]) -> Iterator[Outcome]:
        if self._scheduler is None:
            return map(worker, items)
        return self._closing.enter_context(closing(map_on_cluster(self._scheduler, worker, items)))


def threads_for(scheduler: str | None, asked: int | None) -> int | None:
    return asked if scheduler is None else asked or WORKER_THREADS


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps([__version__, value], default=stamp).encode()).hexdigest()[:32]


def stamp(path: Path) -> list[Any]:
    """It changes when the file does. Take it before reading, so that it is never newer than what was read."""
    with suppress(OSError):
        status = path.stat()
        change: int | str = status.st_ctime_ns  # as `cp -p` keeps mtime
        if sys.platform == "win32" and path.is_file():  # where ctime is the time of its creation
            with path.open("rb") as stream:
                change = hashlib.file_digest(stream, "sha256").hexdigest()
        return [str(path), status.st_size, status.st_mtime_ns, change]
    return [str(path)]
