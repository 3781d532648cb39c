"""The layers that keras.applications defines for ConvNeXt and InceptionResNetV2."""

from collections.abc import Sequence

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.registry import Weights, layer


@layer("LayerScale", weights=["gamma"], ignores=["init_values"], from_applications=True)
def layer_scale(x: Tensor, *, weights: Weights, projection_dim: int) -> Tensor:
    return x * weights("gamma", projection_dim)


@layer("StochasticDepth", ignores=["drop_path_rate"], uses_training=True, from_applications=True)
def stochastic_depth(x: Tensor) -> Tensor:
    return x


@layer("CustomScaleLayer", aliases=["Custom>CustomScaleLayer"], from_applications=True)
def scaled_sum(inputs: Sequence[Tensor], *, scale: float) -> Tensor:
    shortcut, residual = inputs
    return shortcut + residual * scale
