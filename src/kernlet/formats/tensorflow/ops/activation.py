"""Activations."""

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import nn

for _name, _function in {
    "Relu": nn.relu,
    "Relu6": nn.relu6,
    "Selu": nn.selu,
    "Sigmoid": nn.sigmoid,
    "Softplus": nn.softplus,
    "Softsign": nn.softsign,
}.items():
    op(_name)(_function)


@op("Elu")
def elu(x: Tensor) -> Tensor:
    return nn.elu(x)


@op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.2) -> Tensor:
    return nn.leaky_relu(x, slope=alpha)


@op("Prelu")
def prelu(x: Tensor, alpha: Tensor) -> Tensor:
    return nn.prelu(x, alpha)
