"""Older software drivers from Mesa silently end a thread's loops after about 65,535 turns in all."""

from typing import Any

import numpy as np

from kernlet.compiler.ir.nodes import Block, Loop, When, While
from kernlet.compiler.program import Launch

FLOAT_EXPONENTS = 280  # a remainder's loop, the only open one, takes at most a turn for each
PROBED_TURNS = 100_000
_PROBE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1) fn main() {
  for (var turn = 0u; turn < words[0]; turn++) { words[1] += (words[1] ^ turn ^ 1u) & 1u; }
}"""


def loop_limit(device: Any) -> int | None:
    """How many turns this driver allows, if it has such a limit."""
    words = device.create_buffer_with_data(
        data=np.array([PROBED_TURNS, 0], np.uint32), usage="STORAGE|COPY_SRC"
    )
    pipeline = device.create_compute_pipeline(
        layout="auto", compute={"module": device.create_shader_module(code=_PROBE)}
    )
    entries = [{"binding": 0, "resource": {"buffer": words}}]
    encoder = device.create_command_encoder()
    work = encoder.begin_compute_pass()
    work.set_pipeline(pipeline)
    work.set_bind_group(
        0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    )
    work.dispatch_workgroups(1)
    work.end()
    device.queue.submit([encoder.finish()])
    turns = int(np.frombuffer(device.queue.read_buffer(words), np.uint32)[1])
    return None if turns == PROBED_TURNS else turns


def most_turns(launch: Launch) -> int:
    """A bound on the turns of all a thread's loops together."""
    extents = dict(zip(launch.kernel.extents, launch.extents, strict=True))

    def turns(block: Block) -> int:
        total = 0
        for statement in block:
            match statement:
                case Loop(stop=stop, body=body):
                    count = extents[stop] if stop.literal is None else int(stop.literal)
                    total += (count + 1) * (turns(body) + 1)
                case While(body=body):
                    total += FLOAT_EXPONENTS * (turns(body) + 1)
                case When(body=body):
                    total += turns(body)
        return total

    return turns(launch.kernel.body)
