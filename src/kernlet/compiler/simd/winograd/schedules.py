"""Winograd's convs: one kernel that keeps its points in cache, or a kernel on each side of a matmul."""

import itertools
from collections.abc import Mapping
from contextlib import ExitStack

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Index, Value
from kernlet.compiler.launch import FLOAT_BYTES, Columns, Matrix, divide_up, flat_offset
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, SimdBuilder, work_per_vector
from kernlet.compiler.simd.products import Packer, Product
from kernlet.compiler.simd.winograd.transforms import Keeper, Tile
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import FLOAT32, Input, Node
from kernlet.graph.extents import typical
from kernlet.graph.products import MatMul, Pool
from kernlet.graph.winograd import FromPoints, ToPoints, WinogradConv, count_points, count_tiles

POINT_WORK = 10  # vector operations to transform a vector
PLAIN_VECTORS = 2
# A doubt costs three kernels a whole second run. Rounding from such a pixel's squares stays near 1e-4.
HARMLESS_SQUARES = 2.0**20
BLOCK_TILES = 12  # which the usual register tiles divide. Twice as many read the weights half as often


def to_points(target: Target, node: Node, image: View, output: View) -> Launch:
    k, (_, tiles, channels) = SimdBuilder("to_points", target), output.shape
    assert isinstance(node.op, ToPoints)
    points, work = Matrix.bind(k, output, channels, "write"), output.size * POINT_WORK // k.lanes
    units, start, stop = k.unit_items(tiles, work)
    with k.loop(stop, start=start) as tile:
        Tile(k, node.op.tiling, node.op.result, tile).to_points(image, points, tile, tiles)
    return k.launch(units, work, [node])


def from_points(
    target: Target, group: Group, views: Mapping[Node, View], output: View, error: View
) -> Launch:
    """It sets the error word where its result cannot be trusted."""
    k = SimdBuilder("from_points", target)
    epilogue = Epilogue(k, group, views)
    op, (products,) = epilogue.anchor.op, epilogue.anchor.inputs
    assert isinstance(op, FromPoints)
    _, tiles, channels = products.shape
    points = Matrix.bind(k, views[products], channels)
    keep = _stored(epilogue, Matrix.bind(k, output, channels, "write"))
    work = (products.size * POINT_WORK + output.size * work_per_vector(group)) // k.lanes

    units, start, stop = k.unit_items(tiles, work)
    with k.loop(stop, start=start) as tile:
        is_doubtful = Tile(k, op.tiling, op.result, tile).from_points(
            points, tile, tiles, keep, HARMLESS_SQUARES
        )
        k.fail_if(is_doubtful, error)
    return k.launch(units, work, group.members())


