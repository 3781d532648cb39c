"""Attention with several heads."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.formats.keras.layers.attention import intersection
from kernlet.formats.keras.masks import HIDDEN, erase_mask
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import dropped, is_training
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import as_mask, mask_of, with_mask
from kernlet.ops import math, nn
from kernlet.ops.creation import diagonal_offsets
from kernlet.ops.shapes import broadcast_to, expand_dims, permute_dims, repeat, reshape
from kernlet.support.errors import UnsupportedError

ABSORBING = -1e30  # adding it to a score is the same as replacing the score


def _projections(settings: dict[str, Any]) -> list[str]:
    names = ["query", "key", *(["gate"] if settings.get("use_gate") else []), "value", "output"]
    return [f"{name}_dense/{weight}" for name in names for weight in ("kernel", "bias")]


class Heads(NamedTuple):
    counts: tuple[int, int]  # of queries, and of keys and values
    sizes: tuple[int, int]  # of keys, and of values
    axes: Sequence[int]  # that hold the tokens
    output_shape: Sequence[int]


def _project(weights: Weights, x: Tensor, summed: int, target: Sequence[int]) -> Tensor:
    """From the last `summed` axes. One plain matmul, so that the bias joins it before the heads are split."""
    free, source = x.shape[:-summed], x.shape[-summed:]
    rows = x if summed == 1 else reshape(x, (*free, -1))
    result = rows @ reshape(weights("kernel", *source, *target), (prod(source), -1))
    if "bias" in weights:
        result = result + reshape(weights("bias", *target), (-1,))
    return reshape(result, (*free, *target))


def _visible(
    query: Tensor,
    value: Tensor,
    key: Tensor,
    version: KerasVersion,
    *,
    query_mask: Any = None,
    value_mask: Any = None,
    key_mask: Any = None,
    attention_mask: Any = None,
    use_causal_mask: bool = False,
    sliding_window: int | None = None,
) -> Tensor | None:
    """Which keys each query sees."""
    masks = []
    for given, x, other_axis in [(query_mask, query, -1), (value_mask, value, -2), (key_mask, key, -2)]:
        carried = mask_of(x) if version.multi_head_heeds_carried_masks else None
        if (mask := as_mask(carried if given is None else given)) is not None:
            masks.append(expand_dims(mask, other_axis))
    pairs = query.shape[1], value.shape[1]
    if use_causal_mask:
        masks.append(diagonal_offsets(pairs) <= 0)
    if sliding_window is not None:
        masks.append(abs(diagonal_offsets(pairs)) < sliding_window)
    return intersection([*masks, as_mask(attention_mask)])


def _attend(
    query: Tensor,
    value: Tensor,
    key: Tensor,
    layout: Heads,
    *,
    weights: Weights,
    version: KerasVersion,
    dropout: float = 0,
    softmax_robust_masking: bool = False,
    return_attention_scores: bool = False,
    **masks: Any,
) -> list[Tensor]:
    heads, sizes, axes, output_shape = layout
    others = [axis for axis in range(query.ndim - 1) if axis not in axes]
    order = [*others, query.ndim - 1, *axes, query.ndim]

    def split_heads(name: str, x: Tensor, count: int, size: int) -> Tensor:
        """To (..., heads, tokens, size)."""
        result = _project(weights.within(f"{name}_dense"), x, 1, (count, size))
        if count != heads[0]:
            result = repeat(result, repeats=heads[0] // count, axis=-2)
        result = permute_dims(result, order)
        return result if len(axes) == 1 else reshape(result, (*result.shape[: len(others) + 1], -1, size))

    queries = split_heads("query", query, heads[0], sizes[0])
    keys = split_heads("key", key, heads[1], sizes[0])
    values = split_heads("value", value, heads[1], sizes[1])
    leading = queries.shape[:-2]
    query_area, key_area = ([x.shape[axis] for axis in axes] for x in (query, key))

    # A query that sees no key attends to all alike, unless a softmax off the fused path zeroes its shares.
    is_fused = version.multi_head_is_fused and not (dropout or return_attention_scores) and query.ndim == 3
    replaces = is_fused or softmax_robust_masking or version.multi_head_replaces_masked
    bias = None
    visible = _visible(query, value, key, version, **masks)
    is_only_causal = _visible(query, value, key, version, **masks | {"use_causal_mask": False}) is None
    if visible is not None:
        while 2 * len(axes) < visible.ndim < len(leading) + 2 * len(axes):
            visible = expand_dims(visible, -2 * len(axes) - 1)
        if len(axes) > 1:
            spread = broadcast_to(visible, (*leading, *query_area, *key_area))
            visible = reshape(spread, (*leading, prod(query_area), -1))
        bias = math.where(visible, 0.0, ABSORBING if replaces or is_only_causal else HIDDEN)
    shares = nn.softmax(nn.attention_scores(queries, keys, bias, None))
    if visible is not None and version.softmax_zeroes_masked and not is_fused and not is_only_causal:
        shares = math.where(visible, shares, 0)
        attended = dropped(shares, dropout) @ values
    elif dropout and is_training():
        attended = dropped(shares, dropout) @ values
    else:
        attended = nn.attention(queries, keys, values, bias=bias)

    if "gate_dense/kernel" in weights:
        attended = attended * nn.sigmoid(split_heads("gate", query, heads[0], sizes[1]))
    if len(axes) > 1:
        attended = reshape(attended, (*leading, *query_area, sizes[1]))
    joined = permute_dims(attended, [order.index(axis) for axis in range(len(order))])
    result = _project(weights.within("output_dense"), joined, 2, output_shape)
    result = with_mask(result, mask_of(query) if version.multi_head_heeds_carried_masks else None)
    if not return_attention_scores:
        return [result]
    return [result, reshape(shares, (*leading, *query_area, *key_area))]


heads_layer = partial(
    layer,
    weights=_projections,
    forwards=[_attend, _visible],
    ignores=["use_bias", "use_gate", "query_shape", "key_shape", "value_shape"],
    call_keywords=[
        *("query_mask", "value_mask", "key_mask", "attention_mask"),
        *("return_attention_scores", "use_causal_mask"),
    ],
)


@heads_layer("MultiHeadAttention", since=(2, 4), always_saves="attention_axes")
def multi_head_attention(
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    *,
    version: KerasVersion,
    num_heads: int,
    key_dim: int,
    value_dim: int | None = None,
    output_shape: int | Sequence[int] | None = None,
    attention_axes: int | Sequence[int] | None = None,
    **options: Any,
) -> list[Tensor]:
    key = value if key is None else key
    axes = range(1, query.ndim - 1) if attention_axes is None else flatten(attention_axes)
    if min(axes, default=0) < 0 and not version.multi_head_takes_negative_axes:
        raise UnsupportedError(
            f"Keras before 3.12 counted the heads' axis too in attention_axes={attention_axes}. "
            "Count the axes from 0, and save the model again."
        )
    layout = Heads(
        (num_heads, num_heads),
        (key_dim, value_dim or key_dim),
        [normalize_axis(axis, query.ndim) for axis in axes],
        flatten(output_shape or query.shape[-1]),
    )
    if not version.multi_head_erases_masks:
        return _attend(query, value, key, layout, version=version, **options)
    # It heeds only the mask that its query carries, and takes its inputs' masks away.
    options.pop("query_mask", None)
    results = _attend(query, value, key, layout, version=version, **options)
    for x in (query, value, key):
        erase_mask(x)
    return results


@heads_layer("GroupedQueryAttention", since=(3, 0), aliases=["GroupQueryAttention"])
def grouped_query_attention(
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    *,
    head_dim: int,
    num_query_heads: int,
    num_key_value_heads: int,
    **options: Any,
) -> list[Tensor]:
    layout = Heads((num_query_heads, num_key_value_heads), (head_dim, head_dim), [1], query.shape[-1:])
    return _attend(query, value, value if key is None else key, layout, **options)
