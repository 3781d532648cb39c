"""Packing: a matrix cut into panels, each of them contiguous, in the order that a tile reads them."""

import math

from kernlet.compiler.ir.nodes import Value
from kernlet.compiler.launch import divide_up, flat_offset
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder
from kernlet.compiler.target import Target
from kernlet.compiler.views import View, merge
from kernlet.graph.core import Shape
from kernlet.graph.extents import is_symbolic, least, most, typical

BAND_ROWS = 16  # no more than the hardware can follow as streams; for a transpose, a cache line


def packed_shape(matrices: View, width: int) -> Shape:
    *batch, depth, columns = matrices.shape
    return math.prod(batch), divide_up(columns, width), depth, width


def stays_in_cache(target: Target, packed: View) -> bool:
    return typical(packed.buffer.size) <= target.level2_bytes // 2


def pack(target: Target, matrices: View, output: View) -> Launch:
    """(..., depth, columns) to `packed_shape`. The columns that fill up the last panel are zero."""
    k = SimdBuilder("pack", target)
    batches, panels, depth, width = output.shape
    *batch_axes, depth_axis, column_axis = matrices.axes
    source, result = k.bind(matrices), k.bind(output, "write")
    work = output.size * 6 // k.lanes

    # A small matrix is shared out by panels, as its product is, so that each core reads what it packed.
    # In a large one, a unit takes a few rows through all the panels, and so reads in order.
    band_rows, run_panels = (most(1, depth), 1) if stays_in_cache(target, output) else (BAND_ROWS, panels)
    bands, runs = most(1, divide_up(depth, band_rows)), panels // run_panels
    # Sizes are launch arguments, so that one kernel packs most of a model's weights.
    units, start, stop = k.unit_items(batches * bands * runs, work)
    panel_count, band_count, run_count = map(k.extent, (panels, bands, runs))
    band_size, run_size, steps, depth_stride = map(
        k.extent, (band_rows, run_panels, depth, depth_axis.stride)
    )
    remainder = column_axis.extent % width
    with k.loop(stop, start=start) as item:
        batch = item // run_count // band_count
        first_step, last_step = k.share(item // run_count % band_count, band_size, steps)
        first_panel, last_panel = k.share(item % run_count, run_size, panel_count)

        def copy_band(panel: Value, columns: int) -> None:
            first = flat_offset(k, batch, merge(batch_axes)) + panel * (width * column_axis.stride)
            with k.loop(last_step, start=first_step) as step:
                for column in range(0, width, k.lanes):
                    count, value = least(k.lanes, columns - column), k.vector(0)
                    if is_symbolic(count) or count > 0:
                        offset = first + step * depth_stride + column * column_axis.stride
                        value = k.load(source, offset, k.lanes, count, column_axis.stride)
                    k.store(result, ((batch * panel_count + panel) * steps + step) * width + column, value)

        whole = (
            k.value(column_axis.extent // width) if is_symbolic(remainder) else panel_count - bool(remainder)
        )
        with k.loop(k.minimum(last_panel, whole), start=first_panel) as panel:
            copy_band(panel, width)
        if remainder:
            with k.when(last_panel > whole):
                copy_band(whole, remainder)
    return k.launch(units, work)
