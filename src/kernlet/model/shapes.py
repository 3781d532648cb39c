"""The shapes that a user gives for a model's inputs, to export or to save it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernlet.formats.network import Network
from kernlet.runtime.model.inputs import check_shape
from kernlet.runtime.model.interface import TensorSpec, sized
from kernlet.support.errors import InputError

Pattern = tuple[int | None, ...]


def with_input_shapes(network: Network, shapes: Any) -> Network:
    def narrowed(spec: TensorSpec, given: Any) -> TensorSpec:
        if given is None:
            return spec
        pattern = pattern_of(spec.name, given)
        if spec.shape and len(spec.shape) == len(pattern):  # None leaves a later axis as the model has it
            pattern = (pattern[0], *(x or own for x, own in zip(pattern[1:], spec.shape[1:], strict=True)))
        check_shape(sized(pattern, 1, 1), spec)
        return spec._replace(shape=pattern)

    return replace(network, inputs=tuple(map(narrowed, network.inputs, _given_shapes(network, shapes))))


def _given_shapes(network: Network, shapes: Any) -> Sequence[Any]:
    """One for each input, or None."""
    names = [spec.name for spec in network.inputs]
    if shapes is None or isinstance(shapes, Mapping):
        given = {
            key if key in names else network.aliases.get(key, key): shape
            for key, shape in (shapes or {}).items()
        }
        if given.keys() <= set(names):
            return list(map(given.get, names))
    listed = [shapes] if is_one_shape(shapes) else shapes
    if isinstance(listed, list | tuple) and len(listed) == len(names):
        return listed
    raise InputError(f"the shapes must be a list or a dict for the inputs {names}, got {shapes!r}.")


def is_one_shape(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(x, int | np.integer | None) for x in given)


def pattern_of(name: str, given: Any) -> Pattern:
    shape = () if isinstance(given, float) else getattr(given, "shape", given)
    if isinstance(shape, list | tuple) and all(
        extent is None or (isinstance(extent, int | np.integer) and extent > 0) for extent in shape
    ):
        return tuple(extent and int(extent) for extent in shape)
    raise InputError(
        f"{name!r} must be one tensor, whose shape has whole numbers from 1 up or None, got {shape!r}."
    )
