"""What a model takes and gives."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet.runtime.artifact import Array, DType, Shape


class TensorSpec(NamedTuple):
    """A model's input or output. An extent is None where it is free, and the shape where even its rank is."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType


class Interface(NamedTuple):
    """The fields are as a Network has them."""

    name: str
    format: str
    inputs: tuple[TensorSpec, ...]
    output_names: tuple[str, ...]
    state: tuple[TensorSpec, ...]
    independent_samples: bool
    aliases: Mapping[str, str]
    first_state: tuple[Array, ...]
    has_input_order: bool

    def as_json(self) -> dict[str, Any]:
        listed = {"inputs": specs_as_json(self.inputs), "state": specs_as_json(self.state)}
        return (
            self._asdict()
            | listed
            | {"aliases": dict(self.aliases), "first_state": [x.tobytes().hex() for x in self.first_state]}
        )

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Interface":
        fields = fields | {name: specs_from_json(fields[name]) for name in ("inputs", "state")}
        pairs = zip(fields["first_state"], fields["state"], strict=False)
        first = tuple(np.frombuffer(bytes.fromhex(x), spec.dtype).reshape(spec.shape) for x, spec in pairs)
        return Interface(**fields)._replace(output_names=tuple(fields["output_names"]), first_state=first)


def specs_as_json(specs: Sequence[TensorSpec]) -> list[Any]:
    return [(spec.name, spec.shape, spec.dtype.str) for spec in specs]


def specs_from_json(listed: Sequence[Any]) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(name, shape if shape is None else tuple(shape), np.dtype(dtype))
        for name, shape, dtype in listed
    )


def state_shape(spec: TensorSpec) -> Shape:
    assert spec.shape is not None and None not in spec.shape
    return sized(spec.shape, 1, 1)


def sized(shape: Sequence[int | None], batch: int, extent: int) -> Shape:
    """The shape with `batch` for a free first axis, and `extent` for any other free one."""
    return tuple(
        given if given is not None else extent if axis else batch for axis, given in enumerate(shape)
    )
