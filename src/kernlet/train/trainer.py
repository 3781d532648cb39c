"""The loops of `fit` and `evaluate`."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.formats.keras.training import frozen_layers
from kernlet.formats.network import Network
from kernlet.graph.parameters import Variable, assign
from kernlet.ops import seeded
from kernlet.support.errors import InputError
from kernlet.support.interrupts import uninterrupted
from kernlet.train.batches import Batch, Epochs, ready
from kernlet.train.callbacks import Callback
from kernlet.train.objective import Objective
from kernlet.train.optimizers import Optimizer, Slots, State
from kernlet.train.steps import Logs, Progress, Steps


def _means(batches: Iterable[Batch], step: Callable[[Batch], Logs]) -> Iterable[dict[str, float]]:
    """Over all batches so far, after each."""
    totals: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for batch in batches:
        for name, (value, weight) in step(batch).items():
            totals[name] += value * weight
            weights[name] += weight
        yield {name: total / (weights[name] or 1) for name, total in totals.items()}
    if not totals:
        raise InputError(
            "the data has no batches left. A generator runs only once: pass a list or another iterable "
            "that starts again, or an endless one with `steps_per_epoch`."
        )


class Trainer:
    """It keeps the optimizer's state from one `fit` to the next."""

    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        objective: Objective,
        backend: Backend,
        threads: int | None,
    ) -> None:
        self.optimizer, self._network = optimizer, network
        self._new_steps = partial(Steps, network, objective, backend, threads)
        self._steps = self._new_steps()
        self._iterations: Any = np.zeros((), np.int32)
        self._slots: dict[Variable, Slots] = {}

    def _current_steps(self) -> Steps:
        if self._steps.frozen != frozen_layers(self._network.saved[0]):
            self._steps = self._new_steps()
        return self._steps

    def evaluate(self, data: Epochs) -> dict[str, float]:
        steps, model = self._current_steps(), self._network.interface
        weights = [[x.content.array for x in variables] for variables in (steps.trained, steps.statistics)]
        return deque(_means(data.batches(), lambda batch: steps.test(*weights, ready(model, batch))), 1)[0]  # type: ignore[call-arg, arg-type]

    def epoch(
        self, data: Epochs, seed: int, class_weight: Mapping[int, float] | None, callbacks: Sequence[Callback]
    ) -> dict[str, float]:
        """However it ends, the model is left with the weights of its last whole step."""
        steps, model = self._current_steps(), self._network.interface
        if not steps.trained:
            raise InputError(
                "the model has no trainable weights. Set `trainable` on it, or on some of its layers."
            )
        trained, statistics = ([x.content.array for x in xs] for xs in (steps.trained, steps.statistics))
        slots = [self._slots.get(x) or self.optimizer.init(x.content.array).slots[0] for x in steps.trained]
        progress = Progress(trained, statistics, State(self._iterations, slots), seeded.key(seed))  # type: ignore[arg-type]

        def step(batch: Batch) -> Logs:
            nonlocal progress
            progress, logs = steps.train(self.optimizer, progress, ready(model, batch, class_weight))
            return logs

        try:
            for number, logs in enumerate(_means(data.batches(), step)):
                for callback in callbacks:
                    callback.on_train_batch_end(number, logs)
                if callbacks[0].model.stop_training:
                    break
        finally:
            with uninterrupted():
                arrays = map(np.array, (*progress.trained, *progress.statistics))
                assign(dict(zip((*steps.trained, *steps.statistics), arrays, strict=True)))
                self._iterations = progress.optimizer.iterations
                self._slots |= zip(steps.trained, progress.optimizer.slots, strict=True)
        return logs
