"""The Lambda layer. It is apart from the others, so that only a model with one imports this package."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.lambdas.calling import call_saved, lacking
from kernlet.formats.keras.lambdas.formula import formula
from kernlet.formats.keras.lambdas.names import MODULES
from kernlet.formats.keras.lambdas.saved import Named, Written, read_function
from kernlet.formats.keras.lambdas.supplied import ABSENT, Lookup, nothing
from kernlet.formats.keras.masks import given_masks
from kernlet.formats.keras.namespace import Module, Namespace
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import is_training
from kernlet.formats.keras.traits import Settings
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import as_mask, mask_of, with_mask
from kernlet.support.errors import UnsupportedError


def _function(settings: Settings) -> Named | Written:
    return read_function(settings.get("function"), settings.get("function_type"), settings.get("module"))


def _mask_function(settings: Settings) -> Named | Written | None:
    if (saved := settings.get("mask_function")) is None:
        return None
    if settings.get("mask_type") == "raw":
        raise UnsupportedError("has a constant as its mask")
    return read_function(saved, settings.get("mask_type"), settings.get("mask_module"))


def _find_problems(settings: Settings, version: KerasVersion, lookup: Lookup = nothing) -> Iterator[str]:
    for read in (_function, _mask_function):
        try:
            if function := read(settings):
                yield from lacking(Namespace(version), function, lookup)
        except UnsupportedError as problem:
            yield str(problem)


def _describe(settings: Settings) -> str:
    try:
        return formula(_function(settings), settings.get("arguments") or {})
    except UnsupportedError:
        return ""


def _saved(
    *,
    function: Any,
    function_type: str | None = None,
    module: str | None = None,
    arguments: Settings | None = None,
    mask_function: Any = None,
    mask_type: str | None = None,
    mask_module: str | None = None,
) -> None:
    """The settings that hold its code."""


@layer(
    "Lambda",
    ignores=["output_shape", "output_shape_type", "output_shape_module", "mask"],
    only={"output_mask": None},  # of Keras 1's Merge
    uses_training=True,
    forwards=[_saved],
    code_problems=_find_problems,
    formula=_describe,
)
def lambda_layer(inputs: Any, mask: Any = None, *, version: KerasVersion, **settings: Any) -> list[Tensor]:
    return _compute(settings, version, nothing, inputs, mask)


def reads_any(settings: Settings, version: KerasVersion, lookup: Lookup) -> bool:
    """Whether the lookup changes what one of its names means."""
    names = set(_texts(settings.get("arguments")))
    with suppress(UnsupportedError):
        for function in _function(settings), _mask_function(settings):
            if isinstance(function, Written):
                steps = (step for inner in function.program.walk() for step in inner.instructions)
                names |= {step.argument for step in steps if step.action == "global"}
                names |= {*_texts([function.defaults, function.closure])}
            elif function and function.module is None:
                names.add(function.name)
    usual = {name: Namespace(version).module(module) for name, module in MODULES.items()}
    found = ((name, lookup(name.rpartition(">")[2])) for name in names)
    return any(x is not ABSENT and not (isinstance(x, Module) and x == usual.get(name)) for name, x in found)


def _texts(saved: Any) -> Iterator[str]:
    """Any of them may be the name of a function."""
    return (item for item in flatten(saved) if isinstance(item, str))


def call_with_lookup(
    settings: Settings,
    version: KerasVersion,
    lookup: Lookup,
    /,
    inputs: Any,
    mask: Any = None,
    training: Any = None,
) -> list[Tensor]:
    """The layer, with the user's values for the names that the file does not hold."""
    if training and not version.predict_overrides_training:
        raise UnsupportedError("it is called with training=True, which may make its result random.")
    if problems := dict.fromkeys(_find_problems(settings, version, lookup)):
        raise UnsupportedError(f"it {', and '.join(problems)}.")
    masks = given_masks(mask, flatten(inputs))
    return _compute(settings, version, lookup, inputs, masks if isinstance(inputs, list) else masks[0])


def _compute(
    settings: Settings, version: KerasVersion, lookup: Lookup, inputs: Any, mask: Any
) -> list[Tensor]:
    space = Namespace(version)
    if all(item is None for item in flatten(mask)) and not version.lambda_gets_lists_of_no_masks:
        mask = None
    offered = {"mask": mask} if version.is_multi_backend else {"mask": mask, "training": is_training()}
    found = call_saved(space, _function(settings), [inputs], settings.get("arguments") or {}, offered, lookup)
    results = [y for y in found if y is not None]
    if not results or len(results) < len(found):
        raise UnsupportedError("returns None or nothing in place of a tensor")
    # An input that comes back as it is still carries its mask, except in the Keras that kept masks apart.
    masks = [None if version.is_multi_backend else mask_of(y) for y in results]
    if (mask_function := _mask_function(settings)) and any(kept is None for kept in masks):
        made = call_saved(space, mask_function, [inputs, mask], {}, {}, lookup)
        if any(item is not None for item in made):
            if len(made) != len(results):
                raise UnsupportedError(f"makes {len(made)} masks for {len(results)} results")
            masks = list(map(as_mask, made))
    return [with_mask(y, its_mask) for y, its_mask in zip(results, masks, strict=True)]
