"""Packing: a matrix cut into panels, each of them contiguous, in the order that a tile reads them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from kernlet.compiler.ir.nodes import Value
from kernlet.compiler.launch import divide_up, flat_offset
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder, is_parallel, items_per_unit
from kernlet.compiler.target import Target
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.core import DType, Shape
from kernlet.graph.extents import is_symbolic, least, most, typical

BAND_ROWS = 16  # no more than the hardware can follow as streams; for a transpose, a cache line


def packed_shape(matrices: Shape, width: int) -> Shape:
    *batch, depth, columns = matrices
    return math.prod(batch), divide_up(columns, width), depth, width


def stays_in_cache(target: Target, packed: View) -> bool:
    return typical(packed.buffer.size) <= target.level2_bytes // 2


def pack(target: Target, matrices: View, output: View) -> Launch:
    """(..., depth, columns) to `packed_shape`. The columns that fill up the last panel are zero."""
    batches, panels, depth, width = output.shape
    *batch_axes, depth_axis, column_axis = matrices.axes
    work = output.size * 6 // target.lanes

    # A small matrix is shared out by panels, as its product is, so that each core reads what it packed.
    # In a large one, a unit takes a few rows through all the panels, and so reads in order.
    band_rows, run_panels = (most(1, depth), 1) if stays_in_cache(target, output) else (BAND_ROWS, panels)
    bands, runs = most(1, divide_up(depth, band_rows)), panels // run_panels
    size = items_per_unit(items := batches * bands * runs, work)
    sizes = (
        size,
        items,
        column_axis.extent // width,
        panels,
        bands,
        runs,
        band_rows,
        run_panels,
        depth,
        depth_axis.stride,
    )

    form = tuple(merge(batch_axes)), width, column_axis.extent % width, column_axis.stride
    launch = (_packer.__wrapped__ if matrices.is_free else _packer)(target, matrices.dtype, *form)
    units = divide_up(items, size)
    return replace(
        launch,
        views=(matrices, output),
        extents=(*sizes, *launch.extents[len(sizes) :]),
        units=units,
        parallel=is_parallel(units, work),
    )


@functools.lru_cache(64)
def _packer(
    target: Target, dtype: DType, batch_axes: Sequence[Axis], width: int, remainder: int, stride: int
) -> Launch:
    """The other sizes are launch arguments, so that one kernel packs most of a model's weights."""
    k = SimdBuilder("pack", target)
    source, result = k.bind(View.allocate((), dtype)), k.bind(View.allocate((), dtype), "write")
    size, items, whole, panels, bands, runs, band_rows, run_panels, depth, depth_stride = (
        k.extent(0) for _ in range(10)
    )
    start, stop = k.share(k.unit, size, items)
    with k.loop(stop, start=start) as item:
        batch = item // runs // bands
        first_step, last_step = k.share(item // runs % bands, band_rows, depth)
        first_panel, last_panel = k.share(item % runs, run_panels, panels)

        def copy_band(panel: Value, columns: int) -> None:
            first = flat_offset(k, batch, batch_axes) + panel * (width * stride)
            with k.loop(last_step, start=first_step) as step:
                for column in range(0, width, k.lanes):
                    count, value = least(k.lanes, columns - column), k.vector(0)
                    if is_symbolic(count) or count > 0:
                        value = k.load(
                            source, first + step * depth_stride + column * stride, k.lanes, count, stride
                        )
                    k.store(
                        result,
                        ((batch * panels + panel) * depth + step) * width + column,
                        value,
                        min(width, k.lanes),
                    )

        with k.loop(k.minimum(last_panel, whole), start=first_panel) as panel:
            copy_band(panel, width)
        if remainder:
            with k.when(last_panel > whole):
                copy_band(whole, remainder)
    return k.launch(0, 0)
