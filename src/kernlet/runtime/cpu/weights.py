"""An Artifact's constants and weights, in the form that its kernels read."""

import hashlib
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Source, aligned, buffers_of
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.table import Table
from kernlet.support.fingerprint import fingerprint
from kernlet.support.mapped import open_mapped, write_mapped
from kernlet.support.resources import check_memory


class Block:
    """Bytes that kernels read."""

    def __init__(self, key: Callable[[], str], array: Array, home: tuple[str, int] | None = None) -> None:
        self.key, self.array = key, array  # the key is equal for equal contents
        self.home = home  # the entry of the disk cache that has it, and its number there


# By content and layout, for all that is compiled or mapped in this process.
PACKED: WeakValueDictionary[str, Block] = WeakValueDictionary()


def load_weights(
    artifact: Artifact, weights: Sequence[Source], library: Library, threads: int
) -> dict[int, Block]:
    """By buffer. What this process has packed already is not packed again, nor is what the cache has."""
    sources = artifact.sources(weights)
    keys = {
        number: f"{sources[launch.arguments[0].buffer].key()} {artifact.buffers[number].layout}"
        for number, launch in artifact.packing.items()
    }
    packed = {key: block for key in keys.values() if (block := PACKED.get(key)) is not None}
    if missing := {key: number for number, key in keys.items() if key not in packed}:
        is_lasting = any(x.is_saved for x in weights) and not any(x.is_transient for x in weights)
        if not (blocks := is_lasting and _from_disk(list(missing))):
            arrays = _pack(artifact, list(missing.values()), sources, library, threads)
            blocks = [Block(key.__str__, array) for key, array in zip(missing, arrays, strict=True)]
            if is_lasting:
                keep_on_disk(blocks)
        PACKED.update(packed := packed | dict(zip(missing, blocks, strict=True)))
    used = [number for number in buffers_of(artifact.launches) if number in sources]
    plain = {number: Block(sources[number].key, sources[number].array()) for number in used}
    return plain | {number: packed[key] for number, key in keys.items()}


def _entry(keys: Sequence[str]) -> str:
    return hashlib.sha256("\n".join([fingerprint(), *keys]).encode(errors="surrogatepass")).hexdigest()


def keep_on_disk(blocks: Sequence[Block]) -> None:
    """Each gets a home, if the cache takes them."""
    entry = _entry([block.key() for block in blocks])
    if write_mapped(entry, None, [block.array.reshape(-1).view(np.uint8) for block in blocks]):
        for number, block in enumerate(blocks):
            block.home = entry, number


def _from_disk(keys: Sequence[str]) -> list[Block] | None:
    entry = _entry(keys)
    return mapped_blocks([(key, entry, number) for number, key in enumerate(keys)])


def mapped_blocks(homes: Sequence[tuple[str, str, int]]) -> list[Block] | None:
    """From each one's key and home. None if any is gone or damaged."""
    found = {key: block for key, _, _ in homes if (block := PACKED.get(key)) is not None}
    for entry in dict.fromkeys(entry for key, entry, _ in homes if key not in found):
        numbers = {key: number for key, home, number in homes if home == entry and key not in found}
        if (mapped := open_mapped(entry)) is None or not mapped.is_intact(numbers.values()):
            return None
        found |= {key: Block(key.__str__, mapped.blocks[x], (entry, x)) for key, x in numbers.items()}
    PACKED.update(found)
    return [found[key] for key, _, _ in homes]


def _pack(
    artifact: Artifact, wanted: Sequence[int], sources: dict[int, Source], library: Library, threads: int
) -> list[Array]:
    """In one block and in the order of use, so that reading ahead of one layer's weights finds the next's."""
    sizes = [aligned(artifact.buffers[number].size) for number in wanted]
    check_memory(sum(sizes), "packing the weights")
    parts = np.split(buffers.allocate(sum(sizes)), np.cumsum(sizes[:-1], dtype=np.intp))
    unpacked: dict[int, Array] = {}
    for number, part in zip(wanted, parts, strict=True):
        launch, addresses = artifact.packing[number], [0] * len(artifact.buffers)
        if (source := launch.arguments[0].buffer) not in unpacked:  # as it is for each slab of a product
            unpacked = {source: sources[source].array()}
        addresses[source], addresses[number] = buffers.address(unpacked[source]), buffers.address(part)
        table, count = Table(artifact.buffers, [launch], [[(0, 1, 0, 1)]]), threads if launch.parallel else 1
        words = table.words(np.zeros(1, np.intp), library, count, 0, 0, addresses)
        table.runner(words, library, 0, count)()
    return parts
