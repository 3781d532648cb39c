"""Race the vision tasks against their npm packages on tfjs-backend-wasm, on one thread."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.__main__ import positive_integer
from benchmarks.report import duel, machine, table
from kernlet import tasks
from kernlet.pictures.reading import pixels_of
from tests.tasks.packages import model_files, packages

CALLS = 7  # in a turn
WARM_UP_CALLS = 20


class Contest(NamedTuple):
    name: str  # of the package's task
    picture: str
    own: Callable[[np.ndarray], Any]
    options: dict[str, Any]


def contests(models: dict[str, Path]) -> Iterator[Contest]:
    yield Contest(
        "faces", "astronaut", tasks.FaceDetector(models["blazeface"], max_faces=1, threads=1), {"most": 1}
    )
    meshes = tasks.FaceLandmarker(models["facemesh"], models["blazeface"], max_faces=1, threads=1)
    yield Contest("landmarks", "astronaut", meshes, {"most": 1})
    hands = tasks.HandLandmarker(models["handskeleton"], models["handdetector"], max_hands=1, threads=1)
    yield Contest("hands", "hands", hands, {})
    bodies, options = (
        tasks.BodySegmenter(models["bodypix16"], threads=1),
        {"model": "bodypix16", "stride": 16},
    )
    yield Contest("mask", "astronaut", lambda pixels: bodies(pixels).poses, options)


def seconds(function: Callable[[np.ndarray], Any], pixels: np.ndarray) -> float:
    start = time.perf_counter()
    function(pixels)
    return time.perf_counter() - start


def race(contest: Contest, ask: Callable[..., Any], pixels: np.ndarray, rounds: int) -> list[str]:
    if not len(contest.own(pixels)) or not ask(contest.name, pixels, **contest.options):
        raise SystemExit(f"{contest.name}: one side found nothing")
    turns = (
        lambda calls: [seconds(contest.own, pixels) for _ in range(calls)],
        lambda calls: ask(contest.name, pixels, calls, **contest.options),
    )
    for turn in turns:
        turn(WARM_UP_CALLS)
    return [contest.name, *duel(lambda side: np.median(turns[side](CALLS)), rounds)[0]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("folder", type=Path, help="has models/ and pictures/")
    parser.add_argument("--rounds", type=positive_integer, default=12, help="default: %(default)s")
    arguments = parser.parse_args()
    models = model_files(arguments.folder)
    with packages("wasm", models) as ask:
        rows = [
            race(
                contest,
                ask,
                pixels_of(arguments.folder / f"pictures/{contest.picture}.jpg"),
                arguments.rounds,
            )
            for contest in contests(models)
        ]
    print(table(["Task", "Kernlet", "Package", "Ratio"], rows), machine(), sep="\n\n")


if __name__ == "__main__":
    main()
