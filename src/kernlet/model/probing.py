"""What a file does not say about its model, found by tracing it at made-up input sizes."""

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from kernlet.engine.captures.checks import Captures
from kernlet.engine.compiled import captures_of
from kernlet.engine.context import Trace, changed
from kernlet.engine.tracing import trace
from kernlet.formats.custom import CustomFunctionError
from kernlet.formats.network import Network
from kernlet.graph.core import BOOL, UNKNOWN, DType, Graph, Node, Shape
from kernlet.graph.extents import is_same, is_symbolic
from kernlet.graph.free_shapes import trace_freely
from kernlet.graph.samples import has_batch_axis, large_batch, largest_tensor, treats_samples_alone
from kernlet.runtime.model.batching import default_batch_size
from kernlet.runtime.model.inputs import held_dtype
from kernlet.runtime.model.interface import TensorSpec, sized, specs_as_json, state_shape
from kernlet.runtime.model.predictor import Fact
from kernlet.support.errors import InputError, KernletError, ModelFormatError

# For free extents other than the batch. The first two survive deep stacks of unpadded convolutions and halve
# evenly seven times, as skip connections need. The rest are for models that reshape a free axis.
_EXTENTS = (384, 768, 2520, 5040, *range(1, 33), 64)
# The later ones are for a model that has the batch size of its training written into a reshape.
_BATCHES = (2, 1, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256)


class _Trial(NamedTuple):
    batch: int
    extent: int
    graph: Graph


