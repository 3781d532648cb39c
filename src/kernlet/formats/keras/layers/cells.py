"""What each recurrent layer computes in one step.

A cell projects the inputs of all steps at once, so that the loop holds only the recurrence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.registry import Weights
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import Shape
from kernlet.ops import math, nn
from kernlet.ops.shapes import moveaxis, permute_dims, reshape, split
from kernlet.ops.windows import conv
from kernlet.support.errors import InputError, UnsupportedError

States: TypeAlias = list[Tensor]  # the first is the step's output


@dataclass(frozen=True)
class Recurrence:
    projected: Tensor  # (steps, batch, ...)
    step: Callable[[Tensor, States], States]  # from one step of `projected`
    state_shapes: list[Shape]
    output_shape: Shape = ()  # if `step` gives an output before the states. Otherwise it is the first state


Cell: TypeAlias = Callable[[Tensor], Recurrence]  # from inputs of shape (steps, batch, ...)


def _features(x: Tensor) -> int:
    if x.ndim != 3:
        raise InputError(f"a recurrent layer needs shape (batch, steps, features), got rank {x.ndim}.")
    return x.shape[-1]


def _project(x: Tensor, weights: Weights, width: int) -> Tensor:
    return x @ weights("kernel", _features(x), width)


def simple(x: Tensor, *, weights: Weights, units: int, activation: Activation) -> Recurrence:
    recurrent = weights("recurrent_kernel", units, units)

    def step(item: Tensor, states: States) -> States:
        return [activation(states[0] @ recurrent + item)]

    return Recurrence(weights.add_bias(_project(x, weights, units)), step, [(x.shape[1], units)])


def _gate(gates: Sequence[Tensor], cell: Tensor, activation: Activation, squash: Activation) -> States:
    admit, forget, candidate, emit = gates
    cell = squash(forget) * cell + squash(admit) * activation(candidate)
    return [squash(emit) * activation(cell), cell]


def _lstm(projected: Tensor, recurrent: Tensor, activation: Activation, squash: Activation) -> Recurrence:
    def step(item: Tensor, states: States) -> States:
        return _gate(split(states[0] @ recurrent + item, 4), states[1], activation, squash)

    return Recurrence(projected, step, [(projected.shape[1], recurrent.shape[0])] * 2)


def lstm(
    x: Tensor, *, weights: Weights, units: int, activation: Activation, recurrent_activation: Activation
) -> Recurrence:
    projected = weights.add_bias(_project(x, weights, 4 * units))
    return _lstm(projected, weights("recurrent_kernel", units, 4 * units), activation, recurrent_activation)


def _gru(
    projected: Tensor,
    recurrent: Tensor,
    biases: Tensor | None,
    activation: Activation,
    squash: Activation,
    reset_after: bool,
) -> Recurrence:
    """With `reset_after`, `biases` has a row for the input and one for the recurrence."""
    units = recurrent.shape[0]

    def step(item: Tensor, states: States) -> States:
        (hidden,) = states
        update, reset, candidate = split(item, 3)
        if reset_after:
            recalled = split(hidden @ recurrent if biases is None else hidden @ recurrent + biases[1], 3)
            remembered = squash(reset + recalled[1]) * recalled[2]
        else:  # the reset gate comes before the candidate's matmul, so a step needs two
            recalled = split(hidden @ recurrent[:, : 2 * units], 2)
            remembered = (squash(reset + recalled[1]) * hidden) @ recurrent[:, 2 * units :]
        keep = squash(update + recalled[0])
        return [keep * hidden + (1 - keep) * activation(candidate + remembered)]

    projected = projected if biases is None else projected + biases[0]
    return Recurrence(projected, step, [(projected.shape[1], units)])


def gru(
    x: Tensor,
    *,
    weights: Weights,
    units: int,
    activation: Activation,
    recurrent_activation: Activation,
    reset_after: bool = False,  # files from before the setting existed mean False
) -> Recurrence:
    rows = (2,) if reset_after else ()
    biases = reshape(weights("bias", *rows, 3 * units), (-1, 3 * units)) if "bias" in weights else None
    projected, recurrent = _project(x, weights, 3 * units), weights("recurrent_kernel", units, 3 * units)
    return _gru(projected, recurrent, biases, activation, recurrent_activation, reset_after)


def _from_cudnn(x: Tensor, weights: Weights, units: int, gates: int) -> tuple[Tensor, Tensor, Tensor]:
    """cuDNN reads the values of each gate's block as a matrix of (outputs, inputs)."""

    def matrix(name: str, rows: int) -> Tensor:
        blocks = moveaxis(reshape(weights(name, rows, gates * units), (rows, gates, units)), 1, 0)
        return reshape(permute_dims(reshape(blocks, (gates, units, rows)), (2, 0, 1)), (rows, -1))

    biases = reshape(weights("bias", 2 * gates * units), (2, -1))
    return x @ matrix("kernel", _features(x)), matrix("recurrent_kernel", units), biases


def cudnn_lstm(x: Tensor, *, weights: Weights, units: int) -> Recurrence:
    projected, recurrent, biases = _from_cudnn(x, weights, units, 4)
    return _lstm(projected + (biases[0] + biases[1]), recurrent, math.tanh, nn.sigmoid)


def cudnn_gru(x: Tensor, *, weights: Weights, units: int) -> Recurrence:
    return _gru(*_from_cudnn(x, weights, units, 3), math.tanh, nn.sigmoid, reset_after=True)


def conv_lstm(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    filters: int,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: Literal["valid", "same"],
    activation: Activation,
    recurrent_activation: Activation,
    dilation_rate: Sequence[int] | int = 1,
    data_format: Literal["channels_last", "channels_first"] = "channels_last",
) -> Recurrence:
    if version.backend == "theano" and (any(size % 2 == 0 for size in kernel_size) or max(strides) > 1):
        raise UnsupportedError("Theano pads a ConvLSTM with an even kernel or with strides in its own way.")
    channels = 1 if data_format == "channels_first" else -1  # of one step

    images = moveaxis(reshape(x, (-1, *x.shape[2:])), channels, -1)
    kernel = weights("kernel", *kernel_size, images.shape[-1], 4 * filters)
    recurrent = weights("recurrent_kernel", *kernel_size, filters, 4 * filters)
    projected = weights.add_bias(
        conv(images, kernel, strides=strides, padding=padding, dilations=dilation_rate)
    )

    def step(item: Tensor, states: States) -> States:
        gates = split(conv(moveaxis(states[0], channels, -1), recurrent, padding="same") + item, 4)
        return _gate(
            [moveaxis(gate, -1, channels) for gate in gates], states[1], activation, recurrent_activation
        )

    area = projected.shape[1:-1]
    shape = (x.shape[1], filters, *area) if channels == 1 else (x.shape[1], *area, filters)
    return Recurrence(reshape(projected, (*x.shape[:2], *projected.shape[1:])), step, [shape] * 2)
