"""The loops of `fit` and `evaluate`."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.training import Role
from kernlet.formats.network import Network
from kernlet.graph.core import Array
from kernlet.graph.parameters import Variable, assign
from kernlet.ops import seeded
from kernlet.runtime.model.state import State as RecurrentState
from kernlet.support.errors import InputError
from kernlet.support.interrupts import uninterrupted
from kernlet.train.batches import Batch, Epochs, ready
from kernlet.train.callbacks import BATCH_BEGIN, BATCH_END, Callback, hooks, looks_between_batches
from kernlet.train.objective import Objective
from kernlet.train.optimizers import Optimizer, Slots, State
from kernlet.train.steps import Progress, Steps, roles_in, thawed

CHOICES = 4  # of frozen layers that stay compiled, as a GAN's script goes to and fro


@dataclass
class Training:
    """The optimizer with its state."""

    optimizer: Optimizer
    iterations: Any = field(default_factory=lambda: np.zeros((), np.int32))
    slots: dict[Variable, Slots] = field(default_factory=dict)

    def state(self, variables: Sequence[Variable]) -> State:
        slots = [self.slots.get(x) or self.optimizer.init(x.content.array).slots[0] for x in variables]
        return State(self.iterations, slots)


def training_with(optimizer: Optimizer, before: Training | None) -> Training:
    """For one `compile`. As in Keras, an optimizer that is given again goes on from its state."""
    return replace(before) if before and before.optimizer is optimizer else Training(optimizer)


def _arrays(variables: Sequence[Variable]) -> list[Any]:
    return [x.content.array for x in variables]


def _assign(variables: Sequence[Variable], tensors: Sequence[Tensor]) -> None:
    if variables:
        assign(dict(zip(variables, map(np.array, tensors), strict=True)))


class Trainer:
    """Without an objective and its Training, it can only `call`."""

    def __init__(
        self,
        network: Network,
        state: RecurrentState,
        backend: Backend,
        threads: int | None,
        objective: Objective | None = None,
        training: Training | None = None,
    ) -> None:
        self.interface, self.training = network.interface, training
        self._network, self._settings = network, (objective, backend, threads)
        self._state, self._is_plain = state, not (network.state or network.measures)
        self._roles: dict[Variable, Role] | None = None
        self._steps: dict[tuple[Variable, ...], Steps] = {}

    def _steps_for(self, inputs: Sequence[Any]) -> Steps:
        if self._roles is None:
            self._roles = roles_in(self._network, inputs)
        choice = thawed(self._roles)
        steps = self._steps.pop(choice, None) or Steps(self._network, self._roles, *self._settings)
        self._steps = dict([*self._steps.items(), (choice, steps)][-CHOICES:])
        return steps

    def _completed(self, inputs: Sequence[Any]) -> list[Any]:
        """With what the network takes after them."""
        return [*inputs, *self._state.copies().values(), *self._network.rulers(inputs)]

    def _keep(self, state: Sequence[Tensor]) -> None:
        if state:
            self._state.assign(
                {x.name: np.asarray(y) for x, y in zip(self._network.state, state, strict=True)}
            )

    def _start(
        self, data: Iterable[Batch], class_weight: Mapping[int, float] | None
    ) -> tuple[Steps, Iterator[Batch]]:
        batches = (ready(self.interface, batch, class_weight) for batch in data)
        if not self._is_plain:
            batches = (batch._replace(inputs=self._completed(batch.inputs)) for batch in batches)
        if (first := next(batches, None)) is None:
            raise InputError(
                "the data has no batches left. A generator runs only once: pass a list or another iterable "
                "that starts again, or an endless one with `steps_per_epoch`."
            )
        return self._steps_for(first.inputs), itertools.chain([first], batches)

    def call(self, inputs: Sequence[Any], seed: int) -> list[Tensor]:
        """In training mode. As in Keras, that moves the statistics of batch norms."""
        steps = self._steps_for(inputs := self._completed(inputs))
        outputs, state, statistics = steps.call(_arrays(steps.statistics), inputs, seeded.key(seed))
        _assign(steps.statistics, statistics)
        self._keep(state)
        return outputs

    def evaluate(self, data: Epochs, callbacks: Sequence[Callback] = ()) -> dict[str, float]:
        steps, batches = self._start(data.anew(), None)
        weights, statistics, sums = _arrays(steps.trained), _arrays(steps.statistics), np.zeros(())
        before, after = hooks(callbacks, "on_test_batch_begin"), hooks(callbacks, "on_test_batch_end")
        for hook in hooks(callbacks, "on_test_begin"):
            hook({})
        for number, batch in enumerate(batches):
            for hook in before:
                hook(number, {})
            own, state = steps.test(weights, statistics, batch)
            sums = sums + _as_totals(own)
            self._keep(state)
            for hook in after:
                hook(number, steps.logs(sums, training=False))
        logs = steps.logs(sums, training=False)
        for hook in hooks(callbacks, "on_test_end"):
            hook(logs)
        return logs

    def epoch(
        self,
        data: Epochs,
        seed: int,
        class_weight: Mapping[int, float] | None,
        callbacks: Sequence[Callback] = (),
    ) -> dict[str, float]:
        """However it ends, the model is left with the weights of its last whole step."""
        (steps, batches), training, sums = (
            self._start(data.batches(), class_weight),
            self.training,
            np.zeros(()),
        )
        assert training
        if not steps.trained:
            raise InputError(
                "the model has no trainable weights. Set `trainable` on it, or on some of its layers."
            )
        progress = _taken(steps, training, seeded.key(seed))
        before = hooks(callbacks, *BATCH_BEGIN)
        after = hooks(callbacks, *BATCH_END)
        shares_weights = any(map(looks_between_batches, callbacks))

        def tell(listeners: Sequence[Callable[..., None]], *arguments: Any) -> None:
            nonlocal progress
            if shares_weights:
                _leave(steps, training, progress)
            try:
                for hook in listeners:
                    hook(*arguments)
            finally:
                if shares_weights:  # which a hook may have set
                    progress = _taken(steps, training, progress.key)

        try:
            for number, batch in enumerate(batches):
                if before:
                    tell(before, number, {})
                progress, own, state = steps.train(training.optimizer, progress, batch)
                sums = sums + _as_totals(own)
                self._keep(state)
                if after:
                    tell(after, number, steps.logs(sums, training=True))
                if callbacks and callbacks[0].model.stop_training:
                    break
        finally:
            _leave(steps, training, progress)
        return steps.logs(sums, training=True)


def _taken(steps: Steps, training: Training, key: Tensor) -> Progress:
    """From the model and the optimizer, as they are now."""
    return Progress(_arrays(steps.trained), _arrays(steps.statistics), training.state(steps.trained), key)


def _leave(steps: Steps, training: Training, progress: Progress) -> None:
    with uninterrupted():
        _assign([*steps.trained, *steps.statistics], [*progress.trained, *progress.statistics])
        training.iterations = progress.optimizer.iterations
        training.slots |= zip(steps.trained, progress.optimizer.slots, strict=True)


def _as_totals(sums: Tensor) -> Array:
    return np.asarray(sums).astype(np.float64)
