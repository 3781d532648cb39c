"""TensorFlow 2's control flow, whose branches and bodies are functions, and ops that only pass values on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from kernlet.engine.differentiation import stopped
from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.control_flow import Values, branch
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import BOOL
from kernlet.ops.math import astype
from kernlet.support.errors import InputError

Body: TypeAlias = Callable[..., list[Any]]


def truth(condition: Tensor) -> Tensor:
    """A tensor that is not a scalar counts as true unless it is empty."""
    return asarray(condition.size) > 0 if condition.ndim else astype(condition, BOOL)


@op("If", "StatelessIf", ignores=["output_shapes"])
def if_(condition: Tensor, *arguments: Any, then_branch: Body, else_branch: Body) -> Values:
    return branch(truth(condition), partial(then_branch, *arguments), partial(else_branch, *arguments))


@op("Case", "StatelessCase", ignores=["output_shapes"])
def case(index: Tensor, *arguments: Any, branches: Sequence[Body]) -> Values:
    """An index out of range chooses the last."""

    def among(start: int, stop: int) -> Values:
        if stop - start == 1:
            return branches[start](*arguments)
        middle = (start + stop) // 2
        is_early = (index >= 0) & (index < middle)
        return branch(is_early, partial(among, start, middle), partial(among, middle, stop))

    return among(0, len(branches))


@op("While", "StatelessWhile", ignores=["output_shapes", "parallel_iterations"])
def while_(iterate: Callable[..., Values], *variables: Any, cond: Body, body: Body) -> Values:
    """The interpreter passes an `iterate` that keeps the loop within its limit of steps."""
    return iterate(lambda values: truth(*cond(*values)), lambda values: body(*values), variables)


@op("OptionalFromValue", "OptionalNone")
def optional(*values: Any) -> Tensor:
    """A branch keeps these for its gradient, which is never taken."""
    return asarray(False)


@op("Identity", "IdentityN", "Snapshot", "DeepCopy", "NoOp")
@op("PreventGradient", "CheckNumerics", ignores=["message"])
@op("PlaceholderWithDefault", ignores=["dtype", "shape"])
def identity(*values: Any) -> list[Any]:
    return list(values)


@op("Print", ignores=["U", "message", "first_n", "summarize"])
def print_(x: Tensor, *_: Tensor) -> Tensor:
    return x


@op("Assert", ignores=["summarize"])
def assert_(condition: Tensor, *data: Tensor) -> list[Any]:
    """Checked where it is about shapes. One about values would move the model to the host."""
    if condition.node.static and not known(condition).all():
        texts = [item for x in data if x.node.static for item in known(x).flat if isinstance(item, bytes)]
        raise InputError(f"the model's own check failed: {b' '.join(texts).decode(errors='replace')!r}")
    return []


@op("StopGradient")
def stop_gradient(x: Tensor) -> Tensor:
    return stopped(x)
