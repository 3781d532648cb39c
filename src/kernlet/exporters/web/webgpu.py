"""A bundle's WebGPU part: shaders and dispatches, which read the same weights as its WebAssembly."""

from collections.abc import Sequence
from typing import Any

from kernlet.backends.webgpu.shaders import PAGE_BYTES, TARGET, WORD_BYTES, dispatches
from kernlet.compiler.pipeline import lower
from kernlet.compiler.plan import needs_host
from kernlet.compiler.views import Buffer, content_key
from kernlet.graph.core import Graph
from kernlet.support.errors import UnsupportedError


def describe_webgpu(graph: Graph, stored: list[Buffer]) -> dict[str, Any]:
    """`stored` has the constants of the weights file. Any that only the shaders read are added to it."""
    if any(needs_host(node, TARGET) for node in graph.nodes):
        raise UnsupportedError("WebGPU cannot hold a loop or a branch that depends on the data.")
    program = lower(graph, TARGET)
    launches = list(dispatches(program, TARGET))
    arena, dtypes = program.block_sizes(lambda dtype: WORD_BYTES), program.buffers()
    sizes, places = list(arena.values()), {offset: block for block, offset in enumerate(arena)}
    blocks = {buffer: places[offset] for buffer, offset in program.offsets.items()}
    for buffer, dtype in dtypes.items():
        if buffer not in blocks:
            blocks[buffer] = len(sizes)
            sizes.append(buffer.size // dtype.itemsize * WORD_BYTES)

    arrays = _numbers_by_content(stored)
    constants = []
    for buffer in dtypes:
        if buffer.data is not None:
            number = arrays.setdefault(content_key(buffer.data), len(stored))
            if number == len(stored):
                stored.append(buffer)
            constants.append((blocks[buffer], number))

    writes = {launch.code: [binding.is_written for binding in launch.bindings] for launch in launches}
    shaders = {code: number for number, code in enumerate(writes)}
    return {
        "shaders": [{"code": code, "writes": flags} for code, flags in writes.items()],
        "launches": [
            {
                "shader": shaders[code],
                "bindings": [(blocks[buffer], page) for buffer, page, _ in bindings],
                "grid": grid,
                "words": words,
            }
            for code, bindings, grid, words in launches
        ],
        "spans": program.spans(),
        "blocks": sizes,
        "pageBytes": PAGE_BYTES,
        "constants": constants,
        "inputs": [blocks[view.buffer] for view in program.inputs],
        "outputs": [blocks[view.buffer] for view in program.outputs],
        "error": program.error and blocks[program.error.buffer],
    }


def _numbers_by_content(stored: Sequence[Buffer]) -> dict[str, int]:
    return {
        content_key(buffer.data): number for number, buffer in enumerate(stored) if buffer.data is not None
    }
