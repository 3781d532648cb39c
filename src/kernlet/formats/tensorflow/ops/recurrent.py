"""Whole LSTM and GRU cells and layers as one op: TensorFlow 1's block cells, and cuDNN's."""

from functools import partial
from typing import Literal, TypeAlias

from kernlet.engine.control import scan
from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32
from kernlet.ops import math, nn
from kernlet.ops.creation import positions, zeros
from kernlet.ops.rearranging import split_into
from kernlet.ops.shapes import concat, moveaxis, reshape, split, stack
from kernlet.support.errors import InputError, UnsupportedError

Mode: TypeAlias = Literal["lstm", "gru", "rnn_tanh", "rnn_relu"]

LSTM_RESULTS = ["i", "cs", "f", "o", "ci", "co", "h"]
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def _lstm_step(
    sums: Tensor, cell: Tensor, peepholes: list[Tensor], order: str, forget_bias: float, clip: float
) -> list[Tensor]:
    """LSTM_RESULTS. `order` names the gates along the last axis of `sums`."""
    gates = dict(zip(order, split(sums, 4), strict=True))
    if peepholes:
        gates["i"], gates["f"] = gates["i"] + cell * peepholes[0], gates["f"] + cell * peepholes[1]
    admitted, kept = nn.sigmoid(gates["i"]), nn.sigmoid(gates["f"] + forget_bias)
    candidate = math.tanh(gates["c"])
    cell = candidate * admitted + cell * kept
    cell = math.clip(cell, -clip, clip) if clip > 0 else cell
    shown, squashed = (
        nn.sigmoid(gates["o"] + cell * peepholes[2] if peepholes else gates["o"]),
        math.tanh(cell),
    )
    return [admitted, cell, kept, shown, candidate, squashed, squashed * shown]


@op("LSTMBlockCell", outputs=LSTM_RESULTS)
def lstm_cell(
    *inputs: Tensor, forget_bias: float = 1, cell_clip: float = 3, use_peephole: bool = False
) -> list[Tensor]:
    x, cell, hidden, weights, *peepholes, bias = inputs
    sums = concat([x, hidden], 1) @ weights + bias
    return _lstm_step(sums, cell, peepholes * use_peephole, "icfo", forget_bias, cell_clip)


