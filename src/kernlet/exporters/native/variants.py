"""A network's Artifacts for one instruction set: as few as serve all of its shapes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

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
OTHER_EXTENTS = 8192, 225, 32, 2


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
    for shapes in dict.fromkeys(tuple(sized(x, *size) for x in patterns) for size in _sizes(probe)):
        with suppress(*((InputError, UnsupportedError) if found else ())):
            inputs = traced_inputs(network, shapes)
            if general := compile_network(network, family, inputs)[1]:
                if _keeps_free(general, patterns):
                    found.append(general)
                elif not found:
                    raise InputError(
                        f"the model needs the numbers of its free extents, so its code is for one size. "
                        f"Choose that, as in --shape {','.join(map(str, shapes[0]))}."
                    )
    built = [(x.signature, x.compiled.executable) for x in found]
    variants = [Variant(signature, x.artifact, x.weights) for signature, x in built if isinstance(x, _Built)]
    return bytes(builder.machine_code.code), variants


def _sizes(probe: Probe) -> Iterator[tuple[int, int]]:
    """Each batch with each extent, from those that the model is known to take."""
    batch, extent = probe.first_size()
    batches = BATCHES if batch in (1, 2) else (batch, *BATCHES)
    return ((batch, extent) for extent in (extent, *OTHER_EXTENTS) for batch in batches)


def _keeps_free(general: General, patterns: Sequence[Sequence[int | None]]) -> bool:
    """But for the batch, whose samples can also run in turn."""
    shapes: list[Shape] = general.compiled.shapes
    pairs = (pair for x, y in zip(patterns, shapes, strict=False) for pair in zip(x[1:], y[1:], strict=True))
    return all(given is not None or is_symbolic(extent) for given, extent in pairs)
