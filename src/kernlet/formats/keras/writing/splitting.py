"""A layer as several, where Keras 3 lacks its padding, its activation or its way with masks."""

from dataclasses import replace
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import channels_last
from kernlet.formats.keras.layers.convolution import conv_padding
from kernlet.formats.keras.structure import Call, Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.writing.draft import Draft
from kernlet.formats.keras.writing.lowering import Lowering
from kernlet.formats.keras.writing.values import Value
from kernlet.formats.masked import mask_of, with_mask
from kernlet.graph.core import INT32
from kernlet.ops import reductions
from kernlet.ops.math import astype, where
from kernlet.ops.shapes import flip
from kernlet.ops.windows import slides_over


def without_activation(layer: Layer) -> list[Layer]:
    activation = Layer(f"{layer.name}_activation", "Activation", {"activation": layer.settings["activation"]})
    return [replace(layer, settings=layer.settings | {"activation": "linear"}), activation]


def with_plain_padding(layer: Layer, x: Tensor, y: Tensor, version: KerasVersion) -> list[Layer]:
    """For a convolution from `x` to `y`. Empty if its padding means the same in Keras 3."""
    settings = layer.settings
    x, y = (channels_last(each, settings.get("data_format")) for each in (x, y))
    window = settings["kernel_size"], settings["strides"], settings.get("dilation_rate", 1)
    slides, widths = slides_over(x, *window), conv_padding(x, *window, settings["padding"], version)
    is_centred = settings["padding"] == "same" and all(each.stride == 1 and each.size % 2 for each in slides)
    if (layer.kind, widths) == ("Deconvolution2D", "valid"):  # which is told the size of its result
        widths = [(0, 0)] * len(slides)
    if widths == "causal" and layer.kind != "Conv1D":  # the only one that still has it
        widths = [(slides[0].reach - 1, 0)]
    if isinstance(widths, str) or is_centred:
        return []
    valid = replace(layer, settings=settings | {"padding": "valid"})

    def margins(kind: str, key: str, pairs: list[Any]) -> Layer:
        own = {key: list(pairs[0]) if len(pairs) == 1 else list(map(list, pairs))}
        own |= {"data_format": settings["data_format"]} if "data_format" in settings else {}
        return Layer(f"{layer.name}_{key}", f"{kind}{len(pairs)}D", own)

    if "Transpose" not in layer.kind and layer.kind != "Deconvolution2D":
        if settings["padding"] == "same":  # Theano's, in amounts that hold for any size of picture
            widths = [(each.reach // 2, (each.reach - 1) // 2) for each in slides]
        return [margins("ZeroPadding", "padding", list(widths)), valid]
    axes = zip(slides, widths, x.shape[1:-1], y.shape[1:-1], strict=True)
    spare = [(old - 1) * each.stride + each.reach - before - new for each, (before, _), old, new in axes]
    valid.kind = "Conv2DTranspose" if layer.kind == "Deconvolution2D" else layer.kind
    valid.settings["output_padding"] = [max(-count, 0) for count in spare]
    crops = [(before, max(count, 0)) for (before, _), count in zip(widths, spare, strict=True)]
    return [valid, margins("Cropping", "cropping", crops)] if any(map(any, crops)) else [valid]


def with_masked_start(draft: Draft, call: Call, result: Value) -> Value:
    """Until its first valid step, an early recurrent layer gave its initial state. Keras 3's gives zeros."""
    settings, states = call.layer.settings, call.keywords.get("initial_state")
    mask = call.keywords["mask"].old if "mask" in call.keywords else mask_of(call.arguments[0].old)
    if mask is None or not states or settings.get("unroll") or settings.get("zero_output_for_mask"):
        return result
    if (state := flatten(states)[0].old).ndim != 2 or state.shape[-1] != result.old.shape[-1]:
        return result
    if settings.get("return_sequences"):
        steps = astype(flip(mask, 1) if settings.get("go_backwards") else mask, INT32)
        y = where(reductions.cumulative_sum(steps, axis=1)[..., None] > 0, result.old, state[:, None])
    else:
        y = where(reductions.any(mask, 1, keepdims=True), result.old, state)
    reference = Lowering(draft, call.layer).tensor(y.node)
    return Value(with_mask(y, mask_of(result.old)), y, reference)
