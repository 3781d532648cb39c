"""Winograd's convs: one kernel that keeps its points in cache, or a kernel on each side of a matmul."""

from collections.abc import Mapping

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.launch import FLOAT_BYTES, Matrix, divide_up, flat_offset
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, SimdBuilder, work_per_vector
from kernlet.compiler.simd.products import Packer, Product
from kernlet.compiler.simd.transforms import Tile
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import FLOAT32, Input, Node
from kernlet.graph.extents import typical
from kernlet.graph.products import Conv, MatMul
from kernlet.graph.winograd import FromPoints, ToPoints, WinogradConv, count_points, count_tiles

POINT_WORK = 10  # vector operations to transform a vector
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
    points, result = Matrix.bind(k, views[products], channels), Matrix.bind(k, output, channels, "write")
    work = (products.size * POINT_WORK + output.size * work_per_vector(group)) // k.lanes

    units, start, stop = k.unit_items(tiles, work)
    with k.loop(stop, start=start) as tile:
        k.fail_if(
            Tile(k, op.tiling, op.result, tile).from_points(points, tile, tiles, epilogue, result), error
        )
    return k.launch(units, work, group.members())


def winograd_conv(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    """A unit takes a block of tiles. Each point's products overwrite the point before it."""
    k = SimdBuilder("winograd", target)
    epilogue = Epilogue(k, group, views)
    conv, (image, weights) = epilogue.anchor, map(views.__getitem__, epilogue.anchor.inputs)
    assert isinstance(conv.op, WinogradConv)
    tiling, (inputs, outputs) = conv.op.tiling, weights.shape[2:]
    points, tiles = count_points(tiling), count_tiles(tiling, conv.shape)
    pitch = divide_up(max(inputs, outputs), k.lanes) * k.lanes
    longest = min(target.level2_bytes // 2 // (points * pitch * FLOAT_BYTES), typical(tiles) // FEWEST_UNITS)
    block = BLOCK_TILES * (2 if longest >= 2 * BLOCK_TILES else 1)
    plane = block + 1  # an odd number of rows, so that points do not compete for the same sets of the cache

    planes = k.in_scratch((points + 1, plane, pitch))
    spread, mixed = planes.narrow(0, 1, points + 1).narrow(2, 0, inputs), planes.narrow(2, 0, outputs)
    matmul = MatMul()(left := Input(spread.shape, FLOAT32)(), Input((points, inputs, outputs), FLOAT32)())
    product = Product(
        k, Group(matmul, anchor=matmul), {left: spread}, lambda _, n: pack(conv, n), [block], False
    )
    before, after = (Matrix.bind(k, view, view.shape[-1], "write") for view in (spread, mixed))
    result = Matrix.bind(k, output, outputs, "write")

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
        with k.when(tile.from_points(after, row, plane, epilogue, result)):
            _convolve_plainly(tile, image, weights, epilogue, result)
    work = tiles * points * (product.work_per_row + 2 * pitch * POINT_WORK // k.lanes)
    return k.launch(divide_up(tiles, block), work, group.members())


def _convolve_plainly(tile: Tile, image: View, weights: View, epilogue: Epilogue, result: Matrix) -> None:
    """For the few tiles with extreme values, so it is short and not quick."""
    k, op = tile.k, epilogue.anchor.op
    assert isinstance(op, Conv)
    pixels, taps, patches = k.bind(image), k.bind(weights), image.patches(op.window)
    *depth_axes, column = weights.axes
    for y, x in tile.pixels():
        pixel = tile.number(y, x)
        first = flat_offset(k, pixel, patches.axes[:3])
        for (vector,) in k.vectors(tile.channels):
            total = k.variable(k.vector(0))
            with k.loop(weights.size // column.extent) as step:
                value = k.load(pixels, first + flat_offset(k, step, patches.axes[3:]), k.lanes, stride=0)
                place = flat_offset(k, step, depth_axes) + vector.first * column.stride
                weight = k.load(taps, place, k.lanes, vector.width, column.stride)
                k.assign(total, k.multiply_add(value, weight, k.read(total)))
            result.store(pixel, vector, epilogue.apply(pixel, vector, k.read(total)))
