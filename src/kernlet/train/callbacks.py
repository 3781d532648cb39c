"""What `fit` calls between its steps and epochs."""

import csv
import inspect
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from kernlet.support.errors import InputError

__all__ = [
    "CSVLogger", "Callback", "EarlyStopping", "History", "LambdaCallback", "LearningRateScheduler",
    "ModelCheckpoint", "ReduceLROnPlateau", "TerminateOnNaN",
]  # fmt: skip

Logs: TypeAlias = dict[str, float]

RISING = "acc", "accuracy", "auc", "precision", "recall", "similarity"
FALLING = "loss", "error", "crossentropy", "mse", "mae", "mape", "msle", "hinge", "divergence"

BATCH_BEGIN = "on_train_batch_begin", "on_batch_begin"
BATCH_END = "on_train_batch_end", "on_batch_end"


class Callback:
    """A hook may read and set the weights of `model`. Setting `model.stop_training` ends `fit`."""

    model: Any
    params: dict[str, Any]  # "epochs", "steps", "verbose" and "do_validation"
    _needs_only_logs = False  # so a step need not copy the weights for it

    def on_train_begin(self, logs: Logs | None = None) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None: ...

    def on_train_batch_end(self, batch: int, logs: Logs) -> None: ...

    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...

    def on_train_end(self, logs: Logs | None = None) -> None: ...

    def _idle(self, *arguments: Any, **keywords: Any) -> None: ...

    on_train_batch_begin = on_batch_begin = on_batch_end = _idle
    on_test_begin = on_test_batch_begin = on_test_batch_end = on_test_end = _idle


def hooks(callbacks: Iterable[Callback], *names: str) -> list[Callable[..., None]]:
    """Of each callback, the first of these methods that it has written, so that a step calls no idle one."""

    def written(callback: Callback) -> Iterable[Any]:
        methods = (getattr(callback, name, None) for name in names)
        return (x for x in methods if x and getattr(x, "__func__", x) not in vars(Callback).values())

    return [hook for callback in callbacks for hook in list(written(callback))[:1]]


def looks_between_batches(callback: Callback) -> bool:
    return not callback._needs_only_logs and bool(hooks([callback], *BATCH_BEGIN, *BATCH_END))


class LambdaCallback(Callback):
    """Takes functions by the names of the hooks."""

    def __init__(self, **functions: Callable[..., None] | None) -> None:
        if unknown := [name for name in functions if not (name.startswith("on_") and hasattr(self, name))]:
            raise InputError(f"{unknown[0]!r} is not a hook of training or testing.")
        vars(self).update({name: x for name, x in functions.items() if x})


