"""The gradients of combining values along an axis. Those of products divide by nothing, so zeros are fine."""

from kernlet.engine.control import scan
from kernlet.engine.tensor import Tensor
from kernlet.gradients.pullback import Gradients, Step, no_gradient, rule
from kernlet.graph.reduction import Cumulative, Reduce
from kernlet.ops import math, reductions
from kernlet.ops.creation import zeros
from kernlet.ops.shapes import broadcast_to, moveaxis


def _products_before(x: Tensor, axis: int, *, reverse: bool = False) -> Tensor:
    return reductions.accumulate(reductions.cumulative_prod, x, axis, exclusive=True, reverse=reverse)


@rule(Reduce)
def reduced(op: Reduce, gradient: Tensor, step: Step) -> Gradients:
    (x,) = step.inputs
    match op.function:
        case "add":
            return [broadcast_to(gradient, x.shape)]
        case "multiply":
            return [gradient * _products_before(x, op.axis) * _products_before(x, op.axis, reverse=True)]
        case "maximum" | "minimum":  # equal values share it
            is_best = math.astype(x == step.result, x.dtype)
            return [is_best * (gradient / reductions.sum(is_best, op.axis, keepdims=True))]
    raise no_gradient(op.name)


@rule(Cumulative)
def accumulated(op: Cumulative, gradient: Tensor, step: Step) -> Gradients:
    (x,) = step.inputs
    if op.function == "add":
        return [
            reductions.accumulate(reductions.cumulative_sum, gradient, op.axis, exclusive=False, reverse=True)
        ]
    if op.function != "multiply":
        raise no_gradient(f"a cumulative {op.function}")

    def back(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        total = carries[0] + items[0]
        return [total * items[1]], [total]

    sequences = [moveaxis(item, op.axis, 0) for item in (gradient, x)]
    _, (totals,) = scan(back, [zeros(sequences[0].shape[1:], x.dtype)], sequences, reverse=True)
    return [moveaxis(totals, 0, op.axis) * _products_before(x, op.axis)]
