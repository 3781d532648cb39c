"""The steps that the converter fuses to the end of a product or a convolution."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.ops.matrices import matmul
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import math, nn

FUSED_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Relu": nn.relu,
    "Relu6": nn.relu6,
    "Elu": nn.elu,
    "Sigmoid": nn.sigmoid,
    "Tanh": math.tanh,
    "GeluExact": nn.gelu,
    "GeluApproximate": partial(nn.gelu, approximate=True),
}
# The steps that take inputs, and how many. The converter writes NoOp for a missing bias.
FUSED_INPUTS = {"NoOp": 0, "BiasAdd": 1, "Add": 1, "Prelu": 1, "FusedBatchNorm": 4}
FusedOps: TypeAlias = Sequence[
    Literal[
        "NoOp",
        "BiasAdd",
        "Add",
        "FusedBatchNorm",
        "Prelu",
        "LeakyRelu",
        "Relu",
        "Relu6",
        "Elu",
        "Sigmoid",
        "Tanh",
        "GeluExact",
        "GeluApproximate",
    ]
]


def finish_fused(
    x: Tensor, steps: FusedOps, inputs: Sequence[Tensor], *, slope: float, epsilon: float
) -> Tensor:
    """What a fused op does after its product, with channels last. Each step takes its inputs in turn."""
    if sum(FUSED_INPUTS.get(step, 0) for step in steps) != len(inputs):
        raise damaged(f"the fused steps {steps} do not take {len(inputs)} inputs")
    rest = iter(inputs)
    for step in steps:
        if step in ("BiasAdd", "Add"):
            x = x + next(rest)
        elif step == "FusedBatchNorm":
            gamma, beta, mean, variance = (next(rest) for _ in range(4))
            x = nn.batch_norm(x, mean, variance, gamma, beta, epsilon=epsilon)
        elif step == "Prelu":
            x = nn.prelu(x, next(rest))
        elif step == "LeakyRelu":
            x = nn.leaky_relu(x, slope)
        elif step != "NoOp":
            x = FUSED_ACTIVATIONS[step](x)
    return x


@op("_FusedMatMul", ignores=["num_args", "grad_a", "grad_b"])
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *inputs: Tensor,
    fused_ops: FusedOps = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    leakyrelu_alpha: float = 0.2,
    epsilon: float = 1e-4,
) -> Tensor:
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return finish_fused(product, fused_ops, inputs, slope=leakyrelu_alpha, epsilon=epsilon)
