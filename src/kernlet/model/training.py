"""A Model's methods for training, which take Keras's arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kernlet.model.executables import Executables
from kernlet.runtime.model.inputs import checked_arrays, held
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.settings import checked_count

if TYPE_CHECKING:
    from kernlet.engine.tensor import Tensor
    from kernlet.formats.keras.structure import Layer
    from kernlet.formats.network import Network
    from kernlet.runtime.model.state import State
    from kernlet.train.callbacks import Callback, History
    from kernlet.train.objective import Objective
    from kernlet.train.optimizers import Optimizer
    from kernlet.train.trainer import Trainer, Training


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


class Fitting:
    """The methods that a Model shares with the stand-ins for Keras's."""

    stop_training = False

    def _trainer_for(self, x: Any) -> tuple["Trainer", Any]:
        """With the data, at whose first batch it may have looked."""
        raise NotImplementedError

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
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
        *,
        seed: int | None = None,
    ) -> "History":
        """Train on arrays, or on an iterable of (x, y) batches. A `seed` fixes shuffling and dropout."""
        from kernlet.ops.random import new_generator
        from kernlet.train.batches import are_arrays, batch_of, epochs_of
        from kernlet.train.callbacks import History, hooks
        from kernlet.train.progress import ProgressBar

        (trainer, x), random = self._trainer_for(x), new_generator(seed)
        model, validated = trainer.interface, _epochs_to_validate(validation_freq, epochs)
        if validation_split and validation_data is None:
            if not (are_arrays(x) and 0 < validation_split < 1):
                raise InputError("validation_split needs arrays as x and y, and a share between 0 and 1.")
            whole = batch_of(model, x, y, sample_weight)
            count = int(whole.samples * (1 - validation_split))
            x, y, sample_weight = whole.rows(slice(count)).arguments
            validation_data = whole.rows(slice(count, None)).arguments
        data = epochs_of(model, x, y, sample_weight, batch_size, steps_per_epoch, random if shuffle else None)
        if validation_data is not None:
            is_listed = isinstance(validation_data, list) and are_arrays(validation_data)
            given: Any = (
                validation_data if is_listed or isinstance(validation_data, tuple) else (validation_data,)
            )
            inputs, targets, weights = [*given, None, None][:3]
            size = validation_batch_size or batch_size
            validation = epochs_of(model, inputs, targets, weights, size, validation_steps)

        params = {"verbose": verbose, "epochs": epochs, "steps": data.steps}
        params["do_validation"] = validation_data is not None
        watchers = self._watching([callbacks, history := History()], params)
        vars(self)["history"] = history
        watchers += [ProgressBar(epochs, data.steps, moves=verbose != 2)] if verbose else []

        def tell(event: str, *arguments: Any) -> None:
            for hook in hooks(watchers, event):
                hook(*arguments)

        self.stop_training, logs = False, {}
        tell("on_train_begin", {})
        for epoch in range(initial_epoch, epochs):
            tell("on_epoch_begin", epoch, {})
            logs = trainer.epoch(data, int(random.integers(2**63)), class_weight, watchers)
            if validation_data is not None and epoch + 1 in validated:
                logs |= {f"val_{name}": x for name, x in trainer.evaluate(validation, watchers).items()}
            tell("on_epoch_end", epoch, logs)
            if self.stop_training:
                break
        tell("on_train_end", logs)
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
        *,
        callbacks: "Sequence[Callback] | None" = None,
    ) -> Any:
        """The loss, or with metrics a list that starts with it."""
        from kernlet.train.batches import epochs_of
        from kernlet.train.progress import describe

        trainer, x = self._trainer_for(x)
        data = epochs_of(trainer.interface, x, y, sample_weight, batch_size, steps)
        logs = trainer.evaluate(data, self._watching(callbacks, {"verbose": verbose, "steps": data.steps}))
        if verbose:
            print(describe(logs))
        return _as_asked(logs, return_dict)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """One step. It gives that batch's figures, as `evaluate` would."""
        from kernlet.ops.random import new_generator
        from kernlet.train.batches import from_batches

        trainer, x = self._trainer_for(x)
        data = from_batches(trainer.interface, [(x, y, sample_weight)], None)
        return _as_asked(trainer.epoch(data, int(new_generator().integers(2**63)), class_weight), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        return self.evaluate([(x, y, sample_weight)], verbose=0, return_dict=return_dict)

    def _watching(self, callbacks: Any, params: dict[str, Any]) -> "list[Callback]":
        from kernlet.formats.keras.structure import flatten
        from kernlet.train.callbacks import Callback

        listed = [x for x in flatten(callbacks) if x is not None]
        for callback in listed:
            if not isinstance(callback, Callback):
                raise UnsupportedError(f"{callback!r} is not a callback that is implemented.")
            callback.model, callback.params = self, params
        return listed


def _epochs_to_validate(given: int | list[int], epochs: int) -> Sequence[int]:
    """They count from 1."""
    if isinstance(given, list):
        return given
    return range(0, epochs + 1, checked_count("validation_freq", given) or 1)


def _as_asked(logs: dict[str, float], return_dict: bool) -> Any:
    return logs if return_dict else list(logs.values()) if len(logs) > 1 else logs["loss"]


class Trainable(Fitting):
    _executables: Executables
    _state: "State"
    _trainer: "Trainer | None" = None

    @property
    def _network(self) -> "Network":
        raise NotImplementedError

    @property
    def trainable(self) -> bool:
        """Setting it sets that of all the layers."""
        return root_of(self._network).trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        LayerHandle(root_of(self._network)).trainable = value

    @property
    def layers(self) -> list[LayerHandle]:
        return LayerHandle(root_of(self._network)).layers

    def get_layer(self, name: str) -> LayerHandle:
        return LayerHandle(root_of(self._network)).get_layer(name)

    @property
    def optimizer(self) -> "Optimizer":
        if not (self._trainer and self._trainer.training):
            raise not_compiled()
        return self._trainer.training.optimizer

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
    ) -> None:
        """Choose how `fit` trains. The optimizer starts afresh, unless the model has it already."""
        from kernlet.train.objective import Objective
        from kernlet.train.optimizers import optimizer_from
        from kernlet.train.trainer import training_with

        objective = Objective(self._network, loss, loss_weights, metrics, weighted_metrics)
        before = self._trainer.training if self._trainer else None
        self._trainer = self._new_trainer(objective, training_with(optimizer_from(optimizer), before))

    def _new_trainer(self, objective: "Objective | None", training: "Training | None") -> "Trainer":
        from kernlet.train.trainer import Trainer

        network, executables = self._network, self._executables
        root_of(network)  # which refuses a graph
        executables.leave_store()
        return Trainer(network, self._state, executables.backend, executables.threads, objective, training)

    def _trainer_for(self, x: Any) -> tuple["Trainer", Any]:
        if not (self._trainer and self._trainer.training):
            raise not_compiled()
        return self._trainer, x

    def _call_in_training(self, x: Any) -> "Sequence[Tensor]":
        from kernlet.engine.context import CONTEXT
        from kernlet.formats.keras.training import Pass, passing
        from kernlet.model.tensors import checked_tensors
        from kernlet.ops.random import drawn_key, new_generator

        self._trainer = self._trainer or self._new_trainer(None, None)
        network, model = self._network, self._trainer.interface
        if CONTEXT.get().trace is None:
            inputs = (
                list(map(held, checked_arrays(x, model), model.inputs))
                if network.takes_text
                else checked_tensors(x, model)
            )
            return self._trainer.call(inputs, int(new_generator().integers(2**63)))
        if network.state or network.takes_text:
            raise InputError(
                "a stateful model, or one that takes strings, cannot be a part of a traced function."
            )
        with passing(Pass(drawn_key(), training=True)) as done:
            outputs = network.function(*checked_tensors(x, model))
        if done.updates:
            raise UnsupportedError(
                "with training=True a batch norm changes its statistics, which a traced function cannot do. "
                "Freeze the batch norms, or call the model outside `jit` and `grad`."
            )
        return outputs


def not_compiled() -> InputError:
    return InputError('call compile first, as in model.compile(optimizer="adam", loss="mse").')


def root_of(network: "Network") -> "Layer":
    if network.saved is None:
        raise UnsupportedError(
            "this model is a graph. Only one that is made of Keras's layers can list or train those."
        )
    return network.saved[0]  # type: ignore[no-any-return]


def trainer_of(model: Trainable, objective: "Callable[[], Objective]", training: "Training") -> "Trainer":
    """For a stand-in, whose optimizer outlasts the Models that it makes."""
    if not (model._trainer and model._trainer.training is training):
        model._trainer = model._new_trainer(objective(), training)
    return model._trainer
