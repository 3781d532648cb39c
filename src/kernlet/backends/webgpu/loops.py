"""Older software drivers from Mesa silently end a thread's loops after about 65,535 turns in all."""

from kernlet.compiler.ir.nodes import Block, Loop, When, While
from kernlet.compiler.program import Launch

FLOAT_EXPONENTS = 280  # a remainder's loop, the only open one, takes at most a turn for each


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