class History(Callback):
    """`history` has each epoch's loss and metrics, by name."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


@dataclass
class CSVLogger(Callback):
    """Writes a row for each epoch. A figure that an epoch lacks is "NA"."""

    filename: "str | os.PathLike[str]"
    separator: str = ","
    append: bool = False

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._names: list[str] = []
        Path(self.filename).open("a" if self.append else "w", encoding="utf-8").close()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not self._names:
            is_skipped = self.params.get("do_validation") and "val_loss" not in logs
            self._names = ["epoch", *sorted(logs), *(f"val_{x}" for x in sorted(logs) if is_skipped)]
        with Path(self.filename).open("a", encoding="utf-8", newline="") as file:
            rows = csv.DictWriter(file, self._names, "NA", "ignore", delimiter=self.separator)
            if not file.tell():
                rows.writeheader()
            rows.writerow({**logs, "epoch": epoch})


class TerminateOnNaN(Callback):
    _needs_only_logs = True

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not math.isfinite(logs["loss"]):
            print(f"Batch {batch}: the loss is {logs['loss']}, so training ends")
            self.model.stop_training = True


class _Monitor(Callback):
    monitor: str
    mode: str
    min_delta: float = 0

    @property
    def _sign(self) -> int:
        """1 if the figure should fall."""
        name = self.monitor.lower().rstrip("_0123456789")
        guess = "max" if name.endswith(RISING) else "min" if name.endswith(FALLING) else None
        if (mode := guess if self.mode == "auto" else self.mode) not in ("min", "max"):
            raise InputError(
                f"say whether {self.monitor!r} should fall or rise, with mode='min' or mode='max'."
            )
        return 1 if mode == "min" else -1

    def _beats(self, value: float, other: float) -> bool:
        return self._sign * (other - value) > abs(self.min_delta)

    def _watched(self, logs: Logs) -> float | None:
        """None in an epoch whose validation is left out."""
        if self.monitor not in logs:
            is_due = self.monitor.startswith("val_") and self.monitor.removeprefix("val_") in logs
            if is_due and self.params.get("do_validation"):
                return None
            raise InputError(
                f"{type(self).__name__} watches {self.monitor!r}, but there are only {list(logs)}."
            )
        return logs[self.monitor]


@dataclass
class EarlyStopping(_Monitor):
    """Stops once `monitor` has not improved by more than `min_delta` for `patience` epochs."""

    monitor: str = "val_loss"
    min_delta: float = 0
    patience: int = 0
    verbose: int = 0
    mode: str = "auto"
    baseline: float | None = None
    restore_best_weights: bool = False
    start_from_epoch: int = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._waited = 0
        self._weights: Any = None
        self.best, self.best_epoch, self.stopped_epoch = math.inf * self._sign, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        value = self._watched(logs)
        if value is None or epoch < self.start_from_epoch:
            return
        self._waited += 1
        if self._beats(value, self.best):
            self.best, self.best_epoch = value, epoch
            if self.restore_best_weights:
                weights = self.model.weights
                self._weights = weights if isinstance(weights, dict) else [x.numpy() for x in weights]
            if self.baseline is None or self._beats(value, self.baseline):
                self._waited = 0
        elif self._waited >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.verbose:
                print(f"Epoch {epoch + 1}: early stopping")

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._weights is not None:
            self.model.set_weights(self._weights)


@dataclass
class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, or each best one. The path may hold `{epoch}` and any of the logs."""

    filepath: "str | os.PathLike[str]"
    monitor: str = "val_loss"
    verbose: int = 0
    save_best_only: bool = False
    save_weights_only: bool = False
    mode: str = "auto"
    save_freq: str = "epoch"
    initial_value_threshold: float | None = None

    def __post_init__(self) -> None:
        ending = ".weights.h5" if self.save_weights_only else ".keras"
        if self.save_freq != "epoch" or not os.fspath(self.filepath).endswith(ending):
            raise InputError(f"ModelCheckpoint saves once an epoch, to a path that ends in {ending!r}.")
        self.best = self.initial_value_threshold

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only:
            value, best = self._watched(logs), math.inf * self._sign if self.best is None else self.best
            if value is None or not self._beats(value, best):
                return
            self.best = value
        try:
            path = Path(os.fspath(self.filepath).format(epoch=epoch + 1, **logs))
        except KeyError as name:
            raise InputError(
                f"the checkpoint's path holds {name}, but there are only {list(logs)}."
            ) from None
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.model.save_weights if self.save_weights_only else self.model.save)(path)
        if self.verbose:
            print(f"Epoch {epoch + 1}: saved {path}")


def _rate(model: Any) -> float:
    if callable(rate := model.optimizer.learning_rate):
        raise InputError(
            "a callback cannot set a learning rate that is a schedule. Give the optimizer a number."
        )
    return float(rate)


@dataclass
class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor`, once `monitor` has not improved for `patience` epochs."""

    monitor: str = "val_loss"
    factor: float = 0.1
    patience: int = 10
    verbose: int = 0
    mode: str = "auto"
    min_delta: float = 1e-4
    cooldown: int = 0
    min_lr: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.factor < 1:
            raise InputError(f"ReduceLROnPlateau needs a factor between 0 and 1, got {self.factor}.")

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best, self._waited, self._cooling = math.inf * self._sign, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        rate = logs["learning_rate"] = _rate(self.model)
        if (value := self._watched(logs)) is None:
            return
        self._cooling = max(self._cooling - 1, 0)
        if self._beats(value, self.best):
            self.best, self._waited = value, 0
        elif not self._cooling:
            self._waited += 1
            if self._waited >= self.patience and rate > self.min_lr:
                self.model.optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
                self._cooling, self._waited = self.cooldown, 0
                if self.verbose:
                    print(f"Epoch {epoch + 1}: the learning rate falls to {rate:.4g}")


@dataclass
class LearningRateScheduler(Callback):
    """Before each epoch, the rate becomes `schedule(epoch, rate)`, or `schedule(epoch)`."""

    schedule: Callable[..., Any]
    verbose: int = 0

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        given = [epoch, _rate(self.model)]
        try:
            inspect.signature(self.schedule).bind(*given)
        except TypeError:
            given.pop()
        self.model.optimizer.learning_rate = rate = float(self.schedule(*given))
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {rate:.4g}")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["learning_rate"] = _rate(self.model)
