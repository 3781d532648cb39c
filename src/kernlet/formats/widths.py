"""Extents that depend on a batch's texts, such as the number of words in the longest.

They have no bound to pad to. So they are measured before the model runs, and each reaches its function as a
*ruler*: one more input, whose length is the extent. That is free, like a batch size, so no code is generated
for a new one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.network import Measure, Network
from kernlet.graph.core import BOOL, Array
from kernlet.graph.movement import Reshape
from kernlet.support.errors import KernletError, UnsupportedError

Width: TypeAlias = Callable[[Array], int]  # of texts in any shape

_SUPPLIER: ContextVar[Callable[[Tensor, Width], Tensor | None] | None] = ContextVar("rulers", default=None)
_ANY_WIDTH = 384


def ruler_for(texts: Tensor, width: Width) -> Tensor:
    supplier = _SUPPLIER.get()
    if supplier is None or (ruler := supplier(texts, width)) is None:
        raise UnsupportedError(
            "the width of its result depends on texts that do not come straight from an input of the model. "
            "Give it an output_sequence_length, and save the model again."
        )
    return ruler


def with_measures(network: Network, trace_once: Callable[[Network], None]) -> Network:
    """The same network if it asks for no ruler. Otherwise a sample's result depends on its batch."""
    measures: list[Measure] = []

    def noting(*tensors: Tensor) -> Sequence[Tensor]:
        def note(texts: Tensor, width: Width) -> Tensor | None:
            node, sources = texts.node, [x.node for x in tensors]
            while isinstance(node.op, Reshape):
                node = node.inputs[0]
            if node not in sources:
                return None
            measures.append(Measure(sources.index(node), width))
            return asarray(np.zeros(_ANY_WIDTH, BOOL))

        return supplied(note, network.function, tensors)

    with suppress(KernletError):  # it is raised again when the model is checked
        trace_once(replace(network, function=noting))
    if not measures:
        return network
    function = partial(_with_rulers, network.function, len(network.inputs) + len(network.state))
    return replace(network, function=function, measures=tuple(measures), independent_samples=False)


def at_width(width: int, function: Callable[[], Any]) -> Any:
    """For a trace that is only to show shapes."""
    return supplied(lambda *_: asarray(np.zeros(width, BOOL)), function, ())


def _with_rulers(function: Callable[..., Sequence[Tensor]], count: int, *tensors: Tensor) -> Sequence[Tensor]:
    rulers = iter(tensors[count:])
    return supplied(lambda *_: next(rulers, None), function, tensors[:count])


def supplied(
    supplier: Any, function: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor]
) -> Sequence[Tensor]:
    token = _SUPPLIER.set(supplier)
    try:
        return function(*tensors)
    finally:
        _SUPPLIER.reset(token)
