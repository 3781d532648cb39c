"""Child processes: one that builds a model's files, and one for each engine in a race."""

import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import TOLERANCE, Array, Case, describe, relative_error
from benchmarks.engines import ENGINES, Predict, Route

# Never fork: the engines' thread pools do not survive it.
SPAWN = multiprocessing.get_context("spawn")
TURN_SECONDS = 0.06
CALLS_PER_TURN = 2  # At least, after one that refills the caches.
TRIAL_ROUNDS = 3
IDLE_POLL_SECONDS = 0.01
IDLE_POLLS = 100


class EngineError(Exception):
    """An engine cannot run a model, or runs it wrongly."""


def prepare(case: Case, forms: Iterable[str]) -> None:
    """Build whichever of a model's files are missing."""
    missing = [
        form
        for form in sorted(set(forms) - {"keras"})
        if not (case.converted_file(form).exists() or case.failure_file(form).exists())
    ]
    if case.expected_file.exists() and not missing:
        return
    print(f"Building {case.name}", file=sys.stderr)
    case.folder.mkdir(parents=True, exist_ok=True)
    builder = SPAWN.Process(target=_build, args=(case, missing), daemon=True)
    builder.start()
    builder.join()
    if builder.exitcode:
        last_line = case.log_file.read_text(errors="replace").strip().rpartition("\n")[2]
        raise SystemExit(f"Could not build {case.name}: {last_line}\nMore in {case.log_file}")


def _build(case: Case, forms: list[str]) -> None:
    log_to(case.log_file)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # A GPU would compute the expected output in TF32.
    from benchmarks import conversion, models

    if not case.expected_file.exists():
        models.build(case)
    for form in forms:
        conversion.convert(case, form)


def log_to(path: Path) -> None:
    """Redirect at the descriptors, since most of the chatter comes from native code."""
    with path.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())


@dataclass(frozen=True)
class Turn:
    seconds: float  # The median call.
    error: float


class Runner:
    """An engine in its own process, which sleeps except while it answers a request."""

    def __init__(self, engine: str, case: Case, threads: int) -> None:
        self._connection, child = SPAWN.Pipe()
        self._process = SPAWN.Process(target=_serve, args=(child, engine, case, threads), daemon=True)
        self._process.start()
        child.close()

    def wait_until_loaded(self) -> None:
        self._ask("load")

    def choose_route(self) -> str:
        return self._ask("choose")

    def take_turn(self) -> Turn:
        return self._ask("turn")

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _ask(self, request: str) -> Any:
        try:
            self._connection.send(request)
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise EngineError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        return answer


def _serve(connection: Connection, engine: str, case: Case, threads: int) -> None:
    log_to(case.log_file)
    confine_to_cores(threads)
    engine, _, source = engine.partition("@")  # "kernlet@FOLDER" is another commit's
    sys.path[:0] = [source] if source else []
    contender = Contender(case)
    contender.load(ENGINES[engine].routes_to(case), threads)
    handlers = {"load": lambda: None, "choose": contender.choose_route, "turn": contender.take_turn}
    while True:
        handler = handlers[connection.recv()]
        try:
            answer = handler()
        except Exception as error:
            answer = _as_engine_error(error)
        wait_until_idle()
        connection.send(answer)


class Contender:
    """One engine's working routes to one model."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.x: Array = np.load(case.input_file)
        self.expected: Array = np.load(case.expected_file)
        self.routes: dict[str, Predict] = {}
        self.failures: list[str] = []

    def load(self, routes: Iterable[Route], threads: int) -> None:
        for route in routes:
            try:
                if (failure := self.case.failure_file(route.form)).exists():
                    raise EngineError(f"does not convert: {failure.read_text(encoding='utf-8')}")
                predict = route.load(self.case.converted_file(route.form), self.x, threads)
                self._check(predict(self.x))
                self.routes[route.name] = predict
            except Exception as error:
                self.failures.append(f"{route.name}: {_as_engine_error(error)}")

    def choose_route(self) -> str:
        """Keep only the fastest route, and name it."""
        if not self.routes:
            raise EngineError("; ".join(self.failures))
        best = dict.fromkeys(self.routes, float("inf"))
        for _ in range(TRIAL_ROUNDS if len(best) > 1 else 0):
            for name, predict in self.routes.items():
                best[name] = min(best[name], self._time(predict).seconds)
                wait_until_idle()
        name = min(best, key=best.__getitem__)
        self.routes = {name: self.routes[name]}
        return name

    def take_turn(self) -> Turn:
        (predict,) = self.routes.values()
        return self._time(predict)

    def _time(self, predict: Predict) -> Turn:
        x, seconds = self.x, []
        output = predict(x)
        deadline = time.perf_counter() + TURN_SECONDS
        while (start := time.perf_counter()) < deadline or len(seconds) < CALLS_PER_TURN:
            output = predict(x)
            seconds.append(time.perf_counter() - start)
        # Checked on every turn, since a race between threads may spoil only some calls.
        return Turn(statistics.median(seconds), self._check(output))

    def _check(self, output: Array) -> float:
        error = relative_error(output, self.expected)
        if error > TOLERANCE:
            raise EngineError(f"wrong answer, off by {error:.1e} of the largest output")
        return error


def _as_engine_error(error: Exception) -> EngineError:
    traceback.print_exception(error)
    return error if isinstance(error, EngineError) else EngineError(describe(error))


def wait_until_idle() -> None:
    """Thread pools spin for a while after a call, which would take a core from the next engine."""
    for _ in range(IDLE_POLLS):
        before = time.process_time()
        time.sleep(IDLE_POLL_SECONDS)
        if time.process_time() - before < IDLE_POLL_SECONDS / 10:
            return


def confine_to_cores(count: int) -> None:
    """Give every engine the same cores, since a thread setting does not bind all of their pools."""
    if not hasattr(os, "sched_setaffinity"):
        return
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) >= count:
        os.sched_setaffinity(0, list(cores.values())[-count:])
