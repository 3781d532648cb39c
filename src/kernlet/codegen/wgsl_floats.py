"""WGSL functions that hold floats to IEEE 754 where the language does not.

A driver may assume that there is no NaN, take a subnormal for 0, and reorder arithmetic, which would undo the
careful rounding in exp and its relatives. It can do none of that to integers, so these go through the bits.
"""

from collections.abc import Iterable, Iterator
from string import Template

# Each is a signature and a result. $f, $i, $u and $b are types of $n lanes.
_FUNCTIONS = {
    # The driver cannot know that this changes nothing, so it cannot look through it.
    "opaque": ("(x: $f) -> $f", "bitcast<$f>(bitcast<$u>(x) + $u(given.zero))"),
    "size_bits": ("(x: $f) -> $i", "bitcast<$i>(x) & $i(0x7fffffff)"),
    "is_nan": ("(x: $f) -> $b", "size_bits$n(x) > $i(0x7f800000)"),
    "are_numbers": ("(x: $f, y: $f) -> $b", "max(size_bits$n(x), size_bits$n(y)) <= $i(0x7f800000)"),
    "rank": ("(x: $f) -> $i", "select(size_bits$n(x), -size_bits$n(x), bitcast<$i>(x) < $i(0))"),
    "equal": ("(x: $f, y: $f) -> $b", "(rank$n(x) == rank$n(y)) & are_numbers$n(x, y)"),
    "not_equal": ("(x: $f, y: $f) -> $b", "!equal$n(x, y)"),
    "less": ("(x: $f, y: $f) -> $b", "(rank$n(x) < rank$n(y)) & are_numbers$n(x, y)"),
    "less_equal": ("(x: $f, y: $f) -> $b", "(rank$n(x) <= rank$n(y)) & are_numbers$n(x, y)"),
    "unless_nan": ("(z: $f, x: $f, y: $f) -> $f", "select(select(z, y, is_nan$n(y)), x, is_nan$n(x))"),
    "minimum": ("(x: $f, y: $f) -> $f", "unless_nan$n(min(x, y), x, y)"),
    "maximum": ("(x: $f, y: $f) -> $f", "unless_nan$n(max(x, y), x, y)"),
    # A quotient may be 2.5 units off in the last place. A whole one is made exact, as it may become an index.
    "snapped": ("(q: $f, x: $f, y: $f) -> $f", "select(q, round(q), equal$n(round(q) * y, x))"),
    # Nothing at all is promised for a divisor above 2^126, so both sides are then made smaller.
    "shrunk": ("(x: $f, y: $f) -> $f", "opaque$n(select(x, x * 0.25, size_bits$n(y) > $i(0x7e800000)))"),
    "divide": ("(x: $f, y: $f) -> $f", "snapped$n(opaque$n(shrunk$n(x, y) / shrunk$n(y, y)), x, y)"),
    "to_bool": ("(x: $f) -> $b", "size_bits$n(x) > $i(0)"),
    "clamped": (
        "(x: $f) -> $i",
        "select($i(max(x, $f(-2147483648.0))), $i(2147483647), x >= $f(2147483648.0))",
    ),
    "to_i32": ("(x: $f) -> $i", "select(clamped$n(x), $i(0), is_nan$n(x))"),
}
GUARDED = {"equal", "not_equal", "less", "less_equal", "minimum", "maximum", "divide"}  # opcodes


def definitions(used: Iterable[tuple[str, int]]) -> Iterator[str]:
    """Of these functions at these numbers of lanes, and of those that they call."""
    wanted = set(used)
    for name, (signature, result) in reversed(_FUNCTIONS.items()):  # each calls only earlier ones
        for lanes in sorted(lanes for other, lanes in wanted if other == name):
            wanted.update((other, lanes) for other in _FUNCTIONS if f"{other}$n" in result)
            scalars = {"f": "f32", "i": "i32", "u": "u32", "b": "bool"}
            types = {
                key: scalar if lanes == 1 else f"vec{lanes}<{scalar}>" for key, scalar in scalars.items()
            }
            yield Template(f"fn {name}$n{signature} {{ return {result}; }}").substitute(types, n=lanes)
