"""An Artifact's constants and weights, in the form that its kernels read."""

from collections.abc import MutableMapping, Sequence

from kernlet.runtime.artifact import Array, Artifact, Source, aligned, buffers_of
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool
from kernlet.runtime.cpu.table import Table


def load_weights(
    artifact: Artifact,
    weights: Sequence[Source],
    library: Library,
    pool: Pool,
    threads: int,
    shared: MutableMapping[str, Array],
) -> dict[int, Array]:
    """By buffer. What is `shared` already, by another shape or from before a change, is not packed again."""
    sources = artifact.sources(weights)
    keys = {
        number: f"{sources[launch.arguments[0].buffer].key()} {artifact.buffers[number].layout}"
        for number, launch in artifact.packing.items()
    }
    packed = {key: memory for key in keys.values() if (memory := shared.get(key)) is not None}
    missing = {key: number for number, key in keys.items() if key not in packed}
    # In one block and in the order of use, so that reading ahead of one layer's weights finds the next's.
    sizes = [aligned(artifact.buffers[number].size) for number in missing.values()]
    block, start = buffers.allocate(sum(sizes)), 0
    unpacked: dict[int, Array] = {}
    for (key, number), size in zip(missing.items(), sizes, strict=True):
        launch, packed[key] = artifact.packing[number], block[start : (start := start + size)]
        if (source := launch.arguments[0].buffer) not in unpacked:  # as it is for each slab of a product
            unpacked = {source: sources[source].array()}
        addresses = {source: buffers.address(unpacked[source]), number: buffers.address(packed[key])}
        table = Table([launch], addresses, library, pool, threads)
        table.runner([(0, 1, 0, 1)])()
        shared[key] = packed[key]
    plain = {number: sources[number].array() for number in buffers_of(artifact.launches) if number in sources}
    return plain | {number: packed[key] for number, key in keys.items()}
