"""Masks, which mark the steps of a sequence that are not padding.

As in Keras, a mask rides on a tensor. A layer that makes or combines masks attaches one to its result. One
that declares `supports_masking` passes on its input's, and all others drop it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.registry import Definition
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import Masked, as_mask, mask_of, with_mask

# Keras hides a masked score by adding this, or in later versions by putting it in the score's place.
HIDDEN = -1e9


def unchanged(x: Tensor) -> Tensor:
    """For a call that in Keras returns its very input, which therefore keeps its mask."""
    return with_mask(x, mask_of(x))


def erase_mask(x: Tensor) -> None:
    """For every layer that reads `x` from now on."""
    if isinstance(x, Masked):
        x.mask = None


def given_masks(mask: Any, inputs: Sequence[Any]) -> list[Tensor | None]:
    """One for each input: from a call's `mask` argument if it has one, else those that the inputs carry."""
    masks = [as_mask(item) for item in flatten(mask)]
    if all(item is None for item in masks):
        return [mask_of(x) for x in inputs]
    return [*masks, *[None] * len(inputs)][: len(inputs)]


def mask_to_pass(x: Any, given: Tensor | None, version: KerasVersion) -> Tensor | None:
    """The mask of a call, or else that of its input."""
    return mask_of(x) if given is None or version.passes_on_only_carried_masks else given


def call_with_masks(
    definition: Definition,
    version: KerasVersion,
    function: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> list[Tensor]:
    """Calls a layer as Keras does: with its input's mask if it takes one, and perhaps passing that on."""
    values = dict(zip(definition.arguments, arguments, strict=False)) | keywords
    first = values.get(definition.arguments[0]) if definition.arguments else None
    inputs = flatten(first)
    explicit = values.pop("mask", None)
    masks = given_masks(explicit, inputs)

    takes_mask = "mask" in (*definition.arguments, *definition.call_keywords)
    if not takes_mask:
        keywords.pop("mask", None)
    elif "mask" not in definition.arguments[: len(arguments)]:
        is_explicit = any(item is not None for item in flatten(explicit))
        wanted = is_explicit or _gets_implicit_mask(definition, version, list(values.values()))
        keywords["mask"] = (masks if isinstance(first, list) else masks[0]) if wanted else None

    results = flatten(function(*arguments, **keywords))
    if definition.passes_mask(version):
        passed = mask_to_pass(first, masks[0], version)
        return results if mask_of(results[0]) is passed else [with_mask(results[0], passed)]
    # A layer that happens to change nothing, such as a crop by 0, still drops the mask.
    return [Tensor(y.node) if any(y is x for x in inputs) else y for y in results]


def _gets_implicit_mask(definition: Definition, version: KerasVersion, arguments: list[Any]) -> bool:
    if definition.mask_fits:
        mask = mask_of(arguments[0])
        return mask is not None and definition.mask_fits(arguments[0], mask)
    holding = sum(any(isinstance(item, Tensor) for item in flatten(value)) for value in arguments)
    return holding == 1 or version.masks_calls_with_several_tensors
