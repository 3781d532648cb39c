"""What every backend's compiled code is to its caller."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernlet.runtime.artifact import Array, Artifact
from kernlet.runtime.formulas import Values


class Step(NamedTuple):
    """One line of a profile: a kernel, or an op that NumPy ran on the host."""

    name: str
    layers: tuple[str, ...]
    seconds: float
    on_host: bool
    calls: int = 1  # a kernel in a scan runs once for each step; `seconds` is their total
    flops: int = 0  # of a kernel, over all its calls
    bytes: int = 0  # the least that those read and write


class Executable(ABC):
    """Any number of threads may run it. Inputs have the graph's shapes and dtypes."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs, in new arrays that belong to the caller."""

    @abstractmethod
    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Run once, timing each step."""

    def at(self, values: Values) -> "Executable":
        """What was compiled with free extents runs only through this, which shares all that it can."""
        return self

    def host_steps(self) -> list[str]:
        """The names of the steps that are not compiled."""
        return []

    def current(self) -> "Executable":
        """What does the work now, if that changes with the weights."""
        return self

    def direct_call(self) -> Callable[[Array], Array] | None:
        """`run` for one input and one output, where that can be done with much less Python."""
        return None


def timed_steps(
    artifact: Artifact, seconds: Callable[[int, int], float], jump: Array | None = None
) -> list[Step]:
    """`seconds(launch, step)` runs one launch, and leaves the jumping to this."""
    spans = artifact.spans()
    times: dict[int, list[float]] = defaultdict(list)
    section = 0
    while section < len(spans):
        first, last, _, count = spans[section]
        for step, launch in itertools.product(range(count), range(first, last)):
            if artifact.launches[launch].units:
                times[launch].append(seconds(launch, step))
        section += 1
        if jump is not None:
            section, jump[...] = section + int(jump), 0
    steps = []
    for launch, each in times.items():
        (name, layers, flops, size), calls = artifact.launches[launch].summary, len(each)
        steps.append(Step(name, layers, sum(each), False, calls, flops * calls, size * calls))
    return steps
