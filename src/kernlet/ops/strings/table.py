"""A dict from tokens to ids that can look up an array of spans at once."""

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import INT32, Array

_WORD = 8  # bytes
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(_WORD + 1)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Knuth's multiplicative hash
_SLOTS_PER_TOKEN = 8  # at least, so under 1 token in 16 finds its slot taken


class _Keys(NamedTuple):
    """A token's first word, its last if it has more, and its size. These are all of a token of two words."""

    heads: Array
    tails: Array
    sizes: Array

    def slots(self, bits: int) -> Array:
        mixed = self.tails * _MIXER
        mixed ^= self.heads
        mixed ^= mixed >> np.uint64(32)  # a product carries only upwards
        mixed *= _MIXER
        mixed >>= np.uint64(64 - bits)
        return mixed.view(np.int64)


class _Index(NamedTuple):
    bits: int
    owners: Array  # of each slot, its entry. The last entry is for empty slots, and matches nothing
    keys: _Keys  # of each entry
    ids: Array
    is_shared: Array  # whether other entries want its slot


class TokenTable:
    """A slot holds the first token that wants it, as vocabularies begin with the most frequent.

    What a slot cannot settle goes to the dict, so no answer rests on a hash.
    """

    def __init__(self, ids: dict[bytes, int], unknown: int) -> None:
        self._ids, self._unknown = ids, unknown

    def find(self, tokens: Iterable[bytes]) -> Array:
        return np.fromiter(map(self._ids.get, tokens, repeat(self._unknown)), INT32)

    def find_spans(self, data: bytes, starts: Array, sizes: Array) -> Array:
        index, keys = self._index, _keys(data, starts, sizes)
        entries = index.owners.take(keys.slots(index.bits)).astype(np.intp)
        matches = index.keys.heads.take(entries) == keys.heads
        matches &= index.keys.tails.take(entries) == keys.tails
        matches &= index.keys.sizes.take(entries) == sizes
        ids = (index.ids.take(entries) - self._unknown) * matches + self._unknown
        doubts = np.flatnonzero(matches & (sizes > 2 * _WORD) | ~matches & index.is_shared.take(entries))
        bounds = zip(starts[doubts].tolist(), sizes[doubts].tolist(), strict=True)
        ids[doubts] = self.find([data[start : start + size] for start, size in bounds])
        return np.asarray(ids)

    @cached_property
    def _index(self) -> _Index:
        count = len(self._ids)
        sizes = np.array([*map(len, self._ids), 0])
        keys = _keys(b"".join(self._ids), np.cumsum(sizes) - sizes, sizes)
        sizes[-1] = -1
        bits = max(count * _SLOTS_PER_TOKEN, 1).bit_length()
        slots, firsts, claims = np.unique(keys.slots(bits)[:-1], return_index=True, return_counts=True)
        owners, is_shared = np.full(1 << bits, count, INT32), np.zeros(count + 1, bool)
        owners[slots], is_shared[firsts] = firsts, claims > 1
        return _Index(bits, owners, keys, np.array([*self._ids.values(), self._unknown], INT32), is_shared)


def _keys(data: bytes, starts: Array, sizes: Array) -> _Keys:
    words: Array = np.ndarray(len(data) + 1, "<u8", data + bytes(_WORD), strides=(1,))  # one at every byte
    heads = words[starts] & _MASKS.take(sizes, mode="clip")
    tails, long = np.zeros_like(heads), np.flatnonzero(sizes > _WORD)
    tails[long] = words[starts[long] + sizes[long] - _WORD]
    return _Keys(heads, tails, sizes)
