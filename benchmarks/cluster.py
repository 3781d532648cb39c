"""`predict` on a Dask array: two workers of one thread against one, and one against no Dask at all."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import kernlet
from benchmarks.__main__ import positive_integer
from benchmarks.cases import TOLERANCE, Array, Case, relative_error
from benchmarks.processes import prepare
from benchmarks.report import duel, machine, table

SAMPLES = {"mobilenet_v2": 1024, "resnet50": 192}  # about ten seconds' work
CHUNKS = 32


@contextmanager
def local_cluster(workers: int, threads: int = 1, **options: object) -> Iterator[LocalCluster]:
    """Processes that listen only on 127.0.0.1. The scheduler keeps a status port even without a dashboard."""
    status = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=status,
        **options,
    ) as cluster:
        yield cluster


@contextmanager
def job_on(workers: int, case: Case) -> Iterator[Callable[[], Array]]:
    """The input lies on the workers, as after reading it there. The result comes back."""
    with local_cluster(workers) as cluster, Client(cluster) as client:
        count, sample = SAMPLES[case.name], np.load(case.input_file)
        chunks = count // CHUNKS, *sample.shape[1:]
        x = client.persist(
            dask.array.zeros((count, *sample.shape[1:]), chunks=chunks, dtype=sample.dtype) + sample
        )
        y = kernlet.load(case.keras_file).predict(x)
        yield lambda: client.compute(y).result()


def seconds(case: Case, jobs: list[Callable[[], Array]], side: int) -> float:
    start = time.perf_counter()
    result = jobs[side]()
    taken = time.perf_counter() - start
    if not relative_error(result, np.load(case.expected_file).repeat(SAMPLES[case.name], 0)) <= TOLERANCE:
        raise SystemExit(f"a wrong answer for {case.name}")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rounds", type=positive_integer, default=3, help="default: %(default)s")
    rounds, rows = parser.parse_args().rounds, []
    for case in map(Case, SAMPLES):
        prepare(case, [])
        x = np.load(case.input_file).repeat(SAMPLES[case.name], 0)
        alone = partial(kernlet.load(case.keras_file, threads=1).predict, x)
        with job_on(1, case) as one, job_on(2, case) as two:
            for job in alone, one, two:
                job()  # it compiles
            scaling, overhead = (
                duel(partial(seconds, case, pair), rounds)[0] for pair in ([two, one], [one, alone])
            )
        rows.append([case.name, str(len(x)), *scaling, overhead[-1]])
    header = ["Model", "Samples", "2 workers", "1 worker", "Ratio", "1 worker's speed over no Dask"]
    print(table(header, rows), machine(), sep="\n\n")


if __name__ == "__main__":
    main()
