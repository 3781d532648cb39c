"""What each recurrent layer computes in one step.

A cell projects the inputs of all steps at once, so that the loop holds only the recurrence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.registry import Weights
from kernlet.formats.keras.training import dropped, is_training
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import Shape
from kernlet.ops import math, nn
from kernlet.ops.creation import ones
from kernlet.ops.shapes import concat, moveaxis, permute_dims, reshape, split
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


class _Kernel(NamedTuple):
    """In training, the same features are dropped at every step: for all gates, or for each apart."""

    matrix: Tensor
    masks: Sequence[Tensor] = ()

    @staticmethod
    def dropping(matrix: Tensor, batch: int, rate: float, masks: int) -> "_Kernel":
        count = masks if rate and is_training() else 0
        return _Kernel(
            matrix, [dropped(ones((batch, matrix.shape[0]), matrix.dtype), rate) for _ in range(count)]
        )

    def gates(self, units: int, start: int, stop: int) -> "_Kernel":
        return _Kernel(self.matrix[:, start * units : stop * units], self.masks[start:stop])

    def __call__(self, x: Tensor) -> Tensor:
        if not self.masks:
            return x @ self.matrix
        pairs = zip(self.masks, split(self.matrix, len(self.masks)), strict=True)
        return concat([(x * mask) @ part for mask, part in pairs], -1)


def _kernels(
    x: Tensor, weights: Weights, units: int, gates: int, dropout: float, recurrent_dropout: float
) -> tuple[Tensor, _Kernel]:
    """The projected inputs, and the recurrent kernel. As in Keras, `recurrent_dropout` parts the gates."""
    kernel = weights("kernel", _features(x), gates * units)
    batch, masks = x.shape[1], gates if recurrent_dropout else 1
    projected = _Kernel.dropping(kernel, batch, dropout, masks)(x)
    recurrent = weights("recurrent_kernel", units, gates * units)
    return projected, _Kernel.dropping(recurrent, batch, recurrent_dropout, masks)


def simple(
    x: Tensor,
    *,
    weights: Weights,
    units: int,
    activation: Activation,
    dropout: float = 0,
    recurrent_dropout: float = 0,
) -> Recurrence:
    projected, recurrent = _kernels(x, weights, units, 1, dropout, recurrent_dropout)

    def step(item: Tensor, states: States) -> States:
        return [activation(recurrent(states[0]) + item)]

    return Recurrence(weights.add_bias(projected), step, [(x.shape[1], units)])


def _gate(gates: Sequence[Tensor], cell: Tensor, activation: Activation, squash: Activation) -> States:
    admit, forget, candidate, emit = gates
    cell = squash(forget) * cell + squash(admit) * activation(candidate)
    return [squash(emit) * activation(cell), cell]


def _lstm(projected: Tensor, recurrent: _Kernel, activation: Activation, squash: Activation) -> Recurrence:
    def step(item: Tensor, states: States) -> States:
        return _gate(split(recurrent(states[0]) + item, 4), states[1], activation, squash)

    return Recurrence(projected, step, [(projected.shape[1], recurrent.matrix.shape[0])] * 2)


def lstm(
    x: Tensor,
    *,
    weights: Weights,
    units: int,
    activation: Activation,
    recurrent_activation: Activation,
    dropout: float = 0,
    recurrent_dropout: float = 0,
) -> Recurrence:
    projected, recurrent = _kernels(x, weights, units, 4, dropout, recurrent_dropout)
    return _lstm(weights.add_bias(projected), recurrent, activation, recurrent_activation)


def _gru(
    projected: Tensor,
    recurrent: _Kernel,
    biases: Tensor | None,
    activation: Activation,
    squash: Activation,
    reset_after: bool,
) -> Recurrence:
    """With `reset_after`, `biases` has a row for the input and one for the recurrence."""
    units = recurrent.matrix.shape[0]

    def step(item: Tensor, states: States) -> States:
        (hidden,) = states
        update, reset, candidate = split(item, 3)
        if reset_after:
            recalled = split(recurrent(hidden) if biases is None else recurrent(hidden) + biases[1], 3)
            remembered = squash(reset + recalled[1]) * recalled[2]
        else:  # the reset gate comes before the candidate's matmul, so a step needs two
            recalled = split(recurrent.gates(units, 0, 2)(hidden), 2)
            remembered = recurrent.gates(units, 2, 3)(squash(reset + recalled[1]) * hidden)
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
    dropout: float = 0,
    recurrent_dropout: float = 0,
) -> Recurrence:
    rows = (2,) if reset_after else ()
    biases = reshape(weights("bias", *rows, 3 * units), (-1, 3 * units)) if "bias" in weights else None
    projected, recurrent = _kernels(x, weights, units, 3, dropout, recurrent_dropout)
    return _gru(projected, recurrent, biases, activation, recurrent_activation, reset_after)


def _from_cudnn(x: Tensor, weights: Weights, units: int, gates: int) -> tuple[Tensor, _Kernel, Tensor]:
    """cuDNN reads the values of each gate's block as a matrix of (outputs, inputs)."""

    def matrix(name: str, rows: int) -> Tensor:
        blocks = moveaxis(reshape(weights(name, rows, gates * units), (rows, gates, units)), 1, 0)
        return reshape(permute_dims(reshape(blocks, (gates, units, rows)), (2, 0, 1)), (rows, -1))

    biases = reshape(weights("bias", 2 * gates * units), (2, -1))
    return x @ matrix("kernel", _features(x)), _Kernel(matrix("recurrent_kernel", units)), biases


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
