"""Finds GELU, however it is spelled with erf or erfc. As one function it takes about half the work."""

import math
from typing import NamedTuple

from kernlet.graph.building import call
from kernlet.graph.core import FLOAT32, Constant, Graph, Node, ancestors
from kernlet.graph.elementwise import Apply
from kernlet.graph.evaluator import static_value


class _Form(NamedTuple):
    """x^power (plain + curved erf(x / √2))."""

    x: Node
    power: int
    plain: float
    curved: float = 0


def claim_gelu(graph: Graph) -> Graph:
    if not any(node.op.name in ("erf", "erfc") for node in graph.nodes):
        return graph
    forms: dict[Node, _Form] = {}

    def rule(node: Node, original: Node) -> Node:
        if node.dtype != FLOAT32 or not (isinstance(node.op, Apply) or node.op.name == "erfc"):
            return node
        operands = [_number(x) or forms.get(x) or _Form(x, 1, 1) for x in node.inputs]
        if (form := _combined(node.op.name, operands)) is None:
            return node
        if form.power == 1 and form.plain == form.curved:
            node = call("gelu", form.x)
            node = node if form.plain == 0.5 else call("multiply", node, 2 * form.plain)
        forms[node] = form
        return node

    return graph.rewrite(rule)


def _number(node: Node) -> float | None:
    """Only one that can never change: not a weight, nor a free extent."""
    if (
        node.shape
        or not node.static
        or not all(x.inputs or isinstance(x.op, Constant) for x in ancestors([node]))
    ):
        return None
    return float(static_value(node))


def _combined(function: str, operands: list[_Form | float]) -> _Form | None:
    match function, operands:
        case "negative", [_Form() as form]:
            return _combined("multiply", [form, -1.0])
        case "divide", [_Form() as form, float(divisor)]:
            return _combined("multiply", [form, 1 / divisor])
        case "multiply", [_Form(x, power, plain, curved), float(n)] | [
            float(n),
            _Form(x, power, plain, curved),
        ]:
            return _Form(x, power, plain * n, curved * n)
        case "add", [_Form(x, 0, plain, curved), float(n)] | [float(n), _Form(x, 0, plain, curved)]:
            return _Form(x, 0, plain + n, curved)
        case "erf" | "erfc", [_Form(x, 1, scale, 0)] if math.isclose(abs(scale), 0.5**0.5, rel_tol=2e-7):
            sign = math.copysign(1, scale)
            return _Form(x, 0, 0, sign) if function == "erf" else _Form(x, 0, 1, -sign)
        case "multiply", [_Form(y, 1, n, 0), _Form(x, 0, plain, curved)] | [
            _Form(x, 0, plain, curved),
            _Form(y, 1, n, 0),
        ] if x is y:
            return _Form(x, 1, plain * n, curved * n)
    return None
