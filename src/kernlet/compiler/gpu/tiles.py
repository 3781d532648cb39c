"""How a product is cut into workgroups, from a model of what each way costs on the target."""

import functools
import itertools
from typing import NamedTuple

from kernlet.compiler.gpu.launch import VECTOR, WARP
from kernlet.compiler.launch import FLOAT_BYTES, divide_up
from kernlet.compiler.target import GpuTarget

# Costs are cycles of one multiprocessor. These are round figures for recent GPUs, not measurements.
LANES = 128  # multiply-adds in a cycle
LOCAL_LOAD = 2.0  # multiply-adds that a float from local memory displaces
FLOATS_PER_CYCLE = 8  # from the level 2 cache
LATENCY = 600  # of such a load
LAUNCH = 4000
REGISTER_FILE = 65536
OTHER_REGISTERS = 48  # that a thread needs beside its sums and what it multiplies them by
MOST_FETCHES = 4  # vectors of one factor that a thread holds on their way to local memory


class Tile(NamedTuple):
    """A workgroup's threads form a grid. Each sums a few rows by a few columns, `depth` terms at a time."""

    threads_down: int
    threads_across: int
    thread_rows: int
    thread_columns: int
    depth: int
    splits: int = 1  # parts of the depth, each with workgroups of its own

    @property
    def threads(self) -> int:
        return self.threads_down * self.threads_across

    @property
    def rows(self) -> int:
        return self.threads_down * self.thread_rows

    @property
    def columns(self) -> int:
        return self.threads_across * self.thread_columns

    @property
    def local_bytes(self) -> int:
        return (self.rows * pitch(self.depth) + self.depth * pitch(self.columns)) * FLOAT_BYTES


def pitch(width: int) -> int:
    """Rows in local memory are padded, so that a column's vectors lie in different banks."""
    return width + VECTOR


def _fits(target: GpuTarget, tile: Tile) -> bool:
    fetches = [side * tile.depth / (VECTOR * tile.threads) for side in (tile.rows, tile.columns)]
    return (
        max(WARP, tile.rows, tile.depth) <= tile.threads <= target.threads
        and tile.thread_rows * tile.thread_columns <= target.registers
        and tile.local_bytes <= target.local_bytes
        and 1 <= min(fetches) <= max(fetches) <= MOST_FETCHES
    )


@functools.cache
def _tiles(target: GpuTarget) -> list[Tile]:
    shapes = ((1, 4), (2, 4), (4, 4), (8, 4), (8, 8))
    choices = itertools.product((4, 8, 16, 32), (4, 8, 16), shapes, (8, 16, 32))
    tiles = (Tile(down, across, *shape, depth) for down, across, shape, depth in choices)
    return [tile for tile in tiles if _fits(target, tile)]


@functools.lru_cache(1024)
def choose_tile(target: GpuTarget, batches: int, rows: int, depth: int, columns: int) -> Tile:
    def cost(tile: Tile) -> float:
        workgroups = batches * divide_up(rows, tile.rows) * divide_up(columns, tile.columns) * tile.splits
        each = divide_up(workgroups, target.multiprocessors)
        sums, operands = tile.thread_rows * tile.thread_columns, tile.thread_rows + tile.thread_columns
        resident = min(each, REGISTER_FILE // (tile.threads * (sums + VECTOR * operands + OTHER_REGISTERS)))
        # With fewer threads than lanes, some lanes idle. Loads overlap the arithmetic, but not entirely.
        arithmetic = (
            each
            * tile.threads
            * tile.depth
            * (sums + LOCAL_LOAD * operands)
            / min(LANES, resident * tile.threads)
        )
        loads = each * tile.depth * (tile.rows + tile.columns) / FLOATS_PER_CYCLE
        waits = divide_up(each, resident) * LATENCY
        turn = max(arithmetic, loads, waits) + (arithmetic + loads + waits) / 8
        total = divide_up(depth, tile.depth * tile.splits) * turn + waits
        if tile.splits > 1:
            partial_sums = 2 * tile.splits * batches * rows * columns
            total += LAUNCH + partial_sums / (FLOATS_PER_CYCLE * target.multiprocessors)
        return total

    few_outputs = batches * rows * columns < target.multiprocessors * target.threads * target.registers
    splits = (1, 2, 4, 8, 16, 32) if few_outputs else (1,)
    return min((tile._replace(splits=count) for count in splits for tile in _tiles(target)), key=cost)
