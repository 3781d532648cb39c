"""Race the working tree against an earlier commit. The exit status is 1 if a model has become slower."""

import argparse
import sys

from benchmarks.__main__ import positive_integer
from benchmarks.cases import MODELS, Case
from benchmarks.commits import source_of
from benchmarks.processes import prepare
from benchmarks.race import run_race
from benchmarks.report import machine, milliseconds, table

ALLOWANCE = 1.03


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--threads", nargs="+", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive_integer, default=24, help="default: %(default)s")
    arguments = parser.parse_args()

    earlier, rows, is_slower = f"kernlet@{source_of(arguments.commit)}", [], False
    for case in map(Case, arguments.models):
        prepare(case, [])
        for threads in arguments.threads:
            race = run_race(case, threads, ["kernlet", earlier], arguments.rounds)
            if (ratio := race.ratio()) is None:
                sys.exit(f"{case.name}: {[entry.failure for entry in race.entries.values()]}")
            is_slower |= ratio.median < 1 / ALLOWANCE
            shown = f"{ratio.median:.3f}x ({ratio.low:.3f} to {ratio.high:.3f})"
            rows.append([case.name, str(threads), *map(milliseconds, race.entries.values()), shown])
    print(table(["Model", "Threads", "Now", arguments.commit, "Ratio"], rows), machine(), sep="\n\n")
    return int(is_slower)


if __name__ == "__main__":
    sys.exit(main())
