"""A network's Artifacts for one instruction set: as few as serve all of its shapes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kernlet.backends.contract import Backend
from kernlet.backends.cpu.machine_code import MachineCode
from kernlet.backends.cpu.machines import Machine
from kernlet.compiler.pipeline import optimized
from kernlet.engine.families import General
from kernlet.exporters.host_steps import refuse_host_steps
from kernlet.formats.network import Network
from kernlet.graph.core import Array, Graph, Shape
from kernlet.graph.extents import is_symbolic
from kernlet.graph.parameters import snapshot, weights_in
from kernlet.model.compiling import compile_network, network_family
from kernlet.model.probing import Probe, traced_inputs
from kernlet.runtime.artifact import Artifact, Source
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.formulas import Signature
from kernlet.runtime.model.interface import sized
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.resources import default_threads

BATCHES = 1, 8
# Code for one size may hold only for those like it: for long rows or short ones, for odd sides or even ones.
LONG = 8192
OTHER_EXTENTS = LONG, 225, 32, 2
MOST_MIXTURES = 8  # of inputs whose first axis is 1 with those where it is more

Pattern: TypeAlias = Sequence[int | None]


class Variant(NamedTuple):
    signature: Signature
    artifact: Artifact  # without its code
    weights: list[Source]


class _Built(Executable):
    def __init__(self, artifact: Artifact, weights: list[Source]) -> None:
        self.artifact, self.weights = artifact, weights

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        raise AssertionError("it may be for another processor")

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        raise AssertionError("it may be for another processor")


class _Builder(Backend):
    """Nothing is speculative, as no compiler will be there to fall back on."""

    has_free_extents = True

    def __init__(self, machine: Machine) -> None:
        self._target, self.machine_code = machine.target, MachineCode(machine)

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        graph = optimized(graph, self._target, speculate=False).graph
        refuse_host_steps(graph, self._target, "a native export", "your own program")
        weights = weights_in(graph)
        _, values = snapshot(variable for weight in weights for variable in weight.variables)
        artifact = self.machine_code.artifact(graph, default_threads())._replace(code={})
        return _Built(artifact, [weight.source(values) for weight in weights])


def variants_of(network: Network, probe: Probe, machine: Machine) -> tuple[bytes, list[Variant]]:
    """After the code that they share."""
    builder = _Builder(machine)
    family, found = network_family(network, builder, None), list[General]()
    patterns = [spec.shape or () for spec in network.inputs]
    for shapes in dict.fromkeys(_shapes(patterns, probe)):
        try:
            _, general = compile_network(network, family, traced_inputs(network, shapes))
        except (InputError, UnsupportedError):
            if not found:  # the first is known to fit the model
                raise
            continue
        if general is None:
            continue
        pinned = _pinned_axes(general, patterns)
        if probe.independent:  # its samples can run in turn
            pinned.discard(0)
        if not pinned:
            found.append(general)
        elif not found or (0 in pinned and not any(map(_has_free_batch, found))):
            example = sized(patterns[0], *probe.first_size())
            raise InputError(
                f"the model needs the numbers of its free extents, so its code is for one size. "
                f"Choose that, as in --shape {','.join(map(str, example))}."
            )
    built = [(x.signature, x.compiled.executable) for x in found]
    variants = [Variant(signature, x.artifact, x.weights) for signature, x in built if isinstance(x, _Built)]
    return bytes(builder.machine_code.code), variants


def _shapes(patterns: Sequence[Pattern], probe: Probe) -> Iterator[tuple[Shape, ...]]:
    """Each batch with each extent, starting from those that the model is known to take."""
    first_batch, first_extent = probe.first_size()
    sizes = [*([] if first_batch in (1, 2) else [first_batch]), *BATCHES]
    batches = [[size] * len(patterns) for size in sizes]
    if not probe.independent:  # the first axes are like any other
        each = ((BATCHES[-1] + number, 1) for number in range(len(patterns)))
        batches += map(list, itertools.islice(itertools.product(*each), MOST_MIXTURES))
        batches += [[LONG + number * step for number in range(len(patterns))] for step in (1, 0)]
    for extent, row in itertools.product((first_extent, *OTHER_EXTENTS), batches):
        yield tuple(sized(pattern, batch, extent) for pattern, batch in zip(patterns, row, strict=True))


def _pinned_axes(general: General, patterns: Sequence[Pattern]) -> set[int]:
    """Free ones whose numbers it needs. A batch of one has code of its own anyway."""
    return {
        axis
        for pattern, shape in zip(patterns, general.compiled.shapes, strict=False)
        for axis, (given, extent) in enumerate(zip(pattern, shape, strict=True))
        if given is None and not is_symbolic(extent) and (axis, extent) != (0, 1)
    }


def _has_free_batch(general: General) -> bool:
    return any(is_symbolic(*shape[:1]) for shape in general.compiled.shapes)
