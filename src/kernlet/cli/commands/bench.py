"""`kernlet bench`."""

import time
from typing import Annotated

import numpy as np
import typer

from kernlet import Model
from kernlet.backends.registry import start_backend
from kernlet.cli import options
from kernlet.cli.io.inputs import made_up
from kernlet.cli.io.terminal import say, say_json
from kernlet.model.peaks import measure_peaks
from kernlet.model.reports import table


def bench(
    source: options.ModelSource,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    backend: options.BackendName = None,
    threads: options.Threads = None,
    batch: options.Batch = 1,
    size: options.FreeSize = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to keep calling the model.")] = 2,
    profile: Annotated[bool, typer.Option("--profile", help="Also time each step.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Time a model on made-up input."""
    start = time.perf_counter()
    opened = options.opened(source, weights, trained_with, signature, custom, starts, outputs)
    model = Model(opened, backend=backend, threads=threads)
    loading = time.perf_counter() - start

    inputs = {spec.name: made_up(spec, batch, size) for spec in model.inputs}
    x = inputs if len(inputs) > 1 else inputs[model.inputs[0].name]

    def timed_call() -> float:
        start = time.perf_counter()
        model.predict(x)
        return time.perf_counter() - start

    first, calls = timed_call(), [timed_call()]
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        calls.append(timed_call())

    times = {"load": loading, "first_call": first, "median": float(np.median(calls)), "fastest": min(calls)}
    shapes = [array.shape for array in inputs.values()]
    peaks = measure_peaks(start_backend(model.backend), threads) if profile else None
    if as_json:
        steps = (
            {"steps": [step._asdict() for step in model.profile(x).steps], "peaks": peaks._asdict()}
            if peaks
            else {}
        )
        setting = {"backend": model.backend, "threads": threads, "shapes": shapes, "calls": len(calls)}
        say_json({**setting, "seconds": times, **steps})
        return
    if peaks:
        say(f"{model.profile(x)}")
        say(f"Peaks here: {peaks.flops / 1e9:.1f} GFLOP/s, and {peaks.bytes / 1e9:.1f} GB/s from memory.\n")
    given = " and ".join(map(str, shapes))
    say(f"Backend: {model.backend}. Threads: {threads or 'default'}. Input: {given}. Calls: {len(calls):,}.")
    rows = [(name.replace("_", " ").capitalize(), f"{taken * 1e3:,.3f} ms") for name, taken in times.items()]
    say(table(rows, "<>"))
