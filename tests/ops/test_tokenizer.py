"""Texts that are tokenised in bulk get the ids that `bytes.split` and a dict give them one by one."""

import random
import tracemalloc

import numpy as np
import pytest

from kernlet.formats.keras.layers.text import SPLITTERS, STANDARDIZERS
from kernlet.ops.strings import table, tokenizer, tokens
from kernlet.ops.strings.table import TokenTable
from kernlet.ops.strings.tokenizer import Tokenizer

# Every byte but NUL, characters of each length, and runs that make tokens on both sides of 8 and 16 bytes.
PARTS = [bytes([code]) for code in range(1, 256)] + [*map(str.encode, [*"ä猫🐈 \n", "a", "A" * 7])] * 40
UNKNOWN = 1


def column(texts):
    return np.array(texts, object).reshape(-1, 1)


def ids_by_row(cutter, texts, ids, most=None):
    pieces = cutter.ids(column(texts), TokenTable(ids, UNKNOWN), most)
    return [row.tolist() for found, counts in pieces for row in np.split(found, np.cumsum(counts))[:-1]]


@pytest.mark.parametrize("split", SPLITTERS)
@pytest.mark.parametrize("standardize", STANDARDIZERS)
@pytest.mark.parametrize("widths", [None, range(1, 3), (3, 1), (2, 90)], ids=str)
def test_any_bytes_in_any_pieces(split, standardize, widths, monkeypatch):
    monkeypatch.setattr(tokenizer, "_PIECE_BYTES", 200)
    monkeypatch.setattr(tokenizer, "_FEWEST_BYTES", 0)
    generator = random.Random(0)
    texts = [b"".join(generator.choices(PARTS, k=generator.choice([0, 1, 3, 40]))) for _ in range(200)]
    texts += [b"a\0a \0", *[b""] * 500, b"a " * 300, *[b"?"] * 300, b"\xe7\x8c", b"\xab"]
    clean, cut = STANDARDIZERS[standardize], SPLITTERS[split]
    rows = [tokens.ngrams(cut(clean(text)), widths or [1]) for text in texts]
    ids = {token: id_ for id_, token in enumerate(sorted({x for row in rows for x in row})[::2], 2)}
    cutter = Tokenizer(clean, cut, widths, cleans_bytewise=True)
    assert cutter.most_tokens(column(texts)) == max(map(len, rows))
    for most in (None, 0, 1, 5):
        expected = [[ids.get(token, UNKNOWN) for token in row[:most]] for row in rows]
        assert ids_by_row(cutter, texts, ids, most) == expected


@pytest.mark.parametrize("mixer", [table._MIXER, np.uint64(0)], ids=["spread", "one_slot"])
def test_tokens_that_differ_in_one_byte_are_told_apart(mixer, monkeypatch):
    monkeypatch.setattr(table, "_MIXER", mixer)
    known = [b"a" * size for size in range(30, 0, -2)] + [b"b\0"]
    asked = [
        b"a" * left + middle + b"a" * right
        for left in range(16)
        for right in range(16)
        for middle in (b"a", b"b")
    ]
    asked += [b"b\0", b"b\0\0", b""]
    sizes = np.array([*map(len, asked)])
    for ids in ({token: id_ for id_, token in enumerate(known, 2)}, {known[0]: 2}, {}):
        found = TokenTable(ids, UNKNOWN).find_spans(b"".join(asked), np.cumsum(sizes) - sizes, sizes)
        assert found.tolist() == [ids.get(token, UNKNOWN) for token in asked]


def test_one_long_text_costs_the_short_ones_no_memory():
    texts = column([b"a b"] * 5000 + [b"word " * 100_000 + b"x" * 500_000] + [b"b a"] * 5000)
    cutter = Tokenizer(bytes.lower, bytes.split, (1, 2), cleans_bytewise=True)
    tracemalloc.start()
    try:
        total = sum(len(ids) for ids, _ in cutter.ids(texts, TokenTable({b"a": 2}, UNKNOWN)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 3 * 10_000 + 200_001
    assert peak < 32e6  # a few 64-bit indices for each of its million bytes
