"""Depthwise conv and pooling. A thread takes a vector of channels, for a run of outputs that share loads."""

from collections.abc import Iterator, Mapping

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.gpu.launch import BUSY_THREADS, GpuBuilder, lanes_for, teams_for
from kernlet.compiler.gpu.operands import Image, Strided
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Index
from kernlet.compiler.launch import Matrix, divide_up, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import View
from kernlet.graph.core import FLOAT32, Node
from kernlet.graph.extents import lowest, typical
from kernlet.graph.products import Depthwise, Pool
from kernlet.graph.reduction import identity

LONGEST_RUN = 4
UNROLLED_TAPS = 9


def sliding_window(target: GpuTarget, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    anchor = group.anchor
    assert anchor is not None and isinstance(anchor.op, Depthwise | Pool)
    window, (images, height, width, channels) = anchor.op.window, anchor.shape
    lanes = lanes_for(channels)
    # Longer runs load less, but only pay once there are threads to spare.
    spare = typical(anchor.size) // lanes // (target.multiprocessors * BUSY_THREADS)
    run = divide_up(usual(width), divide_up(usual(width), max(1, min(LONGEST_RUN, spare))))
    runs = divide_up(width, run)
    teams = teams_for("window", target, images * height * runs * channels // lanes, lanes)
    k = teams.k
    reach = window.reach(0, height), window.reach(1, runs * run)
    image = Image(k, group, views[(group.padding or anchor).inputs[0]], reach)
    weights = Strided(k, views[anchor.inputs[1]], 2) if isinstance(anchor.op, Depthwise) else None
    function = anchor.op.function if isinstance(anchor.op, Pool) else "add"
    epilogue, result = Epilogue(k, group, views), Matrix.bind(k, output, channels, "write")

    with teams.leader():
        position, vector = k.cell(teams.item, channels)
        line, first = position // runs, position % runs * run
        sums = [k.variable(k.vector(identity(function, FLOAT32))) for _ in range(run)]
        for y in _taps(k, window.size[0], window.size[0] * window.size[1]):
            row = line % height * window.strides[0] + y * window.dilations[0]
            pixels = {}
            for x in _taps(k, window.size[1], window.size[1]):
                weight = weights.load(y * window.size[1] + x, vector.first, lanes) if weights else None
                for index, total in enumerate(sums):
                    column = first * window.strides[1] + (index * window.strides[1] + x * window.dilations[1])
                    if column not in pixels:
                        pixels[column] = image.load(line // height, row, column, vector.first, lanes)
                    before, value = k.read(total), pixels[column]
                    k.assign(
                        total,
                        apply_function(k, function, before, value)
                        if weight is None
                        else k.multiply_add(value, weight, before),
                    )
        for index, total in enumerate(sums):
            with k.guarded(first + index < width if lowest(width - (runs - 1) * run - index) < 1 else None):
                pixel = line * width + first + index
                result.store(pixel, vector, epilogue.apply(pixel, vector, k.read(total)))
    return k.launch(teams.units, group.members())


def _taps(k: GpuBuilder, count: int, unrolled: int) -> Iterator[Index]:
    """The positions along one side of a window, in a loop if unrolling would make too many."""
    if unrolled <= UNROLLED_TAPS:
        yield from range(count)
    else:
        with k.loop(count) as position:
            yield position