def winograd_conv(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    """A unit takes a block of tiles, and then pools them if a pool follows."""
    k = SimdBuilder("winograd", target)
    epilogue = Epilogue(k, group.source or group, views)
    conv, (image, weights) = epilogue.anchor, map(views.__getitem__, epilogue.anchor.inputs)
    assert isinstance(conv.op, WinogradConv)
    tiling, (inputs, outputs) = conv.op.tiling, weights.shape[2:]
    points, tiles = count_points(tiling), count_tiles(tiling, conv.shape)
    pitch = divide_up(max(inputs, outputs), k.lanes) * k.lanes
    longest = min(target.level2_bytes // 2 // (points * pitch * FLOAT_BYTES), typical(tiles) // FEWEST_UNITS)
    block = BLOCK_TILES * (2 if longest >= 2 * BLOCK_TILES else 1)
    plane = block + 1  # an odd number of rows, so that points do not compete for the same sets of the cache

    # Each point's products overwrite the point before it.
    planes = k.in_scratch((points + 1, plane, pitch))
    spread, mixed = planes.narrow(0, 1, points + 1).narrow(2, 0, inputs), planes.narrow(2, 0, outputs)
    matmul = MatMul()(left := Input(spread.shape, FLOAT32)(), Input((points, inputs, outputs), FLOAT32)())
    product = Product(
        k, Group(matmul, anchor=matmul), {left: spread}, lambda _, n: pack(conv, n), [block], False
    )
    before, after = (Matrix.bind(k, view, view.shape[-1], "write") for view in (spread, mixed))
    result = made = Matrix.bind(k, output, outputs, "write")
    if group.source:
        made = Matrix.bind(
            k, k.in_scratch((tiling[0].outputs * tiling[1].outputs, outputs)), outputs, "write"
        )
    keep = _stored(epilogue, made, is_whole=made is result)

    start, stop = k.share(k.unit, block, k.extent(tiles))
    with k.loop(stop - start) as row:
        Tile(k, tiling, conv.shape, start + row).to_points(image, before, row, plane)
    with k.loop(points) as point, k.loop(product.panels) as panel:
        first = point * plane
        for finished in product.tiles(
            first, first + k.maximum(stop - start, product.tile.rows), panel, point
        ):
            after.store(*finished)
    with k.loop(stop - start) as row:
        tile = Tile(k, tiling, conv.shape, start + row)
        with k.when(tile.from_points(after, row, plane, keep)):
            _convolve_plainly(tile, image.patches(conv.op.window), weights, keep)
        if group.source:
            _pool(tile, made, Epilogue(k, group, views), result)
    work = tiles * points * (product.work_per_row + 2 * pitch * POINT_WORK // k.lanes)
    return k.launch(divide_up(tiles, block), work, group.members())


def _stored(epilogue: Epilogue, result: Matrix, is_whole: bool = True) -> Keeper:
    """The result is the conv's whole image, or has one tile of it."""

    def keep(tile: Tile, y: Index, x: Index, vector: Columns, total: Value) -> None:
        value = epilogue.apply(pixel := tile.number(y, x), vector, total)
        result.store(pixel if is_whole else y * tile.across.outputs + x, vector, value)

    return keep


def _convolve_plainly(tile: Tile, patches: View, weights: View, keep: Keeper) -> None:
    """A register tile is one of its rows. Pixels past the image's edge repeat the last."""
    k, (rows, columns), (*depth_axes, filters) = tile.k, tile.inside(), weights.axes
    pixels, taps, count = k.bind(patches), k.bind(weights), tile.across.outputs
    kept = Matrix.bind(k, k.in_scratch((count, PLAIN_VECTORS * k.lanes)), PLAIN_VECTORS * k.lanes, "write")
    with k.loop(rows) as y:
        starts = [
            flat_offset(k, tile.number(y, k.minimum(columns - 1, x)), patches.axes[:3]) for x in range(count)
        ]
        for vectors in k.vectors(tile.channels, group=PLAIN_VECTORS):
            slots = {vector: Columns(place * k.lanes, k.lanes) for place, vector in enumerate(vectors)}
            sums = {(x, vector): k.variable(k.vector(0)) for x in range(count) for vector in vectors}
            with ExitStack() as loops:
                offset = place = k.value(0)
                for own, axis in zip(depth_axes, patches.axes[3:], strict=True):
                    step = loops.enter_context(k.loop(own.extent))
                    offset, place = offset + step * axis.stride, place + step * own.stride
                for (x, vector), total in sums.items():
                    value = k.load(pixels, starts[x] + offset, k.lanes, stride=0)
                    weight = k.load(
                        taps, place + vector.first * filters.stride, k.lanes, vector.width, filters.stride
                    )
                    k.assign(total, k.multiply_add(value, weight, k.read(total)))
            for (x, vector), total in sums.items():
                kept.store(x, slots[vector], k.read(total))
            with k.loop(columns) as column:  # a loop, so that the epilogue's code stays short
                for vector, slot in slots.items():
                    keep(tile, y, column, vector, kept.load(column, slot))


def _pool(tile: Tile, source: Matrix, epilogue: Epilogue, result: Matrix) -> None:
    """The windows that lie side by side in one tile."""
    k, pool, (rows, columns) = tile.k, epilogue.anchor, tile.inside()
    assert isinstance(pool.op, Pool)
    (down, across), (_, height, width, _) = pool.op.window.size, pool.shape
    with k.loop(rows // down) as y, k.loop(columns // across) as x:
        line = tile.image * height + tile.y(0) // down + y
        k.assume_quotient(pixel := line * width + tile.x(0) // across + x, width, line)
        for (vector,) in k.vectors(tile.channels):
            total = k.neutral(pool.op.function, pool)
            for row, column in itertools.product(range(down), range(across)):
                value = source.load((y * down + row) * tile.across.outputs + x * across + column, vector)
                total = apply_function(k, pool.op.function, total, value)
            result.store(pixel, vector, epilogue.apply(pixel, vector, total))
