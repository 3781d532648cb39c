"""Finds that a loop will go on for some number of turns, without running them.

Each variable is guessed to stay as it is or, if it is one number, to go on by the same step. The body then
runs once, on a *column* of each such number's values in all those turns. Guesses that it does not bear out
are dropped, until the rest prove each other. If those alone keep the condition true, the loop goes on.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, is_known, known
from kernlet.formats.tensorflow.blocks import Block
from kernlet.formats.tensorflow.graphdef import NodeDef, Port
from kernlet.formats.tensorflow.ops.arithmetic import BINARY, OF_FLOATS, UNARY
from kernlet.ops.shapes import reshape
from kernlet.support.errors import KernletError

MOST_TURNS = 2**22  # which bounds the memory for a column
ELEMENTWISE = {*UNARY, *OF_FLOATS, *BINARY, "Cast", "Equal", "NotEqual", "Identity", "Div", "RealDiv", "Mod"}
ELEMENTWISE |= {"Enter", "LoopCond", "NextIteration"}
KEEP_ONE_ELEMENT = {"All", "Any", "ExpandDims", "Max", "Mean", "Min", "Prod", "Reshape", "Squeeze", "Sum"}

Compute = Callable[[NodeDef, list[Tensor]], Sequence[Any]]  # gives nothing for a node that must not run


class _Guess(NamedTuple):
    tensor: Tensor
    is_column: bool = False


def goes_on(
    condition: Block,
    body: Block,
    outside: Mapping[Port, Tensor],
    compute: Compute,
    earlier: Sequence[Any],
    values: Sequence[Any],
    turns: int,
) -> bool:
    """Both blocks take the variables, which had those values in the last two turns."""

    def run(block: Block) -> list[_Guess | None]:
        scope = {port: _Guess(x) for port, x in outside.items()}
        scope |= {Port(block.parameters[place]): guess for place, guess in guesses.items()}
        for step in block.steps:
            if isinstance(step, NodeDef) and all(port in scope for port in step.inputs):
                results = _results(step, [scope[port] for port in step.inputs], compute)
                scope |= {Port(step.name, position): result for position, result in enumerate(results)}
        return [scope.get(port) for port in block.results]

    if turns > MOST_TURNS:
        return False
    with np.errstate(all="ignore"), suppress(KernletError):
        pairs = enumerate(zip(earlier, values, strict=True))
        guesses = {place: guess for place, pair in pairs if (guess := _guess(*pair, turns))}
        while True:
            following = run(body)
            proven = {place: x for place, x in guesses.items() if _leads_to(x, following[place])}
            if len(proven) == len(guesses):
                break
            guesses = proven
        (holds,) = run(condition)
        if holds and (holds.is_column or holds.tensor.size == 1):
            return bool(known(holds.tensor).all())
    return False


def _guess(earlier: Any, value: Any, turns: int) -> _Guess | None:
    if not (isinstance(earlier, Tensor) and isinstance(value, Tensor)):
        return None
    if _same(earlier, value):
        return _Guess(value)
    if all(is_known(x) and x.size == 1 and x.dtype.kind in "if" for x in (earlier, value)):
        steps = np.repeat(known(value) - known(earlier), turns)
        steps[:1] = known(value).flat
        return _Guess(asarray(np.cumsum(steps, dtype=value.dtype)), is_column=True)
    return None


def _same(x: Tensor, y: Tensor) -> bool:
    return x is y or (is_known(x) and is_known(y) and np.array_equal(known(x), known(y), equal_nan=True))


def _leads_to(guess: _Guess, following: _Guess | None) -> bool:
    if following is None or following.is_column != guess.is_column:
        return False
    if guess.is_column:
        return is_known(following.tensor) and np.array_equal(
            known(guess.tensor)[1:], known(following.tensor)[:-1]
        )
    return _same(guess.tensor, following.tensor)


def _results(node: NodeDef, inputs: list[_Guess], compute: Compute) -> list[_Guess]:
    if node.op == "Switch":  # only the loop's own is left with one input. While it goes on, it passes that
        return [] if len(inputs) > 1 else inputs * 2
    is_column = any(x.is_column for x in inputs)
    tensors = [x.tensor for x in inputs]
    if is_column:
        if node.op in KEEP_ONE_ELEMENT and inputs[0].is_column:
            return inputs[:1]
        if node.op not in ELEMENTWISE or not all(x.is_column or x.tensor.size == 1 for x in inputs):
            return []
        tensors = [reshape(x, (-1,)) for x in tensors]
    results = compute(node, tensors)
    return [_Guess(x, is_column) for x in results] if all(isinstance(x, Tensor) for x in results) else []
