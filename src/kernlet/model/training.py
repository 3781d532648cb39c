"""A Model's methods for training, which take Keras's arguments."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kernlet.model.executables import Executables
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.settings import checked_count

if TYPE_CHECKING:
    from kernlet.formats.keras.structure import Layer
    from kernlet.formats.network import Network
    from kernlet.train.batches import Epochs
    from kernlet.train.callbacks import Callback, History
    from kernlet.train.optimizers import Optimizer
    from kernlet.train.trainer import Trainer


class LayerHandle:
    """One of a model's layers, to freeze or to thaw."""

    def __init__(self, layer: "Layer") -> None:
        self._layer, self.name = layer, layer.name

    def __repr__(self) -> str:
        return f"<{self._layer.kind} {self.name!r}>"

    @property
    def trainable(self) -> bool:
        """Setting it sets that of the layers inside it too."""
        return self._layer.trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self._layer.walk():
            layer.trainable = bool(value)

    @property
    def layers(self) -> list["LayerHandle"]:
        return [LayerHandle(x) for x in self._layer.listed_members]

    def get_layer(self, name: str) -> "LayerHandle":
        if (found := {x.name: x for x in self.layers}).get(name) is None:
            raise InputError(f"{self.name!r} has no layer named {name!r}. It has {list(found)}.")
        return found[name]


class Trainable:
    _executables: Executables
    _trainer: "Trainer | None" = None
    stop_training = False

    @property
    def _network(self) -> "Network":
        raise NotImplementedError

    @property
    def _root(self) -> "Layer":
        if self._network.saved is None:
            raise UnsupportedError(
                "this model is a graph. Only one that is made of Keras's layers can list or train those."
            )
        return self._network.saved[0]  # type: ignore[no-any-return]

    @property
    def _compiled(self) -> "Trainer":
        if self._trainer is None:
            raise InputError('call compile first, as in model.compile(optimizer="adam", loss="mse").')
        return self._trainer

    @property
    def trainable(self) -> bool:
        """Setting it sets that of all the layers."""
        return self._root.trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        LayerHandle(self._root).trainable = value

    @property
    def layers(self) -> list[LayerHandle]:
        return LayerHandle(self._root).layers

    def get_layer(self, name: str) -> LayerHandle:
        return LayerHandle(self._root).get_layer(name)

    @property
    def optimizer(self) -> "Optimizer":
        return self._compiled.optimizer

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, loss_weights: Any = None, metrics: Any = None
    ) -> None:
        """Choose how `fit` trains. The optimizer starts afresh."""
        from kernlet.train.objective import Objective
        from kernlet.train.optimizers import optimizer_from
        from kernlet.train.trainer import Trainer

        network, _ = self._network, self._root
        if network.state or network.takes_text:
            raise UnsupportedError(
                "training a stateful model, or one that takes strings, is not implemented."
            )
        objective = Objective(network.output_names, loss, loss_weights, metrics)
        backend, threads = self._executables.backend, self._executables.threads
        self._trainer = Trainer(network, optimizer_from(optimizer), objective, backend, threads)

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: "Sequence[Callback] | None" = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        *,
        seed: int | None = None,
    ) -> "History":
        """Train on arrays, or on an iterable of (x, y) batches. A `seed` fixes shuffling and dropout."""
        from kernlet.train.batches import batch_of
        from kernlet.train.callbacks import History
        from kernlet.train.progress import ProgressBar

        trainer, random = self._compiled, np.random.default_rng(seed)
        if validation_split and validation_data is None:
            if y is None or not 0 < validation_split < 1:
                raise InputError("validation_split needs arrays as x and y, and a share between 0 and 1.")
            whole = batch_of(self._network.interface, x, y, sample_weight)
            count = int(whole.samples * (1 - validation_split))
            x, y, sample_weight = whole.rows(slice(count)).arguments
            validation_data = whole.rows(slice(count, None)).arguments
        data = self._epochs(x, y, sample_weight, batch_size, steps_per_epoch, random if shuffle else None)
        if validation_data is not None:
            given = validation_data if isinstance(validation_data, tuple) else (validation_data,)
            inputs, targets, weights, *_ = *given, None, None
            validation = self._epochs(inputs, targets, weights, batch_size, validation_steps)

        watchers = [*(callbacks or ()), history := History()]
        watchers += [ProgressBar(epochs, data.steps, moves=verbose != 2)] if verbose else []
        self._executables.leave_store()
        self.stop_training, logs = False, {}
        for watcher in watchers:
            watcher.model = self
            watcher.on_train_begin({})
        for epoch in range(initial_epoch, epochs):
            for watcher in watchers:
                watcher.on_epoch_begin(epoch, {})
            logs = trainer.epoch(data, int(random.integers(2**63)), class_weight, watchers)
            if validation_data is not None:
                logs |= {f"val_{name}": value for name, value in trainer.evaluate(validation).items()}
            for watcher in watchers:
                watcher.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        for watcher in watchers:
            watcher.on_train_end(logs)
        return history

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss, or with metrics a list that starts with it."""
        from kernlet.train.progress import describe

        logs = self._compiled.evaluate(self._epochs(x, y, sample_weight, batch_size, steps))
        if verbose:
            print(describe(logs))
        return logs if return_dict else list(logs.values()) if len(logs) > 1 else logs["loss"]

    def _epochs(
        self, x: Any, y: Any, weights: Any, batch_size: int | None, steps: int | None, shuffler: Any = None
    ) -> "Epochs":
        from kernlet.train.batches import batch_of, from_arrays, from_batches

        model, steps = self._network.interface, checked_count("steps", steps)
        if y is not None:
            return from_arrays(
                batch_of(model, x, y, weights), checked_count("batch_size", batch_size), shuffler, steps
            )
        if weights is not None:
            raise InputError("an iterable gives its own weights, as batches of (x, y, sample_weight).")
        return from_batches(model, x, steps)
