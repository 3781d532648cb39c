"""Makes one node of a picture's decoder and the resize that follows it.

Only the file can tell a decoded picture's shape, so all that came after it would run on the host. Once it is
resized, its shape is known again, and the rest of the model is compiled.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from kernlet.formats.tensorflow.graphdef import NodeDef
from kernlet.formats.tensorflow.ops.picture_files import DECODE_AND_RESIZE, Stage

DECODERS = ("DecodeBmp", "DecodeImage", "DecodeJpeg", "DecodePng")
RESIZES = ("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor")
BETWEEN = ("Add", "AddV2", "Cast", "EnsureShape", "ExpandDims", "Identity", "Mul", "RealDiv", "Sub")
LONGEST_CHAIN = 16


def with_joined_decoders(
    nodes: Mapping[str, NodeDef], is_plain: Callable[[NodeDef], bool]
) -> dict[str, NodeDef]:
    """`is_plain` tells whether a node has the table's meaning: that it is neither refused nor replaced."""
    joined = dict(nodes)
    for name, node in nodes.items():
        if node.op in RESIZES and (chain := _chain(nodes, node)) and all(map(is_plain, chain)):
            joined[name] = replace(
                node,
                op=DECODE_AND_RESIZE,
                inputs=(chain[0].inputs[0], *(port for x in chain for port in x.inputs[1:])),
                controls=tuple(control for x in chain for control in x.controls),
                attributes={"stages": tuple(Stage(x.op, x.attributes, len(x.inputs) - 1) for x in chain)},
            )
    return joined


def _chain(nodes: Mapping[str, NodeDef], resize: NodeDef) -> list[NodeDef]:
    """Each is the first input of the next. It is empty unless it starts with a decoder."""
    chain = [resize]
    while len(chain) < LONGEST_CHAIN and chain[0].inputs:
        source = nodes.get(chain[0].inputs[0].node)
        if source is None or not source.inputs or source.op not in (*DECODERS, *BETWEEN):
            break
        chain.insert(0, source)
        if source.op in DECODERS:
            return chain
    return []
