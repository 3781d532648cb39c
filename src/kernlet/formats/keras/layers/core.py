"""Dense layers and embeddings, and layers that only wrap, mask or pass on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kernlet.engine.differentiation import stopped
from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.integers import as_ids
from kernlet.formats.keras.masks import given_masks
from kernlet.formats.keras.precision import as_float, as_floatx, floatx
from kernlet.formats.keras.registry import BoundLayer, Weights, layer, refuse
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import PASS, folding_steps
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import mask_of, with_mask
from kernlet.ops import math, reductions
from kernlet.ops.einsum import einsum
from kernlet.ops.indexing import gather
from kernlet.ops.shapes import moveaxis, reshape
from kernlet.support.errors import UnsupportedError

LORA = ("lora_rank", "lora_alpha")  # Keras adds the low-rank update to the weights that it saves


@layer("Dense", weights=["kernel", "bias"], ignores=["use_bias", *LORA], supports_masking=True, added_axes=0)
def dense(x: Tensor, *, weights: Weights, units: int, activation: Activation) -> Tensor:
    return activation(weights.add_bias(as_floatx(x) @ weights("kernel", x.shape[-1], units)))


@layer("TernaryDense", weights=["kernel", "bias"], ignores=["use_bias"], supports_masking=True)
def ternary_dense(
    x: Tensor, *, weights: Weights, units: int, activation: Activation, threshold: float | None = None
) -> Tensor:
    """Each weight counts as -1, 0 or 1, times their mean size unless there is a threshold."""
    kernel = weights("kernel", x.shape[-1], units)
    size = reductions.mean(abs(kernel))
    least = 0.5 * size if threshold is None else threshold
    signs = math.astype(kernel > least, floatx()) - math.astype(-kernel > least, floatx())
    if PASS.get():  # the gradient goes straight through the rounding
        signs = signs + (kernel - stopped(kernel))
    product = as_floatx(x) @ (signs * size if threshold is None else signs)
    return activation(weights.add_bias(product))


@layer(
    "EinsumDense",
    weights=lambda settings: ["kernel", "bias"] if settings.get("bias_axes") else ["kernel"],
    ignores=LORA,
)
def einsum_dense(
    x: Tensor,
    *,
    weights: Weights,
    equation: str,
    output_shape: int | Sequence[int | None],
    activation: Activation,
    bias_axes: str | None = None,
) -> Tensor:
    source, kernel, target = equation.replace("->", ",").split(",")
    from_end = source.startswith("...")
    source, target = source.strip("."), target.strip(".")
    spare = x.ndim - len(source)
    extents = dict(zip(source, x.shape[spare:] if from_end else x.shape, strict=False))
    declared = zip(reversed(target), reversed(flatten(output_shape)), strict=False)  # without the batch
    extents = dict(declared) | extents
    result = einsum(equation, as_floatx(x), weights("kernel", *(extents[axis] for axis in kernel)))
    if bias_axes:
        spanned = target[min(map(target.index, bias_axes)) :]
        shape = [extents[axis] if axis in bias_axes else 1 for axis in spanned]
        result = result + weights("bias", *shape, *[1] * (0 if from_end else spare))
    return activation(result)


@layer(
    "Embedding",
    weights=["embeddings"],
    ignores=["dropout", "input_length", "sparse", *LORA],
    autocast=False,
    dtype_from_weights=True,
    added_axes=1,
)
def embedding(
    ids: Tensor, *, weights: Weights, input_dim: int, output_dim: int, mask_zero: bool = False
) -> Tensor:
    rows = gather(weights("embeddings", input_dim, output_dim), as_ids(ids))
    return with_mask(rows, ids != 0 if mask_zero else None)


@layer(
    "ReversibleEmbedding",
    weights=lambda settings: ["embeddings", *([] if settings.get("tie_weights", True) else ["reverse"])],
    ignores=["tie_weights", *LORA],
    only={"reverse_dtype": None},
    weight_aliases={"reverse_embeddings": "reverse"},
)
def reversible_embedding(
    x: Tensor,
    reverse: bool = False,
    *,
    weights: Weights,
    input_dim: int,
    output_dim: int,
    mask_zero: bool = False,
    logit_soft_cap: float | None = None,
) -> Tensor:
    if not reverse:
        return embedding(x, weights=weights, input_dim=input_dim, output_dim=output_dim, mask_zero=mask_zero)
    if "reverse" in weights:
        logits = x @ weights("reverse", output_dim, input_dim)
    else:
        logits = x @ moveaxis(weights("embeddings", input_dim, output_dim), 0, 1)
    return logits if logit_soft_cap is None else math.tanh(logits / logit_soft_cap) * logit_soft_cap


@layer("Masking", keeps_shape=True, always_saves="mask_value")
def masking(x: Tensor, *, mask_value: float = 0) -> Tensor:
    x = x if x.dtype.kind in "iu" else as_floatx(x)
    valid = reductions.any(as_float(x) != mask_value, -1)
    return with_mask(math.where(valid[..., None], x, 0), valid)


@layer("TimeDistributed")
def time_distributed(
    inputs: Any, mask: Any = None, *, version: KerasVersion, layer: BoundLayer
) -> list[Tensor]:
    if any(inner.settings.get("stateful") for inner in layer.layer.walk()):
        raise UnsupportedError("TimeDistributed does not take a stateful layer.")
    tensors = flatten(inputs)
    masks = given_masks(mask, tensors)
    batch, steps = tensors[0].shape[:2]

    def fold(x: Tensor) -> Tensor:
        return reshape(x, (batch * steps, *x.shape[2:]))

    def unfold(x: Tensor) -> Tensor:
        return reshape(x, (batch, steps, *x.shape[1:]))

    def mask_for(result: Tensor) -> Tensor | None:
        """The input's mask, or the inner layer's. Where that gives none, whole steps are masked."""
        if not version.time_distributed_asks_inner_mask:
            return masks[0] if version.sequence_layers_pass_masks else None
        if (inner := mask_of(result)) is not None:
            return unfold(inner)
        return None if masks[0] is None else reductions.any(masks[0], range(2, masks[0].ndim))

    folded = [
        with_mask(fold(x), None if valid is None else fold(valid))
        for x, valid in zip(tensors, masks, strict=True)
    ]
    with folding_steps(steps, version):
        results = flatten(layer(folded if len(folded) > 1 else folded[0]))
    return [with_mask(unfold(result), mask_for(result)) for result in results]


@layer(
    "SpectralNormalization",
    weights=["vector_u"],
    ignores=["power_iterations"],
    non_trainable=["vector_u"],
    weight_aliases={"sn_u": "vector_u"},
    repeated_weights=["kernel"],
    uses_training=True,
    since=(2, 13),
    always_saves="power_iterations",
)
def spectral_normalization(x: Tensor, *, layer: BoundLayer) -> Any:
    """Training leaves the inner layer's kernel normalised."""
    return layer(x)


noise_layer = partial(layer, supports_masking=True, keeps_shape=True, uses_training=True)


@layer("Identity", supports_masking=lambda version: version.preprocessing_passes_masks)
@layer(
    "ActivityRegularization",
    ignores=["l1", "l2"],
    penalizes_activity=True,
    supports_masking=True,
    keeps_shape=True,
)
@noise_layer("GaussianNoise", ignores=["stddev"])
@noise_layer("Dropout", "AlphaDropout", "GaussianDropout", ignores=["rate", "noise_shape"])
@noise_layer(
    "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", ignores=["rate", "noise_shape", "data_format"]
)
def identity(x: Tensor) -> Tensor:
    return x


refuse(
    "FlaxLayer", "JaxLayer", "TFSMLayer", "TorchModuleWrapper", because="wraps a model of another framework"
)
refuse("AbstractRNNCell", "Layer", "Wrapper", because="is a base class, which computes nothing")
