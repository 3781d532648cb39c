"""Batch norm, softmax and other norms."""

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.layout import Layout, channels_last, restore_layout
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.extents import is_same
from kernlet.ops import creation, indexing, math, nn, reductions
from kernlet.ops.shapes import reshape


@op(
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    outputs=["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"],
    ignores=["U"],
)
def batch_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-4,
    data_format: Layout = "NHWC",
    is_training: bool = True,
    exponential_avg_factor: float = 1,
) -> list[Tensor]:
    """With `is_training` it measures the batch itself. That is how Keras saves a LayerNormalization."""
    x, unused = channels_last(x, data_format), asarray(0.0)
    if not is_training:
        result = nn.batch_norm(x, mean, variance, gamma, beta, epsilon=epsilon)
        return [restore_layout(result, data_format), mean, variance, mean, variance, unused]

    axes, count = tuple(range(x.ndim - 1)), x.size // max(x.shape[-1], 1)
    centre = reductions.mean(x, axes)
    squares = reductions.sum((x - centre) ** 2, axes)
    measured = [centre, squares / max(count - 1, 1)]
    if (factor := exponential_avg_factor) != 1:
        measured = [old + factor * (new - old) for old, new in zip((mean, variance), measured, strict=True)]
    measured += [centre, squares / count, unused]
    if data_format.startswith("NC") and is_same(x.shape[0], 1):  # each channel is a row in memory
        stored = restore_layout(x, data_format)
        rows = reshape(stored, (x.shape[-1], count))
        result = nn.layer_norm(rows, epsilon=epsilon) * gamma[:, None] + beta[:, None]
        return [reshape(result, stored.shape), *measured]
    result = nn.layer_norm(x, gamma, beta, axis=axes, epsilon=epsilon)
    return [restore_layout(result, data_format), *measured]


@op("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    beta: Tensor,
    gamma: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    scale = gamma if scale_after_normalization else None
    return nn.batch_norm(x, mean, variance, scale, beta, epsilon=variance_epsilon)


@op("LRN")
def local_response_norm(
    x: Tensor, *, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    return nn.local_response_norm(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


@op("EuclideanNorm")
def euclidean_norm(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    squares = reductions.sum(math.square(abs(x)), integers(axes), keepdims=keep_dims)
    return math.astype(math.sqrt(math.inexact(squares)), x.dtype)


@op("Softmax")
def softmax(x: Tensor) -> Tensor:
    return nn.softmax(x)


@op("LogSoftmax")
def log_softmax(x: Tensor) -> Tensor:
    return nn.log_softmax(x)


@op("SoftmaxCrossEntropyWithLogits", outputs=["loss", "backprop"])
def cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    return [-reductions.sum(labels * nn.log_softmax(logits), -1), nn.softmax(logits) - labels]


@op("SparseSoftmaxCrossEntropyWithLogits", outputs=["loss", "backprop"])
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    loss = -indexing.gather(nn.log_softmax(logits), labels, axis=1, batch_axes=1)
    return [loss, nn.softmax(logits) - creation.one_hot(labels, logits.shape[1], dtype=logits.dtype)]
