"""ELF object files, joined into code that runs wherever it is loaded.

A kernel refers only to its own constants, and only by their distance. So this is all that linking takes, and
loading needs neither LLVM nor the system's tools.
"""

import struct
from typing import NamedTuple

_HEADER = struct.Struct("<40xQ12xH")  # where the table of sections starts, and how many it has
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<4xBxHQ8x")
_RELOCATION = struct.Struct("<QIIq")
_PROGRAM_BITS, _SYMBOLS, _RELOCATIONS = 1, 2, 4  # types of section
_IS_LOADED, _FUNCTION = 2, 2
_PAGE_BITS = 12

_X86_PC32 = 2
_ARM_PREL32, _ARM_PAGE = 261, 275
# An instruction that takes the low bits of an address, over the size of what it loads.
_ARM_LOW_BITS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


class _Section(NamedTuple):
    type: int
    flags: int
    start: int
    size: int
    link: int
    target: int  # the section that its relocations change
    alignment: int


def link(code: bytearray, content: bytes) -> int:
    """Adds an object file that has one function, and gives where that lies."""
    table, count = _HEADER.unpack_from(content)
    sections = [_Section(*x) for x in _SECTION.iter_unpack(content[table:][: count * _SECTION.size])]

    def data(section: _Section) -> bytes:
        return content[section.start : section.start + section.size]

    starts = {}
    for number, section in enumerate(sections):
        if section.type == _PROGRAM_BITS and section.flags & _IS_LOADED:
            code += bytes(-len(code) % max(section.alignment, 1))
            starts[number] = len(code)
            code += data(section)
    symbols = [
        x for section in sections if section.type == _SYMBOLS for x in _SYMBOL.iter_unpack(data(section))
    ]
    for section in sections:
        if section.type == _RELOCATIONS and section.target in starts:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(data(section)):
                _, home, value = symbols[symbol]
                assert home in starts, "a kernel calls a library"
                _relocate(code, kind, starts[section.target] + offset, starts[home] + value + addend)
    return int(next(starts[home] + value for kind, home, value in symbols if kind & 15 == _FUNCTION))


def _relocate(code: bytearray, kind: int, place: int, target: int) -> None:
    (word,) = struct.unpack_from("<I", code, place)
    if kind in (_X86_PC32, _ARM_PREL32):
        word = (target - place) & 0xFFFFFFFF
    elif kind == _ARM_PAGE:
        pages = (target >> _PAGE_BITS) - (place >> _PAGE_BITS)
        word |= (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    else:
        word |= (target % (1 << _PAGE_BITS) >> _ARM_LOW_BITS[kind]) << 10
    struct.pack_into("<I", code, place, word)