class Probe:
    """Traces only when asked. A model that takes none of the made-up sizes may still take a real one."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._problem: InputError | None = None
        self._captures: Captures | None = None
        self._calls_custom_code = False
        self._shapes = [spec.shape for spec in network.inputs if spec.shape is not None]
        self._has_ranks = len(self._shapes) == len(network.inputs)
        self._has_free_extents = any(None in shape[1:] for shape in self._shapes)

    def is_current(self) -> bool:
        """Whether what the `custom` functions read is still as it was when they were traced."""
        return self._captures is None or self._captures.is_current()

    def check(self) -> None:
        """Raise what `predict` would raise for every input."""
        if self.network.refusal is not None:
            raise self.network.refusal
        is_open = self._has_free_extents or not self._has_ranks
        if is_open and not self.network.independent_samples:
            return  # a graph may take only some sizes, and trying them all is slow
        if self._first is None and not is_open:
            if isinstance(self._problem, CustomFunctionError):
                raise self._problem
            raise ModelFormatError(
                f"the model's layers do not fit together: {self._problem}"
            ) from self._problem

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        names = self.network.output_names
        with suppress(KernletError):
            if self.network.refusal is None and (first := self._first):
                second = self._general or self._second or first
                return tuple(map(self._agreed, names, first.graph.outputs, second.graph.outputs))
        return tuple(map(self._declared, names))

    @cached_property
    def batched(self) -> bool:
        """Whether the first axis of every input and output counts samples."""
        if (
            self._general
            and self._shapes[0][:1] == (None,)
            and has_batch_axis(self._general.graph, self._general.graph.inputs[0].shape[0])
        ):
            return True
        first, second = self._first, self._second
        if first is None or second is None or first.batch == second.batch:
            return False
        return has_batch_axis(first.graph, first.batch) and has_batch_axis(second.graph, second.batch)

    @cached_property
    def independent(self) -> bool:
        """Whether each sample's outputs are shown to be its own, so that a batch may be split and padded."""
        return self.network.independent_samples and self._treats_samples_alone()

    @cached_property
    def separable(self) -> bool:
        """The same for a graph model, which promises nothing, and may fail in any way at made-up sizes."""
        with suppress(KernletError):
            return not self.network.measures and self._treats_samples_alone()
        return False

    def _treats_samples_alone(self) -> bool:
        if not self.batched:
            return False
        assert self._first
        first, large = self._first, large_batch(self._first.graph)
        sizes = [
            size
            for size in (large, large * first.batch, first.batch + 1, 2 * first.batch)
            if size > first.batch
        ]
        more = self._first_that_fits(sizes, [first.extent])
        return more is not None and treats_samples_alone(first.graph, more.graph)

    def fact(self, name: Fact) -> Any:
        """As JSON holds it."""
        return specs_as_json(self.outputs) if name == "outputs" else getattr(self, name)

    def first_size(self) -> tuple[int, int]:
        """A batch and an extent that it takes."""
        if self._first is None:
            raise InputError(f"the model takes none of the usual sizes, so give its shapes: {self._problem}")
        return self._first[:2]

    def batch_size(self, shapes: Sequence[Shape], asked: int | None) -> int | None:
        """How many samples `predict` runs at a time. None if batches cannot be run apart from each other."""
        if self.network.state:
            return None
        if not self.network.independent_samples:
            return asked
        if not self.batched:
            return None
        size = default_batch_size(shapes, self.growth)
        return asked or (size if shapes[0][0] <= size or self.independent else None)

    @cached_property
    def growth(self) -> float:
        """The size of the largest tensor in the model, over that of its inputs."""
        if self._first is None:
            return 1
        graph = self._first.graph
        return largest_tensor(graph) / max(sum(node.size for node in graph.inputs), 1)

    @cached_property
    def _extents(self) -> Sequence[int]:
        # A free axis may have to match a fixed one of another input.
        fixed = [extent for shape in self._shapes for extent in shape[1:] if extent]
        return list(dict.fromkeys([*_EXTENTS, *fixed])) if self._has_free_extents else [1]

    @cached_property
    def _first(self) -> _Trial | None:
        if not self._has_ranks:
            return None
        if not any(shape[:1] == (None,) for shape in self._shapes):
            return self._first_that_fits([1], self._extents)
        fixed = [shape[0] for shape in self._shapes if shape and shape[0]]
        usual = _BATCHES[:2] if self._has_free_extents else _BATCHES
        return self._first_that_fits(list(dict.fromkeys([*usual, *fixed])), self._extents)

    @cached_property
    def _general(self) -> _Trial | None:
        """With a name for each free extent. None if some op needed the number itself."""
        if (first := self._first) is None or self._calls_custom_code:  # which expects plain integers
            return None
        shapes = [sized(shape, *first[:2]) for shape in self._shapes]
        free = {
            (number, axis)
            for number, shape in enumerate(self._shapes)
            for axis, x in enumerate(shape)
            if x is None
        }

        def general(shapes: list[Shape]) -> Graph:
            with changed(trace=Trace()):
                return trace(self.network.function, traced_inputs(self.network, shapes))

        graph, shapes, _ = trace_freely(general, shapes, free, set())
        return (
            first._replace(graph=graph) if free and all(is_symbolic(shapes[x][y]) for x, y in free) else None
        )

    @cached_property
    def _second(self) -> _Trial | None:
        """At other sizes, so that what is free shows by differing."""
        if (first := self._first) is None or not any(None in shape for shape in self._shapes):
            return None
        # The sizes already used come last: they serve again only if the model takes no other.
        extents = sorted(self._extents, key=lambda extent: extent == first.extent)
        return self._first_that_fits([first.batch + 1, 2 * first.batch, first.batch], extents)

    def _first_that_fits(self, batches: Iterable[int], extents: Iterable[int]) -> _Trial | None:
        for extent, batch in itertools.product(extents, batches):
            shapes = [sized(shape, batch, extent) for shape in self._shapes]
            try:
                with changed(trace=(state := Trace(searches=[]))):
                    graph = trace(self.network.function, traced_inputs(self.network, shapes))
                self._captures = self._captures or captures_of(state, graph)
                self._calls_custom_code = bool(state.searches)
                return _Trial(batch, extent, graph)
            except CustomFunctionError as problem:
                self._problem = problem  # it says more than any other
            except InputError as problem:
                self._problem = self._problem or problem
        return None

    def _agreed(self, name: str, one: Node, other: Node) -> TensorSpec:
        if one.dtype == UNKNOWN or other.dtype == UNKNOWN:
            return self._declared(name)
        if len(one.shape) != len(other.shape):
            return TensorSpec(name, None, one.dtype)
        pairs = zip(one.shape, other.shape, strict=True)
        return TensorSpec(
            name, tuple(x if not is_symbolic(x) and is_same(x, y) else None for x, y in pairs), one.dtype
        )

    def _declared(self, name: str) -> TensorSpec:
        return self.network.declared_outputs.get(name) or TensorSpec(name, None, UNKNOWN)


def traced_inputs(network: Network, shapes: Sequence[Shape]) -> list[tuple[Shape, DType]]:
    """`shapes` are those of the inputs. The network takes the state after them."""
    inputs = list(zip(shapes, map(held_dtype, network.inputs), strict=True))
    # Any length will do that changes with the batch, so that outputs of that width show it as free.
    rulers = [((_EXTENTS[0] + math.prod(shapes[0][:1]),), BOOL) for _ in network.measures]
    return [*inputs, *((state_shape(spec), spec.dtype) for spec in network.state), *rulers]
