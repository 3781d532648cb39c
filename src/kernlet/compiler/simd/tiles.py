"""The shape of a product's register tile, from a model of what each shape costs on the target."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from kernlet.compiler.launch import divide_up
from kernlet.compiler.target import Target
from kernlet.graph.extents import is_symbolic

# Costs are in multiply-adds. Loads run beside those, but are not free, least of all from the level 2 cache.
LEFT_LOAD = 0.1
RIGHT_LOAD = 0.3
LOAD_SLOTS = 1.4  # with fewer multiply-adds than this for each load, the loads set the pace
ROW_ADDRESS = 8  # finding a pixel's line in the image takes a division
SCATTERED_LOAD = 0.7  # rows that are no constant distance apart each have an address to advance
SPILL = 1.5  # with no register to spare, LLVM often keeps one of the sums in memory
MOST_COLUMNS = 64  # in a tile of one row, which waits for its weights, and whose panels threads share out
SUMS_SHARE = 0.75  # of the registers. With more, a long epilogue such as GELU made a tile a third slower
MOST_ROWS = 14  # each may need an address register
LANE_SUM = 8  # the cost of summing a vector's lanes

Form: TypeAlias = Literal["plain", "paired", "narrow"]


class Tile(NamedTuple):
    rows: int
    vectors: int
    line: int = 0  # if set, a tile stays within one line of the image, which has this many pixels

    def count(self, rows: int) -> int:
        """How many tiles cover a run of rows."""
        return (
            rows // self.line * divide_up(self.line, self.rows) if self.line else divide_up(rows, self.rows)
        )


def is_narrow(target: Target, channels: int, depth: int, columns: int) -> bool:
    """Whether vectors had better go along the depth, which comes in runs of that many channels."""
    if is_symbolic(channels, columns) or channels % target.lanes or 2 * columns > target.lanes:
        return False
    return columns * (depth // target.lanes + LANE_SUM) < depth


def choose_tile(
    target: Target,
    runs: Sequence[int],
    row_bytes: int,
    depth: int,
    columns: int,
    line: int,
    loads_jump: bool,
    form: Form = "plain",
) -> Tile:
    """The tile that covers runs of these many rows soonest. A run of one row makes it matrix-vector.

    `line` is given where addresses jump after every so many rows, as at the edge of a padded image.
    `loads_jump` says that the left matrix's do, and not only the result's.
    """
    # Rows whose addresses agree in their low bits compete for the ways of one set of the level 1 cache.
    way_bytes = target.level1_bytes // target.level1_ways
    most_rows = min(MOST_ROWS, (target.level1_ways - 1) * way_bytes // math.gcd(row_bytes, way_bytes))

    is_paired = form == "paired"

    def vectors_of(tile: Tile) -> int:
        return columns if form == "narrow" else tile.vectors

    def spare_registers(tile: Tile) -> int:
        # Beside the sums: a row of the panel, unless each vector is used just once, and one left value.
        operands = (vectors_of(tile) if tile.rows > 1 else 1) + (1 if target.fused_multiply_add else 2)
        return target.registers - operands * (2 if is_paired else 1) - tile.rows * vectors_of(tile)

    def fits(tile: Tile) -> bool:
        has_room = (
            spare_registers(tile) >= 0 and tile.rows * vectors_of(tile) <= target.registers * SUMS_SHARE
        )
        return has_room and tile.rows <= (tile.line or min(runs))

    def cost(tile: Tile) -> float:
        arithmetic = max(
            tile.rows * (vectors := vectors_of(tile)), target.chains, LOAD_SLOTS * (tile.rows + vectors)
        )
        step = arithmetic + LEFT_LOAD * tile.rows + RIGHT_LOAD * vectors
        step += SPILL if target.fused_multiply_add and not is_paired and not spare_registers(tile) else 0
        step += SCATTERED_LOAD * tile.rows if loads_jump and not tile.line else 0
        addresses = ROW_ADDRESS * tile.rows if line and not tile.line else 0
        panels = divide_up(columns, tile.vectors * target.lanes)
        return sum(map(tile.count, runs)) * panels * (depth * step + addresses)

    tiles = (
        Tile(rows, vectors, kept)
        for rows in range(1, most_rows + 1)
        for vectors in {"plain": range(1, target.chains + 1), "paired": [2], "narrow": [1]}[form]
        for kept in (0, line)
        if rows > 1 or vectors * target.lanes <= MOST_COLUMNS
    )
    return min(filter(fits, tiles), key=cost)
