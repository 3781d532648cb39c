"""The schedules of products: how their tiles are gathered into blocks that stay in cache."""

import math
from collections import ChainMap
from collections.abc import Mapping

from kernlet.compiler.fusion import Group
from kernlet.compiler.launch import FLOAT_BYTES, Matrix, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, SimdBuilder, items_per_unit
from kernlet.compiler.simd.products import FEW_ROWS, Packer, Product, product_of
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import Graph, Node
from kernlet.graph.counting import flops
from kernlet.graph.extents import is_symbolic, least, most, typical
from kernlet.graph.parameters import is_fixed
from kernlet.graph.products import Conv, MatMul

SHORT_BLOCK_TILES = 4  # enough to use a panel again while it is in the level 1 cache
CHAIN_ROWS = 48  # in a block, which all the usual tiles divide
LONGEST_CHAIN = 8  # so that one kernel is not long in compiling


def matrix_product(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    """A unit takes a block of rows through a run of panels."""
    k = SimdBuilder("product", target)
    anchor = group.anchor
    assert anchor is not None
    batches = 1 if isinstance(anchor.op, Conv) else math.prod(anchor.inputs[1].shape[:-2])
    rows, columns = math.prod(anchor.shape[:-1]) // batches, anchor.shape[-1]
    result = Matrix.bind(k, output, columns, "write")
    product = product_of(k, group, views, pack, [rows], padded_output=len(result.row_axes) > 1)
    work = batches * rows * product.work_per_row

    block_rows, run_panels = _blocking(target, product, batches, rows)
    blocks, runs = divide_up(rows, block_rows), divide_up(product.panels, run_panels)
    total_rows, block_count, run_count = k.extent(rows), k.extent(blocks), k.extent(runs)
    if product.is_packed_by_panel and batches == 1:
        block, run = k.unit % block_count, k.unit // block_count
    else:
        block, run = k.unit // run_count, k.unit % run_count
    batch, block = (block // block_count, block % block_count) if batches != 1 else (k.value(0), block)
    start, stop = (batch * total_rows + row for row in k.share(block, k.extent(block_rows), total_rows))
    first_panel, last_panel = k.share(run, k.extent(run_panels), product.panels)
    streams = (
        [result, *product.epilogue.streams()]
        if typical(anchor.size) * FLOAT_BYTES > target.level2_bytes
        else []
    )
    with k.loop(last_panel, start=first_panel) as panel:
        for row, vector, value in product.tiles(start, stop, panel, batch, streams):
            result.store(row, vector, value)
    return k.launch(batches * blocks * runs, work, group.members())


def _blocking(target: Target, product: Product, batches: int, rows: int) -> tuple[int, int]:
    """The rows in a block and the panels in a run. One operand stays in cache while the other streams by."""
    grain = product.tile.line or product.tile.rows  # a block is a whole number of these
    grains = divide_up(rows, grain)
    # A strided conv skips some of its image, and a wide one reads each pixel for several rows.
    left_floats = typical(product.epilogue.anchor.inputs[0].size) // max(typical(batches * rows), 1)
    grain_bytes = max(1, grain * min(typical(product.depth), left_floats) * FLOAT_BYTES)
    weight_bytes = typical(product.panels * product.depth) * product.width * FLOAT_BYTES
    # Few rows would wait for the weights in their first short block, and have few others to make up for it.
    if weight_bytes <= (target.level1_bytes if typical(rows) < FEW_ROWS else target.level2_bytes // 2):
        # All the weights stay in level 2, so short blocks can write their whole rows in order.
        in_level1 = min(
            SHORT_BLOCK_TILES * product.tile.rows // grain, target.level1_bytes // 2 // grain_bytes
        )
        block_grains = most(items_per_unit(grains, rows * product.work_per_row), in_level1)
    else:
        block_grains = max(1, target.level2_bytes // 2 // grain_bytes)
    blocks = divide_up(grains, block_grains)
    block_rows = most(divide_up(grains, blocks), 1) * grain
    all_panels = product.panels * least(blocks * batches // (4 * FEWEST_UNITS), 1)  # if blocks are enough
    return block_rows, most(all_panels, items_per_unit(product.panels, block_rows * product.work_per_row))


def join_products(graph: Graph, groups: dict[Node, Group], target: Target) -> dict[Node, Group]:
    """Narrow dense layers on many rows move more than they compute. So each takes in the one before it."""

    def is_link(group: Group) -> bool:
        if not (group.anchor and group.anchor.op == MatMul() and is_fixed(weights := group.anchor.inputs[1])):
            return False
        is_plain = len(weights.shape) == 2 and weights.size and not is_symbolic(*weights.shape)
        return bool(is_plain) and typical(group.anchor.size) >= FEWEST_UNITS * CHAIN_ROWS * weights.shape[1]

    for group in (groups[node] for node in graph.nodes if node in groups and node is groups[node].anchor):
        assert group.anchor is not None
        source = groups.get(left := group.anchor.inputs[0])
        if source and graph.sole_user(left) is group.anchor and is_link(group) and is_link(source):
            chain = [*source.chain(), group]
            weights = sum(link.anchor.inputs[1].size for link in chain if link.anchor)
            if weights * FLOAT_BYTES <= target.level2_bytes // 2 and len(chain) <= LONGEST_CHAIN:
                group.source = source
                groups.update(dict.fromkeys(source.members(), group))
    return groups


def product_chain(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    """A block of rows goes through all the layers in scratch memory. The last block moves back to fit."""
    k, rows = SimdBuilder("chain", target), math.prod(output.shape[:-1])
    work, block = sum(map(flops, group.members())) // (2 * k.lanes), least(rows, CHAIN_ROWS)
    units, first, last = k.unit_items(divide_up(rows, CHAIN_ROWS), work)
    with k.loop(last, start=first) as number:
        start = k.minimum(number * CHAIN_ROWS, k.extent(rows - block))
        *inner, _ = links = group.chain()
        homes = {x.root: k.in_scratch((CHAIN_ROWS, x.root.shape[-1]), start) for x in inner}
        for link in links:
            product = product_of(k, link, ChainMap(homes, views), pack, [block], False)  # type: ignore[arg-type]
            result = Matrix.bind(k, homes.get(link.root, output), link.root.shape[-1], "write")
            with k.loop(product.panels) as panel:
                for finished in product.tiles(start, start + k.value(block), panel):
                    result.store(*finished)
    return k.launch(units, work, group.members())
