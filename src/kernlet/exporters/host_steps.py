"""An export has only compiled code."""

from kernlet.compiler.plan import needs_host
from kernlet.compiler.target import Target, has_dtype
from kernlet.graph.bounded import Trim
from kernlet.graph.core import STRING, Graph, Node
from kernlet.graph.nested import Control, Result
from kernlet.support.errors import UnsupportedError
from kernlet.support.text import printable


def refuse_host_steps(graph: Graph, target: Target, export: str, caller: str) -> None:
    nodes = (*graph.inputs, *graph.all_nodes())
    on_host = [x for x in nodes if needs_host(x, target) and not isinstance(x.op, Result | Control)]
    if steps := dict.fromkeys(_step(node, target) for node in on_host):
        raise UnsupportedError(
            f"{export} cannot hold these steps, which run in NumPy:{''.join(steps)}\n"
            f"Cut the model before them with outputs=, and do the rest in {caller}."
        )


def _step(node: Node, target: Target) -> str:
    if isinstance(node.op, Trim):
        return "\n  " + printable(f"a shape that depends on the data, at {node.origin!r}")
    dtypes = {
        "strings" if x.dtype == STRING else x.dtype.name
        for x in (node, *node.inputs)
        if not has_dtype(target, x.dtype)
    }
    return "\n  " + printable(
        node.op.name
        + "".join(f" in {name}" for name in sorted(dtypes))
        + (f", at {node.origin!r}" if node.origin else "")
    )
