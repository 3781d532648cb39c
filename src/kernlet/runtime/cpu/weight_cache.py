"""Packed weights in the disk cache, from which processes map them."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kernlet.runtime.cpu.weights import PACKED, Block
from kernlet.support.fingerprint import fingerprint
from kernlet.support.mapped import open_mapped, write_mapped
from kernlet.support.write_behind import write_behind


def _entry(keys: Sequence[str]) -> str:
    return hashlib.sha256("\n".join([fingerprint(), *keys]).encode(errors="surrogatepass")).hexdigest()


def keep_on_disk(blocks: Sequence[Block]) -> None:
    """Each gets a home, if the cache takes them."""
    entry = _entry([block.key() for block in blocks])
    if write_mapped(entry, None, [block.array.reshape(-1).view(np.uint8) for block in blocks]):
        for number, block in enumerate(blocks):
            block.home = entry, number


def through_disk(keys: Sequence[str], pack: Callable[[], list[Block]]) -> list[Block]:
    entry = _entry(keys)
    if (blocks := mapped_blocks([(key, entry, number) for number, key in enumerate(keys)])) is None:
        write_behind(partial(keep_on_disk, blocks := pack()), sum(x.array.nbytes for x in blocks))
    return blocks


def mapped_blocks(homes: Sequence[tuple[str, str, int]]) -> list[Block] | None:
    """From each one's key and home. None if any is gone or damaged."""
    found = {key: block for key, _, _ in homes if (block := PACKED.get(key)) is not None}
    for entry in dict.fromkeys(entry for key, entry, _ in homes if key not in found):
        numbers = {key: number for key, home, number in homes if home == entry and key not in found}
        if (mapped := open_mapped(entry)) is None or not mapped.is_intact(numbers.values()):
            return None
        found |= {key: Block(partial(str, key), mapped.blocks[x], (entry, x)) for key, x in numbers.items()}
    PACKED.update(found)
    return [found[key] for key, _, _ in homes]
