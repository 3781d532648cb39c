"""`time` and `profile`: what the ops inside a function cost."""

import time as clock
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernlet.backends.contract import Backend
from kernlet.engine.context import CONTEXT, changed
from kernlet.engine.memory import held_bytes
from kernlet.engine.tensor import LIVE_TENSORS
from kernlet.engine.trees import arrays_in
from kernlet.graph.core import Shape
from kernlet.runtime.recent import Ready
from kernlet.support.errors import InputError
from kernlet.support.settings import SETTINGS
from kernlet.support.text import printable


@dataclass(frozen=True)
class OpRecord:
    """One call of an op, a jitted function or a model."""

    name: str
    device: str
    input_shapes: tuple[Shape, ...]
    output_shapes: tuple[Shape, ...]
    seconds: float  # by the backend's own clock, without compiling
    host_steps: tuple[str, ...]  # the parts that NumPy or a registered kernel ran
    total_bytes: int  # that all tensors held just after it


@dataclass(frozen=True)
class Timing:
    wall_seconds: float
    kernel_seconds: float
    result: Any = field(repr=False)


@dataclass(frozen=True)
class Profile:
    ops: tuple[OpRecord, ...]
    new_tensors: int
    new_bytes: int
    peak_bytes: int
    result: Any = field(repr=False)

    def __str__(self) -> str:
        lines = [
            f"{op.seconds * 1e3:9.3f} ms  {printable(op.name)} on {printable(op.device)}: "
            f"{', '.join(map(str, op.input_shapes))} -> {', '.join(map(str, op.output_shapes))}"
            + (f"  [host: {printable(', '.join(dict.fromkeys(op.host_steps)))}]" if op.host_steps else "")
            for op in self.ops
        ]
        totals = f"{self.new_tensors} new tensors of {self.new_bytes:,} bytes; peak {self.peak_bytes:,} bytes"
        return "\n".join([*lines, totals])


def recorded(
    name: str, backend: Backend, compiled: Ready | None, inputs: Sequence[Any], run: Callable[[], Any]
) -> Any:
    """What `run` gives, which is timed if anyone is watching. Without `compiled`, it calls a kernel."""
    recorders = CONTEXT.get().recorders
    if not recorders:
        return run()
    results = []
    with changed(recorders=()):
        seconds = backend.time(lambda: results.append(run()))
    input_shapes, output_shapes = (tuple(x.shape for x in arrays_in(tree)) for tree in (inputs, results))
    if compiled is None:
        host_steps = [f"kernel for {name}"]
    else:  # an op whose shapes follow its data took its inputs in as constants
        host_steps = compiled.executable.host_steps() if len(compiled.shapes) == len(inputs) else [name]
    record = OpRecord(
        name, backend.name, input_shapes, output_shapes, seconds, tuple(host_steps), held_bytes()
    )
    for records in recorders:
        records.append(record)
    return results[0]


def _watch(function: Callable[[], Any]) -> tuple[Any, list[OpRecord]]:
    if not callable(function):
        raise InputError(
            f"pass a function to call, such as `lambda: x + y`, not a {type(function).__name__}."
        )
    records: list[OpRecord] = []
    SETTINGS.watchers.append(None)
    try:
        with changed(recorders=(*CONTEXT.get().recorders, records)):
            return function(), records
    finally:
        SETTINGS.watchers.pop()


def time(function: Callable[[], Any]) -> Timing:
    """Call it once. `wall_seconds` includes any compiling; `kernel_seconds` is the ops' own time."""
    start = clock.perf_counter()
    result, records = _watch(function)
    return Timing(clock.perf_counter() - start, sum(record.seconds for record in records), result)


def profile(function: Callable[[], Any]) -> Profile:
    """Call it once, and list its ops. Print the result to see a table."""
    tensors, size = LIVE_TENSORS.count(), held_bytes()
    result, records = _watch(function)
    peak = max(size, held_bytes(), *(record.total_bytes for record in records))
    return Profile(tuple(records), LIVE_TENSORS.count() - tensors, held_bytes() - size, peak, result)
