"""What `fit` calls between its steps and epochs."""

import math
from dataclasses import dataclass
from typing import Any

from kernlet.support.errors import InputError

__all__ = ["Callback", "EarlyStopping", "History"]


class Callback:
    """At the end of an epoch, `model` has that epoch's weights. Setting `model.stop_training` ends `fit`."""

    model: Any

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None: ...

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None: ...

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None: ...

    def on_train_end(self, logs: dict[str, float] | None = None) -> None: ...


class History(Callback):
    """`history` has each epoch's loss and metrics, by name."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


@dataclass
class EarlyStopping(Callback):
    """Stops once `monitor` has not improved by more than `min_delta` for `patience` epochs."""

    monitor: str = "val_loss"
    min_delta: float = 0
    patience: int = 0
    verbose: int = 0
    mode: str = "auto"
    baseline: float | None = None
    restore_best_weights: bool = False
    start_from_epoch: int = 0

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        mode = self.mode
        if mode == "auto" and self.monitor.endswith(("acc", "accuracy")):
            mode = "max"
        elif mode == "auto" and self.monitor.endswith(("loss", "error", "crossentropy", "mse", "mae")):
            mode = "min"
        if mode not in ("min", "max"):
            raise InputError(
                f"say whether {self.monitor!r} should fall or rise, with mode='min' or mode='max'."
            )
        self._sign, self._waited, self._weights = 1 if mode == "min" else -1, 0, None
        self.best, self.best_epoch, self.stopped_epoch = math.inf * self._sign, 0, 0

    def _beats(self, value: float, other: float) -> bool:
        return self._sign * (other - value) > abs(self.min_delta)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if self.monitor not in logs:
            raise InputError(f"EarlyStopping watches {self.monitor!r}, but there are only {list(logs)}.")
        if epoch < self.start_from_epoch:
            return
        self._waited += 1
        if self._beats(value := logs[self.monitor], self.best):
            self.best, self.best_epoch = value, epoch
            self._weights = self.model.weights if self.restore_best_weights else None
            if self.baseline is None or self._beats(value, self.baseline):
                self._waited = 0
        elif self._waited >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.verbose:
                print(f"Epoch {epoch + 1}: early stopping")

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        if self._weights is not None:
            self.model.set_weights(self._weights)
