"""The progress of `fit` and `evaluate`, on standard output."""

import sys
import time

from kernlet.support.text import printable
from kernlet.train.callbacks import Callback

WIDTH = 20
PAUSE = 0.1  # seconds between two drawings


def describe(logs: dict[str, float]) -> str:
    return printable(" - ".join(f"{name}: {value:.4g}" for name, value in logs.items()))


class ProgressBar(Callback):
    """One line for each epoch. On a terminal, a bar moves along it meanwhile."""

    _needs_only_logs = True

    def __init__(self, epochs: int, steps: int | None, moves: bool) -> None:
        self._epochs, self._steps, self._moves = epochs, steps, moves and sys.stdout.isatty()

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._title = f"Epoch {epoch + 1}/{self._epochs}"
        self._start = self._drawn = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        if self._moves and time.monotonic() - self._drawn > PAUSE:
            bar = (
                f"/{self._steps} [{'=' * (WIDTH * (batch + 1) // self._steps):{WIDTH}}]"
                if self._steps
                else ""
            )
            print(f"\r{self._title} {batch + 1}{bar} loss: {logs['loss']:.4g}\x1b[K", end="", flush=True)
            self._drawn = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        start = "\r\x1b[K" * self._moves
        print(f"{start}{self._title} - {time.monotonic() - self._start:.1f}s - {describe(logs)}", flush=True)
