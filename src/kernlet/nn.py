"""The functions of neural networks, on tensors whose channels come last."""

from kernlet.ops.creation import one_hot
from kernlet.ops.image.nms import non_max_suppression
from kernlet.ops.image.resizing import adaptive_average_pool, adaptive_max_pool, resize
from kernlet.ops.image.warping import crop_and_resize, projective_transform, rotate
from kernlet.ops.indexing import bincount, gather, gather_nd, scatter_nd, segment_sum
from kernlet.ops.linalg import diagonal_matrix
from kernlet.ops.morphology import dilate, max_pool_positions
from kernlet.ops.nn import (
    attention,
    batch_norm,
    elu,
    gelu,
    glu,
    group_norm,
    l2_normalize,
    layer_norm,
    leaky_relu,
    local_response_norm,
    log_softmax,
    prelu,
    relu,
    relu6,
    rms_norm,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    sparsemax,
    step,
)
from kernlet.ops.random import multinomial
from kernlet.ops.rearranging import (
    batch_to_space,
    depth_to_space,
    mirror_pad,
    space_to_batch,
    space_to_depth,
    split_into,
)
from kernlet.ops.shapes import pad
from kernlet.ops.sorting import top_k
from kernlet.ops.windows import (
    average_pool1d,
    average_pool2d,
    average_pool3d,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    depthwise_conv1d,
    depthwise_conv2d,
    depthwise_conv3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

__all__ = [
    "adaptive_average_pool", "adaptive_max_pool", "attention", "average_pool1d", "average_pool2d",
    "average_pool3d", "batch_norm", "batch_to_space", "bincount", "conv1d", "conv1d_transpose", "conv2d",
    "conv2d_transpose", "conv3d", "conv3d_transpose", "crop_and_resize", "depth_to_space", "depthwise_conv1d",
    "depthwise_conv2d", "depthwise_conv3d", "diagonal_matrix", "dilate", "elu", "gather", "gather_nd", "gelu",
    "glu", "group_norm", "l2_normalize", "layer_norm", "leaky_relu", "local_response_norm", "log_softmax",
    "max_pool1d", "max_pool2d", "max_pool3d", "max_pool_positions", "mirror_pad", "multinomial",
    "non_max_suppression", "one_hot", "pad", "prelu", "projective_transform", "relu", "relu6", "resize",
    "rms_norm", "rotate", "scatter_nd", "segment_sum", "selu", "sigmoid", "silu", "softmax", "softplus",
    "softsign", "space_to_batch", "space_to_depth", "sparsemax", "split_into", "step", "top_k",
]  # fmt: skip
