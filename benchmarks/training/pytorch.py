"""The same models as one writes them in PyTorch, starting from the same weights. They give logits."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.training.models import file_of


def _dense(weights: Iterator[Tensor]) -> nn.Module:
    kernel, bias = next(weights), next(weights).flatten()
    layer = nn.Linear(kernel.numel() // len(bias), len(bias))
    layer.load_state_dict({"weight": kernel.reshape(-1, len(bias)).T, "bias": bias})
    return layer


def _conv(weights: Iterator[Tensor], stride: int = 1, *, same: bool = False) -> nn.Module:
    kernel = next(weights)
    size, _, inputs, outputs = kernel.shape
    groups, order = (inputs, (2, 3, 0, 1)) if outputs == 1 else (1, (3, 2, 0, 1))
    padding = size // 2 if same and stride == 1 else 0
    layer = nn.Conv2d(inputs, outputs * groups, size, stride, padding, groups=groups, bias=not same)
    layer.load_state_dict({"weight": kernel.permute(order)} | ({} if same else {"bias": next(weights)}))
    return nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), layer) if same and stride > 1 else layer


def _norm(kind: type[nn.Module], weights: Iterator[Tensor]) -> nn.Module:
    gamma, beta = next(weights), next(weights)
    layer = kind(len(gamma), eps=1e-3)
    layer.load_state_dict({"weight": gamma, "bias": beta}, strict=False)
    return layer


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


class Lstm(nn.LSTM):
    def __init__(self, weights: Iterator[Tensor]) -> None:
        kernel, recurrent, bias = next(weights), next(weights), next(weights)
        super().__init__(len(kernel), len(recurrent), batch_first=True)
        self.load_state_dict(
            dict(zip(self.state_dict(), (kernel.T, recurrent.T, bias, 0 * bias), strict=True))
        )
        self.bias_hh_l0.requires_grad = False  # Keras has one bias

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[1][0][0]


class Block(nn.Module):
    def __init__(self, weights: Iterator[Tensor]) -> None:
        super().__init__()
        self.projections, self.mix = nn.ModuleList(_dense(weights) for _ in range(3)), _dense(weights)
        self.first_norm = _norm(nn.LayerNorm, weights)
        self.dense = nn.Sequential(_dense(weights), nn.GELU(), _dense(weights))
        self.second_norm = _norm(nn.LayerNorm, weights)

    def forward(self, x: Tensor) -> Tensor:
        heads = (project(x).unflatten(-1, (4, -1)).transpose(1, 2) for project in self.projections)
        x = self.first_norm(
            x + self.mix(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        )
        return self.second_norm(x + self.dense(x)).mean(1)


def _features(name: str, weights: Iterator[Tensor]) -> Iterator[nn.Module]:
    if name in ("lstm", "transformer"):
        yield (Lstm if name == "lstm" else Block)(weights)
    elif name.endswith("mlp"):
        yield from (_dense(weights), nn.ReLU(), _dense(weights), nn.ReLU())
    elif name == "cnn":
        for _ in range(2):
            yield from (_conv(weights), nn.ReLU(inplace=True), nn.MaxPool2d(2))
        yield from (Function(lambda x: x.permute(0, 2, 3, 1).flatten(1)), _dense(weights), nn.ReLU())
    else:
        for place, stride in enumerate((1, 1, 2, 1)):
            yield _conv(weights, stride, same=True)
            yield from [_conv(weights, same=True)] if name == "separable_cnn" and place else []
            yield from (_norm(nn.BatchNorm2d, weights), nn.ReLU(inplace=True))
        yield Function(lambda x: x.mean((2, 3)))


def build(name: str) -> nn.Module:
    """Pictures stay channels-last, which is the quicker layout on a CPU."""
    weights = map(torch.from_numpy, np.load(file_of(name).with_suffix(".npz")).values())
    model = nn.Sequential(*_features(name, weights), _dense(weights))
    if "cnn" not in name:
        return model
    return nn.Sequential(Function(lambda x: x.permute(0, 3, 1, 2)), model).to(
        memory_format=torch.channels_last
    )
