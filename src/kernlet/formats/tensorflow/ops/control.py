"""TensorFlow 2's control flow, whose branches and bodies are functions, and ops that only pass values on."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from kernlet.engine.tensor import Tensor, known
from kernlet.formats.tensorflow.registry import op
from kernlet.support.errors import InputError

Body: TypeAlias = Callable[..., list[Any]]


def _holds(condition: Tensor) -> bool:
    """A tensor that is not a scalar counts as true unless it is empty."""
    return condition.size > 0 if condition.ndim else bool(known(condition))


@op("If", "StatelessIf", ignores=["output_shapes"])
def if_(condition: Tensor, *arguments: Any, then_branch: Body, else_branch: Body) -> list[Any]:
    return (then_branch if _holds(condition) else else_branch)(*arguments)


@op("Case", "StatelessCase", ignores=["output_shapes"])
def case(index: Tensor, *arguments: Any, branches: Sequence[Body]) -> list[Any]:
    chosen = int(known(index))
    return branches[chosen if 0 <= chosen < len(branches) else -1](*arguments)


@op("While", "StatelessWhile", ignores=["output_shapes", "parallel_iterations"])
def while_(*variables: Any, cond: Body, body: Body) -> list[Any]:
    values = list(variables)
    while _holds(*cond(*values)):
        values = body(*values)
    return values


@op("PartitionedCall", "StatefulPartitionedCall", ignores=["config", "config_proto", "executor_type"])
def call(*arguments: Any, f: Body) -> list[Any]:
    return f(*arguments)


@op("Identity", "IdentityN", "Snapshot", "StopGradient", "NoOp")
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
