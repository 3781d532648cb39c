"""A step of training as one compiled function: the forward pass, the backward pass and the update."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import Compiled, placed
from kernlet.engine.context import CONTEXT
from kernlet.engine.differentiation import stopped, watched
from kernlet.engine.families import Family
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import trace, watch
from kernlet.engine.trees import map_leaves, signature, with_arrays
from kernlet.formats.keras.training import Pass, Role, passing
from kernlet.formats.network import Network
from kernlet.gradients.functions import differentiating
from kernlet.gradients.pullback import pull_back
from kernlet.graph.core import Array, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.movement import Reshape, Scatter, Transpose
from kernlet.graph.parameters import Variable
from kernlet.ops import reductions, seeded
from kernlet.ops.shapes import concat
from kernlet.runtime.recent import Cache
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.train.batches import Batch
from kernlet.train.metrics import mean_of
from kernlet.train.objective import Objective
from kernlet.train.optimizers import Gradient, Optimizer, State, stepped
from kernlet.train.penalties import constrained, penalties_of

CAPACITY = 16  # shapes of batches

RecurrentState: TypeAlias = list[Tensor]  # which a stateful network takes after its inputs


class Progress(NamedTuple):
    """All that a step changes, so that one assignment makes a whole step."""

    trained: list[Tensor]
    statistics: list[Tensor]
    optimizer: State
    key: Tensor


def roles_in(network: Network, inputs: Sequence[Any]) -> dict[Variable, Role]:
    """Only a trace shows which layers the outputs need, and what a class of the user's makes."""
    with passing(Pass()) as done:
        trace(network.function, [(x.shape, x.dtype) for x in inputs])
    return done.roles  # type: ignore[no-any-return]


def thawed(roles: Mapping[Variable, Role]) -> tuple[Variable, ...]:
    return tuple(variable for variable, role in roles.items() if not role.is_frozen)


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


