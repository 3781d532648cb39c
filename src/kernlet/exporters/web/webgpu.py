"""A bundle's WebGPU part: shaders and dispatches, which read the same weights as its WebAssembly."""

from collections.abc import Sequence
from typing import Any

from kernlet.backends.webgpu.shaders import TARGET, webgpu_artifact
from kernlet.compiler.plan import needs_host
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Source
from kernlet.runtime.webgpu.limits import PAGE_BYTES, WORD_BYTES, grid_of
from kernlet.support.errors import UnsupportedError


def describe_webgpu(graph: Graph, weights: Sequence[Source], stored: list[Source]) -> dict[str, Any]:
    """`stored` has the arrays of the weights file. Any that only the shaders read are added to it."""
    if any(needs_host(node, TARGET) for node in graph.nodes):
        raise UnsupportedError("WebGPU cannot hold a loop or a branch that depends on the data.")
    artifact = webgpu_artifact(graph, TARGET)
    arena = artifact.block_sizes(lambda dtype: WORD_BYTES)
    sizes, places = list(arena.values()), {offset: block for block, offset in enumerate(arena)}
    blocks = []
    for buffer in artifact.buffers:
        blocks.append(places[buffer.place] if buffer.kind == "arena" else len(sizes))
        if buffer.kind != "arena":
            sizes.append(buffer.elements * WORD_BYTES)

    arrays = {source.key(): number for number, source in enumerate(stored)}
    constants = []
    for buffer_number, source in artifact.sources(weights).items():
        if (number := arrays.setdefault(source.key(), len(stored))) == len(stored):
            stored.append(source)
        constants.append((blocks[buffer_number], number))

    writes = {x.symbol: [binding.is_written for binding in x.bindings] for x in artifact.launches}
    return {
        "shaders": [
            {"code": code.decode(), "writes": writes[symbol]} for symbol, code in artifact.code.items()
        ],
        "launches": [
            {
                "shader": int(launch.symbol),
                "bindings": [(blocks[buffer], page) for buffer, page, _ in launch.bindings],
                "grid": grid_of(launch.units),
                "words": [launch.units, *launch.extents],
            }
            for launch in artifact.launches
        ],
        "spans": artifact.spans(),
        "blocks": sizes,
        "pageBytes": PAGE_BYTES,
        "constants": constants,
        "inputs": [blocks[port.buffer] for port in artifact.inputs],
        "outputs": [blocks[port.buffer] for port in artifact.outputs],
        "error": artifact.error and blocks[artifact.error.buffer],
    }
