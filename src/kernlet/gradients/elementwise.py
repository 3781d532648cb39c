"""The gradients of elementwise functions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.gradients.pullback import Gradients, Step, no_gradient, rule
from kernlet.graph.elementwise import Apply, Cast, Where
from kernlet.graph.extents import is_same
from kernlet.ops import math as m
from kernlet.ops import reductions
from kernlet.ops.shapes import reshape

Slopes: TypeAlias = Callable[..., Sequence[Tensor | int | None]]


def _share(x: Tensor, other: Tensor, result: Tensor) -> Tensor:
    """Equal operands share the gradient of their maximum."""
    return m.astype(x == result, x.dtype) / (1 + m.astype(other == result, x.dtype))


# From the operands and then the result, the slope by each operand. None is flat.
BOUNDED: dict[str, Slopes] = {
    "add": lambda a, b, y: (1, 1),
    "subtract": lambda a, b, y: (1, -1),
    "negative": lambda x, y: (-1,),
    "multiply": lambda a, b, y: (b, a),
    "maximum": lambda a, b, y: (_share(a, b, y), _share(b, a, y)),
    "minimum": lambda a, b, y: (_share(a, b, y), _share(b, a, y)),
    "larger": lambda a, b, y: (~(b > a), b > a),
    "abs": lambda x, y: (m.sign(x),),
    "copysign": lambda a, b, y: (m.sign(a) * m.sign(y), None),
    "nextafter": lambda a, b, y: (1, None),
    "sin": lambda x, y: (m.cos(x),),
    "cos": lambda x, y: (-m.sin(x),),
    "atan": lambda x, y: (1 / (1 + x * x),),
    "tanh": lambda x, y: ((1 - y) * (1 + y),),
    "asinh": lambda x, y: (1 / m.hypot(x, 1),),
    "sigmoid": lambda x, y: (y * (1 - y),),
    "erf": lambda x, y: (m.exp(-x * x) * (2 / math.pi**0.5),),
    "logaddexp": lambda a, b, y: (m.sigmoid(a - b), m.sigmoid(b - a)),
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "round", "floor_divide"), lambda *_: ()),
}
# These may be infinite or NaN, and often are where a `where` has chosen something else.
SINGULAR: dict[str, Slopes] = {
    "divide": lambda a, b, y: (1 / b, -y / b),
    "remainder": lambda a, b, y: (1, -(a // b)),
    "pow": lambda a, b, y: (b * a ** m.where(b == 0, 1, b - 1), y * m.log(m.where(a == 0, 1, a))),
    "sqrt": lambda x, y: (0.5 / y,),
    "hypot": lambda a, b, y: (a / y, b / y),
    "atan2": lambda a, b, y: (b / (a * a + b * b), -a / (a * a + b * b)),
    "exp": lambda x, y: (y,),
    "expm1": lambda x, y: (m.exp(x),),
    "log": lambda x, y: (1 / x,),
    "log1p": lambda x, y: (1 / (1 + x),),
    "log2": lambda x, y: (1 / (x * math.log(2)),),
    "log10": lambda x, y: (1 / (x * math.log(10)),),
    "tan": lambda x, y: (1 + y * y,),
    "asin": lambda x, y: (m.rsqrt((1 - x) * (1 + x)),),
    "acos": lambda x, y: (-m.rsqrt((1 - x) * (1 + x)),),
    "sinh": lambda x, y: (m.cosh(x),),
    "cosh": lambda x, y: (m.sinh(x),),
    "acosh": lambda x, y: (m.rsqrt((x - 1) * (x + 1)),),
    "atanh": lambda x, y: (1 / ((1 - x) * (1 + x)),),
}


def sum_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Undoes a broadcast from that shape."""
    pairs = enumerate(zip((*[1] * (x.ndim - len(shape)), *shape), x.shape, strict=True))
    axes = [
        axis for axis, (own, given) in pairs if not is_same(own, given) and (is_same(own, 1) or own != given)
    ]
    return reshape(reductions.sum(x, axes) if axes else x, shape) if axes or x.ndim != len(shape) else x


def _scaled(gradient: Tensor, is_singular: bool, slope: Tensor | int) -> Tensor:
    if not isinstance(slope, Tensor):
        return gradient if slope == 1 else gradient * slope
    if is_singular:  # what has no effect has no gradient, even where its slope is infinite
        slope = m.where(m.isfinite(slope) | (gradient != 0), slope, 0)
    return gradient * slope


@rule(Apply)
def apply(op: Apply, gradient: Tensor, step: Step) -> Gradients:
    if not (slopes_of := BOUNDED.get(op.function) or SINGULAR.get(op.function)):
        raise no_gradient(op.function)
    scaled = partial(_scaled, gradient, op.function in SINGULAR)
    triples = zip(step.inputs, slopes_of(*step.inputs, step.result), step.wanted, strict=False)
    return [
        sum_to(scaled(slope), x.shape) if wanted and slope is not None else None
        for x, slope, wanted in triples
    ]


@rule(Where)
def where(op: Where, gradient: Tensor, step: Step) -> Gradients:
    condition, chosen, otherwise = step.inputs
    return [
        None,
        sum_to(m.where(condition, gradient, 0), chosen.shape),
        sum_to(m.where(condition, 0, gradient), otherwise.shape),
    ]


@rule(Cast)
def cast(op: Cast, gradient: Tensor, step: Step) -> Gradients:
    return [m.astype(gradient, step.inputs[0].dtype)]
