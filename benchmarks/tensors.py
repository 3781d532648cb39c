"""Race Kernlet's tensors against NumPy on sgemm and a fused chain, and PyTorch too on one small eager op."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import kernlet as kl
from benchmarks.__main__ import positive_integer
from benchmarks.cases import relative_error
from benchmarks.processes import wait_until_idle
from benchmarks.report import duel, machine, table

SGEMM_SHAPES = [  # M, N, K
    *((size, size, size) for size in (128, 256, 513, 1024, 2048)),
    *((64, 4096, 1024), (4096, 64, 1024), (2048, 2048, 64), (256, 256, 8192), (1000, 300, 700)),
]
TOLERANCE = 1e-5
TURN_SECONDS = 0.06


class Contest(NamedTuple):
    name: str
    own: Callable[[], Any]
    peer: Callable[[], Any]


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def chain(namespace: Any, x: Any, y: Any) -> Any:
    """Eight ops."""
    return namespace.sqrt(namespace.abs(namespace.maximum(x * y + 0.5, x) - y)) * 2 + x


def contests() -> Iterator[Contest]:
    for m, n, k in SGEMM_SHAPES:
        a, b = floats(m, k), floats(k, n)
        yield Contest(
            f"sgemm {m} x {n} x {k}",
            lambda m=m, n=n, k=k, a=a, b=b: kl.blas.sgemm(m, n, k, 1.0, a, b, 0.0, None),
            lambda a=a, b=b: a @ b,
        )
    x, y = floats(2, 10_000_000)
    fused = kl.jit(lambda x, y: chain(kl, x, y))
    yield Contest("jit, 8 ops on 10 million", lambda: fused(x, y), lambda: chain(np, x, y))
    left, right = floats(2, 50)
    first, second = kl.asarray(left), kl.asarray(right)
    yield Contest("eager add of 50", lambda: first + second, lambda: left + right)
    with suppress(ImportError):
        import torch

        a, b = torch.from_numpy(left), torch.from_numpy(right)
        yield Contest("eager add of 50, against PyTorch", lambda: first + second, lambda: a + b)


def turn(function: Callable[[], Any]) -> float:
    wait_until_idle()
    function()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        batch = 1 + calls // 8  # so that reading the clock costs next to nothing
        for _ in range(batch):
            function()
        calls += batch
    return elapsed / calls


def race(contest: Contest, threads: int, rounds: int) -> list[str]:
    error = relative_error(np.asarray(contest.own()).ravel(), np.asarray(contest.peer()).ravel())
    if not error <= TOLERANCE:
        raise SystemExit(f"{contest.name} differs from its peer by {error:.1e}")
    return [
        contest.name,
        str(threads),
        *duel(lambda side: turn((contest.own, contest.peer)[side]), rounds)[0],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tensors", description=__doc__)
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="only contests whose names hold one of these"
    )
    parser.add_argument("--threads", nargs="+", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive_integer, default=12, help="default: %(default)s")
    arguments = parser.parse_args()
    rows = []
    for contest in contests():
        for threads in arguments.threads * any(word in contest.name for word in arguments.words or [""]):
            print(f"Racing {contest.name}, threads={threads}", file=sys.stderr)
            kl.set_threads(threads)
            with threadpool_limits(threads):
                rows.append(race(contest, threads, arguments.rounds))
    libraries = ", ".join(f"{item['internal_api']} {item['version']}" for item in threadpool_info())
    print(table(["Work", "Threads", "Kernlet", "Peer", "Ratio"], rows), machine(), libraries, sep="\n\n")


if __name__ == "__main__":
    main()
