"""A step of training as one compiled function: the forward pass, the backward pass and the update."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import Compiled, placed
from kernlet.engine.context import CONTEXT
from kernlet.engine.differentiation import watched
from kernlet.engine.families import Family
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import watch
from kernlet.engine.trees import signature, with_arrays
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.training import Pass, frozen_layers, passing
from kernlet.formats.network import Network
from kernlet.gradients.functions import differentiating
from kernlet.gradients.pullback import pull_back
from kernlet.graph.core import FLOAT32, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.movement import Reshape, Scatter, Transpose
from kernlet.graph.parameters import Variable
from kernlet.ops import seeded
from kernlet.ops.shapes import stack
from kernlet.runtime.recent import Cache
from kernlet.train import penalties
from kernlet.train.batches import Batch
from kernlet.train.objective import Mean, Objective
from kernlet.train.optimizers import Gradient, Optimizer, State, stepped

CAPACITY = 16  # shapes of batches

Logs: TypeAlias = dict[str, list[float]]  # each Mean's two numbers


class Progress(NamedTuple):
    """All that a step changes, so that one assignment makes a whole step."""

    trained: list[Tensor]
    statistics: list[Tensor]
    optimizer: State
    key: Tensor


def changing_variables(model: Layer) -> tuple[list[Variable], list[Variable]]:
    """Those that gradients change, and the other weights of the layers that are not frozen."""
    frozen = frozen_layers(model)
    trained: dict[Variable, Layer] = {}
    statistics: dict[Variable, Layer] = {}
    for layer in (layer for layer in model.walk() if layer not in frozen):
        for name, variable in layer.variables.items():
            (statistics if name in traits_of(layer.kind).non_trainable else trained)[variable] = layer
    return list(trained), list(statistics)


def _by_use(gradient: Tensor) -> Gradient:
    """Keras on TensorFlow squares an embedding's gradient for each use of a row, and only then sums those."""

    def summed(node: Node, function: Callable[[Tensor], Tensor]) -> Node | None:
        if node.op == Scatter(adds=True) and node.inputs[0].static:
            return node.op(*node.inputs[:2], function(Tensor(node.inputs[2])).node)
        if not (isinstance(node.op, Reshape | Transpose) or node.op == Apply("add")):
            return None
        terms = [summed(x, function) for x in node.inputs]
        return node.op(*filter(None, terms)) if all(terms) else None

    if not summed(gradient.node, abs):
        return Gradient.of(gradient)
    return Gradient(lambda function: Tensor(cast(Node, summed(gradient.node, function))))


def _table(logs: dict[str, Mean]) -> Tensor:
    return stack([stack([asarray(x, FLOAT32) for x in mean]) for mean in logs.values()])


class Steps:
    """For one choice of frozen layers. Their weights stay parameters, which are folded and packed once."""

    def __init__(self, network: Network, objective: Objective, backend: Backend, threads: int | None) -> None:
        self._network, self._objective, self._backend, self._threads = network, objective, backend, threads
        self._model: Layer = network.saved[0]
        self.frozen = frozen_layers(self._model)
        self.trained, self.statistics = changing_variables(self._model)
        self._cache = Cache[Compiled](CAPACITY)

    def train(self, optimizer: Optimizer, progress: Progress, batch: Batch) -> tuple[Progress, Logs]:
        """A rate that is a number is an input, so that changing it compiles nothing."""
        own, rate = copy(optimizer), None
        if not callable(own.learning_rate):
            own.learning_rate, rate = None, np.array(own.learning_rate, np.float32)

        def step(progress: Progress, batch: Batch, rate: Tensor | None) -> tuple[Progress, list[str], Tensor]:
            watch(own.learning_rate)
            current, (key, next_key) = copy(own), seeded.split(progress.key)
            current.learning_rate = own.learning_rate if rate is None else rate
            with differentiating():
                weights = list(map(watched, progress.trained))
                logs, done = self._forward(weights, progress.statistics, batch, key)
                gradients = pull_back([loss := logs["loss"].value], [asarray(1, loss.dtype)], weights)
            weights, state = stepped(
                current, progress.trained, list(map(_by_use, gradients)), progress.optimizer
            )
            weights = list(
                penalties.constrained(self._model, dict(zip(self.trained, weights, strict=True))).values()
            )
            statistics = list(map(done.updates.get, self.statistics, progress.statistics))
            return Progress(weights, statistics, state, next_key), list(logs), _table(logs)

        after, names, values = self._run(repr(own), step, progress, batch, rate)
        return after, dict(zip(names, values.tolist(), strict=True))

    def test(self, weights: Sequence[Any], statistics: Sequence[Any], batch: Batch) -> Logs:
        def step(*given: Any) -> tuple[list[str], Tensor]:
            logs, _ = self._forward(*given, key=None)  # type: ignore[misc]
            return list(logs), _table(logs)

        names, values = self._run("test", step, weights, statistics, batch)
        return dict(zip(names, values.tolist(), strict=True))

    def _forward(
        self, weights: Sequence[Tensor], statistics: Sequence[Tensor], batch: Batch, key: Tensor | None
    ) -> tuple[dict[str, Mean], Pass]:
        trace, trained = CONTEXT.get().trace, dict(zip(self.trained, weights, strict=True))
        assert trace is not None
        given = trained | dict(zip(self.statistics, statistics, strict=True))
        trace.parameters |= {variable: (x.node, variable.content) for variable, x in given.items()}
        with passing(Pass(key, self.frozen)) as done:
            outputs = self._network.function(*batch.inputs)
        for function in self._objective.functions():
            watch(function)
        logs = self._objective.logs(outputs, done.masks, batch.targets, batch.weights)
        extra = (penalties.activity_penalty(*activity) for activity in done.activities)
        penalty = sum(extra, penalties.weight_penalty(self._model, trained))
        logs["loss"] = logs["loss"]._replace(value=logs["loss"].value + penalty)
        return logs, done

    def _run(self, kind: Hashable, step: Callable[..., Any], *given: Any) -> Any:
        arrays: list[Any] = []
        key = kind, signature(given, arrays)
        inputs = [placed(x, self._backend) for x in arrays]

        def build() -> Compiled:
            like = kind, signature(given, [], with_shapes=False)
            family = self._cache.families.setdefault(like, Family(self._backend, self._threads))
            specs = [(x.shape, x.dtype) for x in inputs]
            return family.compiled(lambda *tensors: step(*with_arrays(given, tensors)), specs)[0]  # type: ignore[no-any-return]

        return (self._cache.find(key) or self._cache.add(key, build))(inputs)
