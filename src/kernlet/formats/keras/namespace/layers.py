"""Layers without weights, which a Lambda may make and call in one go."""

from collections.abc import Callable
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import find_activation
from kernlet.formats.keras.layers import merging
from kernlet.formats.keras.namespace.members import Function, function
from kernlet.formats.keras.ops.arguments import as_tensor
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import mask_of, with_mask
from kernlet.support.errors import UnsupportedError

# With the names of their settings, in order.
MERGES: dict[Callable[..., Tensor], tuple[str, ...]] = {
    **dict.fromkeys((merging.add, merging.average, merging.maximum, merging.minimum), ()),
    **dict.fromkeys((merging.multiply, merging.subtract), ()),
    merging.concatenate: ("axis",),
    merging.dot: ("axes", "normalize"),
}


def _merge(
    merge: Callable[..., Tensor], inputs: Any, *arguments: Any, name: Any = None, **keywords: Any
) -> Tensor:
    settings = dict(zip(MERGES[merge][: len(arguments)], arguments, strict=True))
    return merge(list(map(as_tensor, inputs)), **settings, **keywords)


def _register(merge: Callable[..., Tensor]) -> None:
    @function(f"keras.layers.{merge.__name__}")
    def called(inputs: Any, *arguments: Any, version: KerasVersion, **keywords: Any) -> Tensor:
        return _merge(merge, inputs, *arguments, version=version, **keywords)

    @function(f"keras.layers.{merge.__name__.title()}")
    def made(*arguments: Any, version: KerasVersion, **keywords: Any) -> Function:
        return Function(
            merge.__name__, lambda inputs: called(inputs, *arguments, version=version, **keywords)
        )


for _merging in MERGES:
    _register(_merging)


@function("keras.activations.get")
def named_activation(identifier: str | None, *, version: KerasVersion) -> Function:
    if (found := find_activation(identifier or "linear", version)) is None:
        raise UnsupportedError(f"Keras {version.release} has no activation {identifier!r:.60}.")
    return Function("activation", lambda x: found(as_tensor(x)))


@function("keras.layers.Activation")
def activation(activation: str | None, *, name: Any = None, version: KerasVersion) -> Function:
    compute = named_activation(activation, version=version)
    return Function("Activation", lambda x: with_mask(compute(x), mask_of(x)))
