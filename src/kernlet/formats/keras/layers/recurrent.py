"""Recurrent layers: the loop round a cell."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, Literal

from kernlet.engine.control import scan
from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.layers import cells
from kernlet.formats.keras.layers.cells import Cell, Recurrence, States
from kernlet.formats.keras.layers.convolution import from_keras1_kernels
from kernlet.formats.keras.masks import mask_to_pass
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.registry import BoundLayer, LayerState, keyword_parameters, layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import looping
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import as_mask, with_mask
from kernlet.ops import math, reductions
from kernlet.ops.creation import full, zeros
from kernlet.ops.shapes import concat, flip, moveaxis, reshape
from kernlet.support.errors import InputError, UnsupportedError

WEIGHTS = ("kernel", "recurrent_kernel", "bias")
IGNORED = (
    "use_bias",
    "unit_forget_bias",
    "dropout",
    "recurrent_dropout",
    "implementation",
    "use_cudnn",
)
LSTM_GATES = "icfo", "ifco"
CELLS: dict[str, Callable[..., Recurrence]] = {
    "SimpleRNNCell": cells.simple,
    "LSTMCell": cells.lstm,
    "GRUCell": cells.gru,
}


class MaskedOutput(Enum):
    """What a masked step gives."""

    ZERO = auto()
    PREVIOUS = auto()  # the output of the step before it, or zero at the start
    STATE = auto()  # the first of the layer's states, so at the start its initial state


def _masked_output(version: KerasVersion, unroll: bool, has_initial_state: bool) -> MaskedOutput:
    if version.backend == "tfjs":
        return MaskedOutput.STATE
    if version.backend == "cntk" and has_initial_state:
        raise UnsupportedError("what CNTK gives for a masked first step is not implemented.")
    return MaskedOutput.STATE if version.masked_step_repeats_state and not unroll else MaskedOutput.PREVIOUS


def _in_rank_of(x: Tensor, mask: Tensor) -> Tensor:
    return reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim)))


def _sequence_and_states(inputs: Any, initial_state: Any) -> tuple[Tensor, States]:
    """Keras 2 lists initial states after the sequence. Keras 3 passes them by name."""
    sequence, *states = flatten(inputs)
    return sequence, flatten(initial_state) if initial_state is not None else states


def _loop(
    recurrence: Recurrence,
    states: States,
    mask: Tensor | None,
    *,
    reverse: bool,
    stack: bool,
    masked_output: MaskedOutput,
) -> tuple[Tensor, States]:
    """The outputs of all steps or of the last, and the last states.

    A masked step keeps the states.
    """

    def body(carries: States, items: list[Tensor]) -> tuple[States, list[Tensor]]:
        carries = recurrence.step(items[0], carries)
        return carries, carries[:1] if stack else []

    def masked_body(carries: States, items: list[Tensor]) -> tuple[States, list[Tensor]]:
        previous, *before = carries
        after = recurrence.step(items[0], before)
        valid = _in_rank_of(previous, items[1])
        output = math.where(valid, after[0], 0.0 if masked_output is MaskedOutput.ZERO else previous)
        kept = [
            math.where(_in_rank_of(old, items[1]), new, old)
            for new, old in zip(after[-len(before) :], before, strict=True)
        ]
        return [output, *kept], [output] if stack else []

    if mask is None and recurrence.output_shape:  # which must then be carried too
        mask = full(recurrence.projected.shape[:2], True)
    if mask is None:
        last, stacked = scan(body, states, [recurrence.projected], reverse=reverse)
    else:
        first = zeros(recurrence.output_shape or states[0].shape, states[0].dtype)
        repeats_state = masked_output is MaskedOutput.STATE and first.shape == states[0].shape
        carries = [states[0] if repeats_state else first, *states]
        last, stacked = scan(masked_body, carries, [recurrence.projected, mask], reverse=reverse)
    return (stacked or last)[0], last[-len(states) :]


def _starting_states(given: States, layer_state: LayerState, version: KerasVersion) -> States:
    given = [as_floatx(state) for state in given]
    if given and layer_state.states and version.kept_states_override_initial:
        is_started = reductions.any(concat([reshape(state, (-1,)) for state in layer_state.states]) != 0)
        return [
            math.where(is_started, kept, first) for kept, first in zip(layer_state.states, given, strict=True)
        ]
    return given or layer_state.states


def _run(
    stack: Sequence[Cell],
    inputs: Any,
    initial_state: Any,
    mask: Any,
    *,
    version: KerasVersion,
    layer_state: LayerState,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    time_major: bool = False,
    unroll: bool = False,
    zero_output_for_mask: bool = False,
) -> list[Tensor]:
    """Stacked cells each run over the whole sequence in turn."""
    sequence, given = _sequence_and_states(inputs, initial_state)
    waiting = _starting_states(given, layer_state, version)
    time = 0 if time_major else 1
    mask = as_mask(flatten(mask)[0])
    valid = None if mask is None else moveaxis(mask, time, 0)
    masked_output = MaskedOutput.ZERO
    if valid is not None and not zero_output_for_mask:
        masked_output = _masked_output(version, unroll, bool(waiting))
    shows_state = (
        len(stack) > 1 and masked_output is MaskedOutput.STATE and version.masked_stack_gives_first_state
    )
    is_reversed = len(stack) > 1 and (given or return_state or shows_state) and version.lists_last_cell_first

    x = moveaxis(as_floatx(sequence), time, 0)
    outputs: list[Tensor] = []
    last: States = []
    for index, cell in enumerate(stack, start=1):
        recurrence = cell(x)
        shapes = recurrence.state_shapes
        start = max(len(waiting) - len(last) - len(shapes), 0) if is_reversed else len(last)
        states = (
            waiting[start : start + len(shapes)] if waiting else [zeros(shape, floatx()) for shape in shapes]
        )
        if [state.shape for state in states] != shapes:
            raise InputError(f"its states need shapes {shapes}, got {[state.shape for state in states]}.")
        keep_all = return_sequences or index < len(stack)
        x, states = _loop(
            recurrence, states, valid, reverse=go_backwards, stack=keep_all, masked_output=masked_output
        )
        outputs.append(x)
        last = states + last if is_reversed else last + states
    if shows_state and not is_reversed and valid is not None:  # the first state is then the first cell's
        steps = slice(None) if return_sequences else 0 if go_backwards else -1
        x = math.where(_in_rank_of(x, valid[steps]), x, outputs[0][steps])
    if stateful:
        layer_state.states = last
    if return_sequences:
        x = moveaxis(x, 0, time)
        x = flip(x, time) if go_backwards else x  # Keras lists outputs in the order in which it computed them
        x = _with_input_mask(x, sequence, mask, version)
    return [x, *last] if return_state else [x]


def _with_input_mask(result: Tensor, sequence: Tensor, mask: Tensor | None, version: KerasVersion) -> Tensor:
    if not version.sequence_layers_pass_masks:
        return result
    return with_mask(result, mask_to_pass(sequence, mask, version))


def _register_layer(cell: Callable[..., Recurrence], *kinds: str, owner: str = "cell", **traits: Any) -> None:
    """A class such as LSTM has the settings of its cell and those of the loop."""
    names = [f"{owner}/{name}" if owner else name for name in WEIGHTS]

    @layer(*kinds, weights=names, ignores=IGNORED, forwards=[cell, _run], recurrent=True, **traits)
    def recurrent(inputs: Any, initial_state: Any = None, mask: Any = None, **settings: Any) -> list[Tensor]:
        if owner:
            settings["weights"] = settings["weights"].within(owner)
        own, loop = (
            {key: settings[key] for key in keyword_parameters(taker) if key in settings}
            for taker in (cell, _run)
        )
        return _run([partial(cell, **own)], inputs, initial_state, mask, **loop)


def _one_step(stack: Sequence[Cell], inputs: Tensor, states: Any, version: KerasVersion) -> list[Tensor]:
    return _run(
        stack, inputs[:, None], states, None, version=version, layer_state=LayerState(), return_state=True
    )


def _register_cell(kind: str, cell: Callable[..., Recurrence]) -> None:
    @layer(kind, weights=WEIGHTS, ignores=IGNORED, forwards=[cell])
    def one_step(inputs: Tensor, states: Any, *, version: KerasVersion, **settings: Any) -> list[Tensor]:
        return _one_step([partial(cell, **settings)], inputs, states, version)


_register_layer(cells.simple, "SimpleRNN")
_register_layer(cells.lstm, "LSTM", aliases=["UnifiedLSTM"], keras1_gates=LSTM_GATES)
_register_layer(cells.gru, "GRU", aliases=["UnifiedGRU"], keras1_gates=("zrh", "zrh"))
_register_layer(
    cells.conv_lstm,
    "ConvLSTM1D",
    "ConvLSTM2D",
    "ConvLSTM3D",
    from_keras1_weights=from_keras1_kernels,
    keras1_gates=LSTM_GATES,
    theano_flips_kernels=True,
)
_register_layer(cells.cudnn_lstm, "CuDNNLSTM", owner="")
_register_layer(cells.cudnn_gru, "CuDNNGRU", owner="")
for _kind, _cell in CELLS.items():
    _register_cell(_kind, _cell)


def _unstacked(cell: BoundLayer) -> list[Cell]:
    if "cells" in cell.settings:
        return [inner for member in cell.settings["cells"] for inner in _unstacked(member)]
    if "state_sizes" in cell.settings:
        return [partial(_users_cell, cell)]
    if cell.layer.kind not in CELLS or not cell.settings:
        raise UnsupportedError(
            "a function cannot stand for a cell alone. Supply one for the whole RNN layer."
        )
    settings = {key: item for key, item in cell.settings.items() if key != "version"}
    return [partial(CELLS[cell.layer.kind], **settings)]


def _take_cells(settings: dict[str, Any]) -> dict[str, Any]:
    return {f"cells/{position}": cell for position, cell in enumerate(settings.pop("cells"))}


@layer("StackedRNNCells", take_sublayers=_take_cells)
def stacked_cells(
    inputs: Tensor, states: Any, *, version: KerasVersion, cells: Sequence[BoundLayer]
) -> list[Tensor]:
    return _one_step([inner for cell in cells for inner in _unstacked(cell)], inputs, states, version)


def _users_cell(cell: BoundLayer, x: Tensor) -> Recurrence:
    def step(item: Tensor, states: States) -> States:
        with looping():
            return [Tensor(y.node) for y in flatten(cell(item, list(states)))]

    shapes = [(x.shape[1], *flatten(size)) for size in cell.settings["state_sizes"]()]
    output, *_ = step(zeros(x.shape[1:], floatx()), [zeros(shape, floatx()) for shape in shapes])
    return Recurrence(projected=x, step=step, state_shapes=shapes, output_shape=output.shape)


def _without_cell_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """TF.js repeats them in the RNN."""
    own = "cell", "return_sequences", "return_state", "go_backwards", "stateful", "unroll"
    return {
        key: settings[key] for key in settings if key in (*own, "trainable", "dtype", "batch_input_shape")
    }


@layer("RNN", forwards=[_run], recurrent=True, from_tfjs_config=_without_cell_settings)
def rnn(
    inputs: Any, initial_state: Any = None, mask: Any = None, *, cell: BoundLayer, **loop: Any
) -> list[Tensor]:
    return _run(_unstacked(cell), inputs, initial_state, mask, **loop)


MERGES: dict[str | None, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "concat": lambda forward, backward: [concat([forward, backward], -1)],
    "sum": lambda forward, backward: [forward + backward],
    "mul": lambda forward, backward: [forward * backward],
    "ave": lambda forward, backward: [(forward + backward) * 0.5],
    None: lambda forward, backward: [forward, backward],
}


def _take_directions(settings: dict[str, Any]) -> dict[str, Any]:
    forward = settings.pop("layer")
    config = forward["config"]
    mirrored = {"name": f"backward_{config.get('name')}", "go_backwards": not config.get("go_backwards")}
    backward = settings.pop("backward_layer", None) or forward | {"config": config | mirrored}
    return {"forward_layer": forward, "backward_layer": backward}


@layer("Bidirectional", take_sublayers=_take_directions)
def bidirectional(
    inputs: Any,
    initial_state: Any = None,
    mask: Any = None,
    *,
    version: KerasVersion,
    forward_layer: BoundLayer,
    backward_layer: BoundLayer,
    merge_mode: Literal["concat", "sum", "mul", "ave", None] = "concat",
) -> list[Tensor]:
    x, states = _sequence_and_states(inputs, initial_state)
    mask, settings = as_mask(flatten(mask)[0]), forward_layer.layer.settings
    is_sequence = bool(settings.get("return_sequences"))
    # The Keras that ran on several backends, which has no `time_major`, did not zero masked steps.
    zero_masked = is_sequence and (version.bidirectional_zeroes_masked_steps or "time_major" in settings)
    zero_masked |= version.bidirectional_may_zero_last_step and bool(settings.get("zero_output_for_mask"))
    half = len(states) // 2
    (forward, *forward_states), (backward, *backward_states) = (
        flatten(inner(with_mask(x, None), initial_state=own, mask=mask, zero_output_for_mask=zero_masked))
        for inner, own in [(forward_layer, states[:half]), (backward_layer, states[half:])]
    )
    if is_sequence:
        backward = flip(backward, 0 if settings.get("time_major") else 1)
    merged = MERGES[merge_mode](forward, backward)
    if is_sequence:
        merged = [_with_input_mask(result, x, mask, version) for result in merged]
    return [*merged, *forward_states, *backward_states]
