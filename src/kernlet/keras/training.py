"""`compile` and `fit` for the stand-ins, and the objects that a script passes to them.

A script that only predicts often compiles too. So what is not implemented is refused when training needs it.
"""

import inspect
import itertools
import random
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial, wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.spelling import Named, spelled
from kernlet.formats.keras.source.symbolic import operate, symbols_in
from kernlet.formats.keras.source.tensors import call_in_run, for_user, from_user
from kernlet.formats.keras.versions import NEWEST
from kernlet.model import core
from kernlet.model.training import Fitting, not_compiled, trainer_of
from kernlet.ops.random import set_seed
from kernlet.support.errors import InputError, KernletError, UnsupportedError
from kernlet.train import callbacks, losses, metrics, optimizers, schedules
from kernlet.train.batches import are_arrays
from kernlet.train.objective import Objective
from kernlet.train.trainer import Trainer, Training, training_with

HINTS = "run_eagerly", "steps_per_execution", "jit_compile", "auto_scale_loss"  # which change no result
LOADERS = "workers", "use_multiprocessing", "max_queue_size"


def set_random_seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    set_seed(seed)


class _Count(int):
    def numpy(self) -> np.int64:
        return np.int64(self)


class _Rate(float):
    """As the variable in which Keras keeps a learning rate."""

    assign: Callable[[Any], None]

    def numpy(self) -> np.float32:
        return np.float32(self)


class _Stateful:
    """A script's optimizer knows its state, as in Keras."""

    _training: Training | None = None

    @property
    def learning_rate(self) -> Any:
        if not isinstance(given := vars(self).get("learning_rate"), float | int | np.floating):
            return given
        (rate := _Rate(given)).assign = partial(setattr, self, "learning_rate")
        return rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        vars(self)["learning_rate"] = value

    lr = learning_rate  # until Keras 3

    @property
    def iterations(self) -> _Count:
        return _Count(self._training.iterations if self._training else 0)


def _refusing_late(kind: Any) -> Any:
    @wraps(kind.__init__)
    def start(self: Any, *arguments: Any, **keywords: Any) -> None:
        if "lr" in keywords:  # its old name
            keywords["learning_rate"] = keywords.pop("lr")
        if keywords.get("decay") == 0:
            del keywords["decay"]
        try:
            kind.__init__(self, *arguments, **keywords)
        except (TypeError, KernletError) as problem:
            self._refusal = UnsupportedError(
                f"{kind.__name__} is not implemented as it is made here: {problem}"
            )

    members: dict[str, Any] = {"__init__": start, "__module__": __name__}
    if issubclass(kind, losses.Loss):
        members["__call__"] = _on_users_tensors(
            lambda self, *given, **named: kind.__call__(_checked(self), *given, **named)
        )
    bases = (_Stateful, kind) if issubclass(kind, optimizers.Optimizer) else (kind,)
    return type(kind.__name__, bases, members)


def _on_users_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if symbols_in([arguments, keywords]):
            return operate(call, *arguments, **keywords)
        result = function(*from_user(arguments), **from_user(keywords))
        return for_user(result) if RUN.get() else result

    return call


def _offered(module: Any) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in module.__all__}
    classes = {name: _refusing_late(x) for name, x in found.items() if isinstance(x, type)}
    bases = {name: found[name] for name in found.keys() & {"Callback", "History"}}
    return (
        classes | bases | {name: _on_users_tensors(x) for name, x in found.items() if inspect.isfunction(x)}
    )


_LOSSES = _offered(losses)
_SHORT = {
    name: _LOSSES[whole] for short, whole in losses.SHORT_NAMES.items() for name in (short, short.upper())
}
_MEAN = "sum_over_batch_size"
_REDUCTIONS = SimpleNamespace(AUTO=_MEAN, SUM_OVER_BATCH_SIZE=_MEAN, SUM="sum", NONE="none")
PROVIDED = {
    "keras.callbacks": _offered(callbacks),
    "keras.losses": _LOSSES | _SHORT | {"Reduction": _REDUCTIONS},
    "keras.optimizers": _offered(optimizers),
    "keras.optimizers.legacy": _offered(optimizers),
    "keras.optimizers.schedules": _offered(schedules)
    | {"LearningRateSchedule": type("LearningRateSchedule", (), {})},
}


def _checked(item: Any) -> Any:
    if isinstance(item, Named):
        raise UnsupportedError(f"{item!r} is not implemented. docs/training.md lists what is.")
    if refusal := getattr(item, "__dict__", {}).get("_refusal"):
        raise refusal
    return item