def lstm_layer(
    order: str, *inputs: Tensor, forget_bias: float = 1, cell_clip: float = 3, use_peephole: bool = False
) -> list[Tensor]:
    """Time comes first. Steps from the `length` on give zeros."""
    length, x, cell, hidden, weights, *peepholes, bias = inputs
    of_input, of_state = weights[: x.shape[2]], weights[x.shape[2] :]

    def step(state: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        sums = items[0] + state[1] @ of_state
        results = _lstm_step(sums, state[0], peepholes * use_peephole, order, forget_bias, cell_clip)
        return [results[1], results[-1]], results

    _, results = scan(step, [cell, hidden], [x @ of_input + bias])
    return [math.where(positions(x.shape, 0) < math.cast(length, INT32), result, 0) for result in results]


op("BlockLSTM", outputs=LSTM_RESULTS)(partial(lstm_layer, "icfo"))
op("BlockLSTMV2", outputs=LSTM_RESULTS)(partial(lstm_layer, "ifco", forget_bias=0, cell_clip=0))


@op("GRUBlockCell", outputs=["r", "u", "c", "h"])
def gru_cell(
    x: Tensor,
    hidden: Tensor,
    of_gates: Tensor,
    of_candidate: Tensor,
    gate_bias: Tensor,
    candidate_bias: Tensor,
) -> list[Tensor]:
    reset, update = split(nn.sigmoid(concat([x, hidden], 1) @ of_gates + gate_bias), 2)
    candidate = math.tanh(concat([x, hidden * reset], 1) @ of_candidate + candidate_bias)
    return [reset, update, candidate, update * (hidden - candidate) + candidate]


def _cudnn_step(mode: Mode, given: Tensor, recurrent: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
    if mode == "lstm":
        results = _lstm_step(given + recurrent, cell, [], "ifco", 0, 0)
        return [results[-1], results[1]]
    if mode == "gru":
        reset, update, _ = split(nn.sigmoid(given + recurrent), 3)
        candidate = math.tanh(split(given, 3)[2] + reset * split(recurrent, 3)[2])
        return [update * (hidden - candidate) + candidate, cell]
    return [(math.tanh if mode == "rnn_tanh" else nn.relu)(given + recurrent), cell]


def _cudnn_pass(
    mode: Mode, x: Tensor, is_read: Tensor, state: list[Tensor], weights: list[Tensor], reverse: bool
) -> list[Tensor]:
    """One direction of one layer: its outputs, and its last state."""
    of_input, of_state, input_bias, state_bias = weights

    def step(state: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following = _cudnn_step(mode, items[0], state[0] @ of_state + state_bias, *state)
        kept = [math.where(items[1], new, old) for new, old in zip(following, state, strict=True)]
        return kept, [math.where(items[1], following[0], 0)]

    last, outputs = scan(step, state, [x @ of_input + input_bias, is_read], reverse=reverse)
    return [*outputs, *last]


def _cudnn_weights(packed: Tensor, widths: list[int], units: int, gates: int) -> list[list[Tensor]]:
    """For passes with inputs of these widths. All of the matrices come before all of the biases."""
    rows = gates * units
    sizes = [rows * columns for width in widths for columns in (width, units)] + [rows] * 2 * len(widths)
    if packed.shape != (sum(sizes),):
        raise InputError(f"these cuDNN layers need {sum(sizes)} parameters, got shape {packed.shape}.")
    parts = split_into(packed, sizes, 0)
    matrices, biases = [reshape(x, (rows, -1)).mT for x in parts[: 2 * len(widths)]], parts[2 * len(widths) :]
    return [[*matrices[at : at + 2], *biases[at : at + 2]] for at in range(0, len(biases), 2)]


@op(
    "CudnnRNN",
    "CudnnRNNV2",
    "CudnnRNNV3",
    outputs=["output", "output_h", "output_c", "reserve_space", "host_reserved"],
    ignores=["seed", "seed2"],
)
def cudnn_layers(
    x: Tensor,
    hidden: Tensor,
    cell: Tensor,
    packed: Tensor,
    lengths: Tensor | None = None,
    *,
    rnn_mode: Mode = "lstm",
    input_mode: Literal["linear_input"] = "linear_input",
    direction: Literal["unidirectional", "bidirectional"] = "unidirectional",
    num_proj: Literal[0] = 0,
    dropout: float = 0,
    is_training: bool = True,
    time_major: bool = True,
) -> list[Tensor]:
    if dropout and is_training:
        raise UnsupportedError("dropout between cuDNN's layers is not implemented. Export it for inference.")
    cell = cell if rnn_mode == "lstm" else hidden
    if not time_major:
        x, hidden, cell = (moveaxis(item, 0, 1) for item in (x, hidden, cell))
    ways, (passes, _, units) = 1 + (direction == "bidirectional"), hidden.shape
    weights = _cudnn_weights(
        packed, [x.shape[2]] * ways + [ways * units] * (passes - ways), units, GATES[rnn_mode]
    )
    is_read = positions(x.shape, 0) < (x.shape[0] if lengths is None else lengths[:, None])
    done: list[list[Tensor]] = []
    for at, own in enumerate(weights):
        done.append(_cudnn_pass(rnn_mode, x, is_read, [hidden[at], cell[at]], own, at % ways == 1))
        if len(done) % ways == 0:
            x = concat([results[0] for results in done[-ways:]], 2)
    results = [x, *(stack([results[part] for results in done]) for part in (1, 2))]
    return [*(item if time_major else moveaxis(item, 0, 1) for item in results), zeros(0), zeros(0, "int8")]


@op(
    "CudnnRNNCanonicalToParams",
    "CudnnRNNCanonicalToParamsV2",
    ignores=[
        *("num_params", "num_params_weights", "num_params_biases"),
        *("rnn_mode", "input_mode", "direction", "dropout", "seed", "seed2"),
    ],
)
def cudnn_pack(
    layers: Tensor, units: Tensor, width: Tensor, *parts: Tensor, num_proj: Literal[0] = 0
) -> Tensor:
    return concat([reshape(part, (part.size,)) for part in parts])
