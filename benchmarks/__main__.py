"""Race Kernlet against other CPU runtimes on Keras models, in float32.

The models are built once, in build/benchmarks; delete that folder to build them again.
The exit status is 1 if Kernlet cannot run a model, differs from Keras or needs a host step.
"""

import argparse
import os
import sys
from collections.abc import Callable, Collection

from benchmarks.cases import GROUPS, Case
from benchmarks.engines import ENGINES, refuse_openvino_telemetry
from benchmarks.processes import prepare
from benchmarks.race import run_race
from benchmarks.report import report


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a positive integer, got {text!r}")
    return int(text)


def model_among(names: Collection[str]) -> Callable[[str], Case]:
    """An argument's type. Before Python 3.12, `choices` would refuse an empty list of models."""

    def model(name: str) -> Case:
        if name not in names:
            raise argparse.ArgumentTypeError(f"no model is named {name!r}; choose from {', '.join(names)}")
        return Case(name)

    return model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        type=model_among([name for names in GROUPS.values() for name in names]),
        metavar="MODEL",
        help="; ".join(f"{group}: {', '.join(names)}" for group, names in GROUPS.items()),
    )
    parser.add_argument("--group", choices=GROUPS, default="main", help="if no model is named; default: main")
    parser.add_argument("--threads", nargs="+", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="default: all")
    parser.add_argument("--rounds", type=positive_integer, default=12, help="default: %(default)s")
    parser.add_argument(
        "--avx2", action="store_true", help="hold Kernlet and OpenVINO to AVX2, and race those"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.avx2:
        os.environ.update(KERNLET_CPU="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
        arguments.engines = ["kernlet", "openvino"]
    engines = [engine for engine in ENGINES if engine in arguments.engines]
    if "openvino" in engines:
        try:
            refuse_openvino_telemetry()
        except RuntimeError as error:
            raise SystemExit(str(error)) from None

    cases = arguments.models or [Case(name) for name in GROUPS[arguments.group]]
    for case in cases:
        prepare(case, (route.form for engine in engines for route in ENGINES[engine].routes_to(case)))
    races = []
    for case in cases:
        for threads in arguments.threads:
            print(f"Racing {case.name}, threads={threads}", file=sys.stderr)
            races.append(run_race(case, threads, engines, arguments.rounds))
    print(report(races, arguments.rounds))
    return int("kernlet" in engines and any(race.entries["kernlet"].failure is not None for race in races))


if __name__ == "__main__":
    sys.exit(main())