def _as_function(item: Any) -> Any:
    """A loss or a metric. The script's own computes with Keras's functions."""
    if isinstance(item, Named) and ".metrics." in repr(item):
        name, arguments, keywords = spelled(item)
        if kind := metrics.metric_class(name):
            try:
                return kind(*map(_as_function_if_one, arguments), **keywords)
            except TypeError as problem:
                raise UnsupportedError(f"{name} is not implemented as it is made here: {problem}") from None
        return _checked(item) if repr(item).endswith(")") else name
    if isinstance(_checked(item), losses.Loss):
        if type(item).call is not losses.Loss.call:
            vars(item := copy(item))["call"] = partial(call_in_run, NEWEST, copy(item).call)
        return item
    if hasattr(type(item), "inert_name"):
        raise UnsupportedError(f"a subclass of {item.inert_name} is not implemented. Pass a function.")
    return _as_function_if_one(item)


def _as_function_if_one(item: Any) -> Any:
    if not callable(item) or isinstance(item, type):
        return item
    function = partial(call_in_run, NEWEST, item)
    vars(function)["__name__"] = getattr(item, "__name__", type(item).__name__)
    return function


class _Choices:
    """The arguments of one `compile`."""

    def __init__(self, optimizer: Any, objective: list[Any], others: dict[str, Any]) -> None:
        self._optimizer, self._objective, self._others = optimizer, objective, others

    @cached_property
    def training(self) -> Training:
        if given := [key for key, value in self._others.items() if value is not None and key not in HINTS]:
            raise UnsupportedError(f"the argument {given[0]!r} of compile is not implemented.")
        optimizer = optimizers.optimizer_from(_checked(self._optimizer))
        if isinstance(self._optimizer, str):
            optimizer = PROVIDED["keras.optimizers"][type(optimizer).__name__]()
        if callable(rate := _checked(optimizer.learning_rate)) and not hasattr(
            type(rate), "__dataclass_fields__"
        ):
            optimizer.learning_rate = _as_function(rate)
        vars(optimizer)["_training"] = training = training_with(optimizer, vars(optimizer).get("_training"))
        return training

    def with_optimizer(self, optimizer: Any) -> "_Choices":
        return _Choices(optimizer, self._objective, self._others)

    def trainer_for(self, model: core.Model) -> Trainer:
        def objective() -> Objective:
            return Objective(core.network_of(model), *map_leaves(_as_function, self._objective))

        return trainer_of(model, objective, self.training)


class _Optimizer:
    """An attribute that a subclass may set for itself."""

    def __get__(self, model: Any, kind: Any = None) -> Any:
        if model is None or not model._choices:
            raise AttributeError("a model has no optimizer before `compile`.")
        return model._choices.training.optimizer


class Compiling(Fitting):
    _choices: _Choices | None = None
    optimizer = _Optimizer()

    def _model_for(self, first_inputs: Callable[[], Any]) -> core.Model:
        """For training. One that declares no inputs asks for those of the first batch."""
        raise NotImplementedError

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        **others: Any,
    ) -> None:
        vars(self).pop("optimizer", None)
        vars(self)["_choices"] = _Choices(optimizer, [loss, loss_weights, metrics, weighted_metrics], others)

    def fit(self, x: Any = None, *arguments: Any, **keywords: Any) -> Any:
        keywords = {key: value for key, value in keywords.items() if key not in LOADERS}
        return super().fit(x, *arguments, **keywords)

    def _watching(self, callbacks: Any, params: dict[str, Any]) -> list[Any]:
        return super()._watching(map_leaves(_checked, callbacks), params)

    def _trainer_for(self, x: Any) -> tuple[Trainer, Any]:
        if not self._choices:
            raise not_compiled()
        if "optimizer" in vars(self):  # the script has set it since `compile`
            vars(self)["_choices"] = self._choices.with_optimizer(vars(self).pop("optimizer"))
        rest = [x]

        def first_inputs() -> Any:
            if are_arrays(x):
                return x
            batch = x[0] if hasattr(x, "__getitem__") else next(iter(x), None)
            if batch is None:
                raise InputError("the data has no batches.")
            rest[0] = itertools.chain([batch], x) if isinstance(x, Iterator) else x
            return batch[0] if isinstance(batch, tuple | list) else batch

        return self._choices.trainer_for(self._model_for(first_inputs)), rest[0]
