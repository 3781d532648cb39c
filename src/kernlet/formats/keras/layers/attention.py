"""Attention with one head and no projections."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, Literal

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.masks import HIDDEN, given_masks, mask_to_pass
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.training import dropped
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import with_mask
from kernlet.ops import math, nn, reductions
from kernlet.ops.creation import diagonal_offsets
from kernlet.ops.shapes import moveaxis


def intersection(masks: Sequence[Tensor | None]) -> Tensor | None:
    present = [mask for mask in masks if mask is not None]
    return reduce(Tensor.__and__, present) if present else None


def _attend(
    scores: Tensor,
    inputs: Sequence[Tensor],
    mask: Any,
    causal: bool,
    return_scores: bool,
    version: KerasVersion,
    dropout: float,
) -> list[Tensor]:
    query_mask, value_mask, *_ = given_masks(mask, inputs)
    visible = intersection(
        [
            None if value_mask is None else value_mask[..., None, :],
            diagonal_offsets(scores.shape[-2:]) <= 0 if causal else None,
        ]
    )
    if visible is None:
        shares = nn.softmax(scores)
    elif not version.attention_zeroes_masked or value_mask is None:  # matters if a query sees no key
        shares = nn.softmax(scores + math.where(visible, 0.0, HIDDEN))
    else:
        shares = math.where(visible, nn.softmax(math.where(visible, scores, HIDDEN)), 0)
    shares = dropped(shares, dropout)
    result = shares @ inputs[1]
    if query_mask is not None:
        result = math.where(query_mask[..., None], result, 0)
    if not version.lists_lose_masks:
        result = with_mask(result, mask_to_pass(inputs[0], query_mask, version))
    return [result, shares] if return_scores else [result]


def _pair_sums(inputs: Sequence[Tensor]) -> Tensor:
    """The inputs are query, value and perhaps key, which is otherwise the value."""
    return inputs[0][..., :, None, :] + inputs[-1][..., None, :, :]


def _attention_weights(settings: dict[str, Any]) -> list[str]:
    used = {"scale": settings.get("use_scale"), "concat_score_weight": settings.get("score_mode") == "concat"}
    return [name for name, is_used in used.items() if is_used]


CALL_KEYWORDS = ("return_attention_scores", "use_causal_mask")

attention_layer = partial(
    layer,
    weights=_attention_weights,
    call_keywords=CALL_KEYWORDS,
    ignores=["use_scale"],
    since=(2, 2),
    always_saves="use_scale",
)


@attention_layer("Attention")
def attention(
    inputs: Sequence[Tensor],
    mask: Any = None,
    *,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    weights: Weights,
    version: KerasVersion,
    score_mode: Literal["dot", "concat"] = "dot",
    causal: bool = False,  # until Keras 2.10
    dropout: float = 0,
) -> list[Tensor]:
    scale = weights("scale") if "scale" in weights else 1
    if score_mode == "dot":
        scores = (inputs[0] @ moveaxis(inputs[-1], -1, -2)) * scale
    else:
        scores = reductions.sum(math.tanh(_pair_sums(inputs) * scale), -1) * weights("concat_score_weight")
    return _attend(scores, inputs, mask, causal or use_causal_mask, return_attention_scores, version, dropout)


@attention_layer("AdditiveAttention")
def additive_attention(
    inputs: Sequence[Tensor],
    mask: Any = None,
    *,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    weights: Weights,
    version: KerasVersion,
    causal: bool = False,
    dropout: float = 0,
) -> list[Tensor]:
    scale = weights("scale", inputs[0].shape[-1]) if "scale" in weights else 1
    scores = reductions.sum(math.tanh(_pair_sums(inputs)) * scale, -1)
    return _attend(scores, inputs, mask, causal or use_causal_mask, return_attention_scores, version, dropout)
