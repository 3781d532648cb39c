"""An Artifact's constants and weights, in the form that its kernels read."""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Launch, Source, aligned, buffers_of
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.table import Table
from kernlet.support.resources import check_memory

UNPACKED_BYTES = 2**21  # of weights that are made from their recipes, and packed in one call


class Block:
    """Bytes that kernels read."""

    def __init__(self, key: Callable[[], str], array: Array, home: tuple[str, int] | None = None) -> None:
        self.key, self.array = key, array  # the key is equal for equal contents
        self.home = home  # the entry of the disk cache that has it, and its number there


# By content and layout, for all that is compiled or mapped in this process.
PACKED: WeakValueDictionary[str, Block] = WeakValueDictionary()


def load_weights(
    artifact: Artifact,
    weights: Sequence[Source],
    library: Library,
    threads: int,
    obtain: Callable[[Sequence[str], Callable[[], list[Block]]], list[Block]] | None = None,
) -> dict[int, Block]:
    """By buffer. What this process has packed already is not packed again, nor what `obtain` has at hand."""
    sources = artifact.sources(weights)
    keys = {
        number: f"{sources[launch.arguments[0].buffer].key()} {artifact.buffers[number].layout}"
        for number, launch in artifact.packing.items()
    }
    packed = {key: block for key in keys.values() if (block := PACKED.get(key)) is not None}
    if missing := {key: number for number, key in keys.items() if key not in packed}:
        pack = partial(_pack, artifact, missing, sources, library, threads)
        blocks = obtain(list(missing), pack) if obtain else pack()
        PACKED.update(packed := packed | dict(zip(missing, blocks, strict=True)))
    used = [number for number in buffers_of(artifact.launches) if number in sources]
    plain = {number: Block(sources[number].key, sources[number].array()) for number in used}
    return plain | {number: packed[key] for number, key in keys.items()}


def _pack(
    artifact: Artifact, wanted: dict[str, int], sources: dict[int, Source], library: Library, threads: int
) -> list[Block]:
    """In one block and in the order of use, so that reading ahead of one layer's weights finds the next's."""
    sizes = [aligned(artifact.buffers[number].size) for number in wanted.values()]
    check_memory(sum(sizes), "packing the weights")
    parts = np.split(buffers.allocate(sum(sizes)), np.cumsum(sizes[:-1], dtype=np.intp))
    addresses = [0] * len(artifact.buffers)
    launches: list[Launch] = []
    unpacked: dict[int, Array] = {}

    def run() -> None:
        table = Table(artifact.buffers, launches, [[(0, len(launches), 0, 1)]])
        count = threads if any(x.parallel for x in launches) else 1
        words = table.words([0], library, count, 0, 0, addresses)
        table.runner(words, library, 0, count)()

    for number, part in zip(wanted.values(), parts, strict=True):
        launch = artifact.packing[number]
        if (source := launch.arguments[0].buffer) not in unpacked:  # as it is for each slab of a product
            if sum(x.nbytes for x in unpacked.values()) > UNPACKED_BYTES:
                run()
                unpacked, launches = {}, []
            unpacked[source] = sources[source].array()
        addresses[source], addresses[number] = buffers.address(unpacked[source]), buffers.address(part)
        launches.append(launch)
    run()
    return [Block(partial(str, key), part) for key, part in zip(wanted, parts, strict=True)]
