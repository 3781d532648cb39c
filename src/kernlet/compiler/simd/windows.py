"""Depthwise conv and pooling, fused with the conv or elementwise group that makes their image.

Channels do not mix here, so a unit takes one panel of them, for a band of rows. It makes that band of the
image in scratch memory, with its padding round it, and slides the window over it while it is in cache. In
an inverted residual block, the wide expanded image never exists as a whole.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernlet.compiler.formula import Epilogue, Formula
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Index, Memory, Value
from kernlet.compiler.launch import FLOAT_BYTES, Columns, Matrix, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, SimdBuilder, work_per_vector
from kernlet.compiler.simd.products import Packer, Product
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import Node
from kernlet.graph.extents import Free, is_symbolic, least, lowest, most, named, typical
from kernlet.graph.movement import Pad
from kernlet.graph.products import Depthwise, Pool, Window

PANEL_VECTORS = 2  # where no conv's tile decides it
HALO_SHARE = 8  # neighbouring bands both make the rows between them: at most one row in this many
HALO_STEPS = 8  # and after a deep conv fewer, so that those cost each vector at most this many steps
UNROLLED_TAPS = 9
FREE_RUN = 7  # outputs in a run, where the width is free. Longer ones would waste more of a narrow image


@dataclass(frozen=True)
class Geometry:
    window: Window
    height: int  # of the image, without its padding
    width: int
    top: int  # padding
    left: int
    right: int
    fill: float
    output_height: int
    output_width: int

    @property
    def padded_width(self) -> int:
        return self.left + self.width + self.right

    def band_pixels(self, band_rows: int) -> list[int]:
        """How many pixels of the image each band needs, leaving out bands that see only padding."""
        if is_symbolic(self.height, self.width, self.top, self.output_height, band_rows):
            return [self.width * named(Free("rows", typical(band_rows)))]  # one row or more
        counts = []
        for first in range(0, self.output_height, band_rows):
            start = first * self.window.strides[0] - self.top
            stop = start + self.window.reach(0, min(band_rows, self.output_height - first))
            counts.append((min(stop, self.height) - max(start, 0)) * self.width)
        return [count for count in counts if count > 0] or [self.width]


def sliding_window(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    k = SimdBuilder("window", target)
    epilogue, source = Epilogue(k, group, views), group.source
    anchor = epilogue.anchor
    assert source is not None and isinstance(anchor.op, Depthwise | Pool)
    images, height, width, channels = *source.root.shape[:3], int(source.root.shape[3])
    padding = group.padding.op if group.padding else Pad(((0, 0),) * 4)
    assert isinstance(padding, Pad)
    _, (top, _), sides, _ = padding.widths
    geometry = Geometry(anchor.op.window, height, width, top, *sides, padding.value, *anchor.shape[1:3])

    band_rows = _band_rows(target, geometry, source)
    producer: Product | Formula
    if source.anchor:
        runs = geometry.band_pixels(band_rows)
        producer = Product(k, source, views, pack, runs, padded_output=any(sides))
        panel_width = producer.width
    else:
        producer = Formula(k, source, views, images * height * width, channels)
        panel_width = min(PANEL_VECTORS, divide_up(channels, k.lanes)) * k.lanes
    bands, panels = divide_up(geometry.output_height, band_rows), divide_up(channels, panel_width)

    image, panel = k.unit // (bands * panels), k.unit % panels
    first_row, last_row = k.share(k.unit // panels % bands, band_rows, geometry.output_height)
    band = _Band(k, geometry, band_rows, panel, panel_width, channels)
    band.make(producer, image, first_row, last_row)
    weights = pack(anchor, panel_width) if isinstance(anchor.op, Depthwise) else None
    band.slide(epilogue, weights, Matrix.bind(k, output, channels, "write"), image, first_row, last_row)

    taps = geometry.window.size[0] * geometry.window.size[1]
    work = anchor.size * (taps + work_per_vector(group)) // k.lanes
    if isinstance(producer, Product):
        work += images * height * width * producer.work_per_row
    return k.launch(images * bands * panels, work, group.members())


def _band_rows(target: Target, geometry: Geometry, source: Group) -> int:
    """As many output rows as keep the band, and what it is made from, in the level 2 cache."""
    window, channels = geometry.window, int(source.root.shape[-1])
    row_floats = geometry.padded_width * PANEL_VECTORS * target.lanes
    if source.anchor:
        row_floats += source.anchor.inputs[0].size // (source.root.shape[0] * geometry.height)
        cached = target.level2_bytes // 2
    else:
        cached = target.level1_bytes
    rows = cached // (row_floats * FLOAT_BYTES * window.strides[0])
    panels = divide_up(channels, PANEL_VECTORS * target.lanes)
    rows = least(rows, divide_up(geometry.output_height * panels, FEWEST_UNITS))
    halo = window.reach(0) - window.strides[0]
    depth = typical(math.prod(source.anchor.inputs[1].shape[:-1])) if source.anchor else 0
    share = max(HALO_SHARE, depth // HALO_STEPS) if source.anchor else 2
    rows = most(rows, 1, divide_up(halo * share, window.strides[0]))
    return most(divide_up(geometry.output_height, divide_up(geometry.output_height, rows)), 1)


class _Band:
    """Padded rows of one panel of the image, in scratch memory: (plane, row, column, channel in the plane).

    Where a vector fills a cache line, each has a plane of its own, which the window then reads in order.
    """

    def __init__(
        self, k: SimdBuilder, geometry: Geometry, rows: int, panel: Value, panel_width: int, channels: int
    ) -> None:
        self.k, self.geometry = k, geometry
        self.panel, self.panel_width, self.channels = panel, panel_width, channels
        self.plane_width = k.lanes if k.lanes * FLOAT_BYTES >= k.target.line_bytes else panel_width
        self.pixels = geometry.window.reach(0, rows) * geometry.padded_width
        self.run = _run_length(k.target, geometry)
        # Where the image may be narrower than a run, that reads on past the band.
        self.may_overhang = lowest(geometry.output_width) < self.run
        spare = geometry.window.reach(1, self.run) * self.may_overhang
        self.start = k.reserve_scratch((self.pixels + spare) * panel_width)

    def offset(self, row: Index, column: Index, channel: Index) -> Index:
        """`channel` counts from the panel's first, and starts a vector."""
        across = channel * self.pixels if self.plane_width < self.panel_width else channel
        return self.start + (row * self.geometry.padded_width + column) * self.plane_width + across

    def make(self, producer: Product | Formula, image: Value, first_row: Value, last_row: Value) -> None:
        k, geometry, window = self.k, self.geometry, self.geometry.window
        top = first_row * window.strides[0] - geometry.top  # the image's row that is first in the band
        rows = (last_row - first_row - 1) * window.strides[0] + window.reach(0)
        start = k.maximum(top, 0)
        stop = k.maximum(k.minimum(top + rows, geometry.height), start)

        with k.loop(rows) as row:
            self._fill(row, 0, geometry.left)
            self._fill(row, geometry.left + geometry.width, geometry.padded_width)
            with k.when((top + row < 0) | (top + row >= geometry.height)):
                self._fill(row, geometry.left, geometry.left + geometry.width)

        # Pixels are numbered through the whole batch. Each row of the band skips the padding at its sides.
        image_top = image * geometry.height
        skip = geometry.left + geometry.right

        def keep(pixel: Value, column: Index, value: Value) -> None:
            origin = self.offset(0 - image_top - top, geometry.left, column - self.panel * self.panel_width)
            k.store(
                k.kernel.scratch, (pixel + pixel // geometry.width * skip) * self.plane_width + origin, value
            )

        first_pixel, last_pixel = ((image_top + row) * geometry.width for row in (start, stop))
        if isinstance(producer, Product):
            for pixel, vector, value in producer.tiles(first_pixel, last_pixel, self.panel):
                keep(pixel, vector.first, value)
        else:
            for vectors in k.panel_vectors(self.panel, self.panel_width, self.channels):
                with k.loop(last_pixel, start=first_pixel) as pixel:
                    for vector in vectors:
                        keep(pixel, vector.first, producer.result(pixel, vector, {}))

    def _fill(self, row: Value, start: int, stop: int) -> None:
        k = self.k
        if start != stop:
            with k.loop(stop, start=start) as column:
                for channel in range(0, self.panel_width, k.lanes):
                    k.store(k.kernel.scratch, self.offset(row, column, channel), k.vector(self.geometry.fill))

    def slide(
        self,
        epilogue: Epilogue,
        weights: View | None,
        result: Matrix,
        image: Value,
        first_row: Value,
        last_row: Value,
    ) -> None:
        """Neighbouring outputs of a row share their loads, so a tile is a run of them, one vector wide."""
        k, geometry, run = self.k, self.geometry, self.run
        taps = k.bind(weights) if weights else None
        function = epilogue.anchor.op.function if isinstance(epilogue.anchor.op, Pool) else "add"
        bias = epilogue.take_bias() if function == "add" else None
        first_channel = self.panel * self.panel_width
        is_large = typical(epilogue.anchor.size) * FLOAT_BYTES > k.target.level2_bytes and result.is_dense
        for plane, present in self._planes():
            with (
                k.loop(last_row, start=first_row) as row,
                k.loop(divide_up(geometry.output_width, run)) as position,
            ):
                first = k.minimum(position * run, most(geometry.output_width - run, 0))
                first_pixel = (image * geometry.output_height + row) * geometry.output_width + first
                for index in range(run if is_large else 0):
                    below = result.offset(first_pixel + index + geometry.output_width, first_channel + plane)
                    k.prefetch_run(result.memory, below, present)
                for (vector,) in k.vectors(present, plane):
                    columns = Columns(first_channel + vector.first, vector.width)
                    start = bias.load(0, columns) if bias else k.neutral(function, epilogue.anchor)
                    sums = self._sums(function, taps, row - first_row, first, [start] * run, vector.first)
                    placed = [
                        (first_pixel + least(index, geometry.output_width - 1), columns, total)
                        for index, total in enumerate(sums)
                    ]
                    # What overhangs goes to the last pixel, before that gets its own.
                    for finished in epilogue.apply_all(placed[:: -1 if self.may_overhang else 1]):
                        result.store(*finished)

    def _planes(self) -> Iterator[Columns]:
        """Loops over the panel's. The body is built again for a last one that is narrower."""
        k, width = self.k, self.plane_width
        present = k.minimum(self.channels - self.panel * self.panel_width, self.panel_width)
        whole = present // width
        if self.channels >= width:
            with k.loop(whole) as plane:
                yield Columns(plane * width, width)
        if self.channels % width:
            with k.when(whole * width < present):
                yield Columns(whole * width, self.channels % width)

    def _sums(
        self,
        function: str,
        taps: Memory | None,
        row: Value,
        first: Value,
        starts: list[Value],
        channel: Index,
    ) -> list[Value]:
        k, window = self.k, self.geometry.window
        (height, width), sums = window.size, list(map(k.variable, starts))
        # Each column of the band that the run meets, with the outputs and window columns that meet there.
        meetings = defaultdict(list)
        for index, x in itertools.product(range(len(sums)), range(width)):
            meetings[index * window.strides[1] + x * window.dilations[1]].append((sums[index], x))

        for y in _tap_rows(k, window):
            first_tap = (self.panel * height + y) * width
            weights = (
                [k.load(taps, (first_tap + x) * self.panel_width + channel, k.lanes) for x in range(width)]
                if taps
                else []
            )
            for column, users in sorted(meetings.items()):
                offset = self.offset(
                    row * window.strides[0] + y * window.dilations[0],
                    first * window.strides[1] + column,
                    channel,
                )
                value = k.load(k.kernel.scratch, offset, k.lanes)
                for total, x in users:
                    before = k.read(total)
                    k.assign(
                        total,
                        k.multiply_add(value, weights[x], before)
                        if taps
                        else apply_function(k, function, before, value),
                    )
        return [k.read(total) for total in sums]


def _tap_rows(k: SimdBuilder, window: Window) -> Iterator[Index]:
    if window.size[0] * window.size[1] <= UNROLLED_TAPS:
        yield from range(window.size[0])
    else:
        with k.loop(window.size[0]) as y:
            yield y


def _run_length(target: Target, geometry: Geometry) -> int:
    """The registers hold the sums, a row of the window's weights and one input."""
    longest = min(max(4, target.registers - geometry.window.size[1] - 3), 14)
    if is_symbolic(width := geometry.output_width):
        return min(longest, FREE_RUN)
    return min(range(min(width, longest), 0, -1), key=lambda run: divide_up(width, run) * (max(run, 6) + 1))