class Steps:
    """For one choice of frozen layers. Their weights stay parameters, which are folded and packed once.

    A step gives the sums of all its tallies as one vector, which `logs` reads.
    """

    def __init__(
        self,
        network: Network,
        roles: Mapping[Variable, Role],
        objective: Objective | None,
        backend: Backend,
        threads: int | None,
    ) -> None:
        self._network, self._objective, self._backend, self._threads = network, objective, backend, threads
        self._roles, self._takes_text = roles, network.takes_text
        self.trained = [x for x in thawed(roles) if roles[x].is_learned]
        self.statistics = [x for x in thawed(roles) if not roles[x].is_learned]
        self._cache = Cache[Compiled](CAPACITY)
        self._layouts: dict[bool, list[tuple[str, slice, Callable[[Array], float]]]] = {}  # by mode

    def logs(self, sums: Array, training: bool) -> dict[str, float]:
        return {name: result(sums[place]) for name, place, result in self._layouts[training]}

    def train(
        self, optimizer: Optimizer, progress: Progress, batch: Batch
    ) -> tuple[Progress, Tensor, RecurrentState]:
        """A rate that is a number is an input, so that changing it compiles nothing."""
        own, rate = copy(optimizer), None
        if not callable(own.learning_rate):
            own.learning_rate, rate = None, np.array(own.learning_rate, np.float32)

        def step(progress: Progress, batch: Batch, rate: Tensor | None) -> Any:
            if refusal := next(filter(None, (self._roles[x].refusal for x in self.trained)), None):
                raise UnsupportedError(refusal)
            watch(own.learning_rate)
            current, (key, next_key) = copy(own), seeded.split(progress.key)
            current.learning_rate = own.learning_rate if rate is None else rate
            with differentiating():
                weights, done = list(map(watched, progress.trained)), Pass(key, training=True)
                loss, *results = self._scored(weights, progress.statistics, batch, done)
                gradients = pull_back([loss], [asarray(1, loss.dtype)], weights)
            weights, state = stepped(
                current, progress.trained, list(map(_by_use, gradients)), progress.optimizer
            )
            weights = list(map(constrained, map(self._roles.__getitem__, self.trained), weights))
            statistics = list(map(done.updates.get, self.statistics, progress.statistics))
            return Progress(weights, statistics, state, next_key), *results

        return self._run(repr(own), step, progress, batch, rate)  # type: ignore[no-any-return]

    def test(
        self, weights: Sequence[Any], statistics: Sequence[Any], batch: Batch
    ) -> tuple[Tensor, RecurrentState]:
        def step(weights: Sequence[Tensor], statistics: Sequence[Tensor], batch: Batch) -> Any:
            return self._scored(weights, statistics, batch, Pass())[1:]

        return self._run("test", step, weights, statistics, batch)  # type: ignore[no-any-return]

    def call(
        self, statistics: Sequence[Any], inputs: Sequence[Any], key: Tensor
    ) -> tuple[list[Tensor], RecurrentState, list[Tensor]]:
        """The outputs in training mode, and the next state and statistics."""

        def step(statistics: list[Tensor], inputs: list[Tensor], key: Tensor) -> Any:
            done = Pass(key, training=True)
            outputs, state = self._forward(dict(zip(self.statistics, statistics, strict=True)), inputs, done)
            return outputs, state, list(map(done.updates.get, self.statistics, statistics))

        return self._run("call", step, statistics, inputs, key)  # type: ignore[no-any-return]

    def _forward(
        self, given: Mapping[Variable, Tensor], inputs: Sequence[Tensor], done: Pass
    ) -> tuple[Sequence[Tensor], RecurrentState]:
        state = CONTEXT.get().trace
        assert state is not None
        state.parameters |= {variable: (x.node, variable.content) for variable, x in given.items()}
        with passing(done):
            outputs = self._network.function(*inputs)
        if unseen := done.roles.keys() - self._roles.keys():
            raise UnsupportedError(
                f"{unseen.pop().name!r} is used only in training, which is not implemented."
            )
        count = len(self._network.output_names)
        return outputs[:count], [stopped(x) for x in outputs[count:]]

    def _scored(
        self, weights: Sequence[Tensor], statistics: Sequence[Tensor], batch: Batch, done: Pass
    ) -> tuple[Tensor, Tensor, RecurrentState]:
        """The loss, the sums and the next state."""
        assert self._objective
        trained = dict(zip(self.trained, weights, strict=True))
        outputs, state = self._forward(
            trained | dict(zip(self.statistics, statistics, strict=True)), batch.inputs, done
        )
        if not (self._objective.has_loss or done.losses):
            raise InputError('compile needs a loss, as in loss="mse", unless a layer calls add_loss.')
        for function in self._objective.functions():
            watch(function)
        loss, logs = self._objective.logs(outputs, done.masks, batch.targets, batch.weights)
        loss, samples = sum(penalties_of(done, trained), loss), batch.inputs[0].shape[0]
        logs = {"loss": mean_of(loss, samples), **logs}
        logs |= {name: mean_of(reductions.mean(x), x.size) for name, x in done.metrics.items()}
        ends = itertools.pairwise([0, *itertools.accumulate(x.sums.size for x in logs.values())])
        self._layouts[done.training] = [(name, slice(*next(ends)), x.result) for name, x in logs.items()]
        return loss, concat([stopped(x.sums) for x in logs.values()], 0), state

    def _run(self, kind: Hashable, step: Callable[..., Any], *given: Any) -> Any:
        arrays: list[Any] = []
        key = kind, signature(given, arrays)
        inputs: list[Any] = (
            list(map(np.asarray, arrays)) if self._takes_text else [placed(x, self._backend) for x in arrays]
        )

        def build() -> Compiled:
            like = kind, signature(given, [], with_shapes=False)
            family = self._cache.families.setdefault(like, Family(self._backend, self._threads))
            specs = [(x.shape, x.dtype) for x in inputs]
            return family.compiled(lambda *tensors: step(*with_arrays(given, tensors)), specs)[0]  # type: ignore[no-any-return]

        compiled = self._cache.find(key) or self._cache.add(key, build)
        if not self._takes_text:
            return compiled(inputs)
        results = iter(compiled.executable.run(inputs))  # as no tensor holds strings
        return map_leaves(lambda _: asarray(next(results), copy=True), compiled.layout)
