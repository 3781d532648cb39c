"""Einstein summation, as transposes and batched matmuls."""

import math
import re

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor
from kernlet.graph.extents import is_same
from kernlet.ops import math as tensor_math
from kernlet.ops import reductions
from kernlet.ops.creation import positions
from kernlet.ops.shapes import broadcast_to, permute_dims, reshape
from kernlet.support.errors import InputError

Term = tuple[Tensor, str]  # with a letter for each axis

_BATCH_LETTERS = "0123456789"  # stand for the axes of an ellipsis


@operation
def einsum(equation: str, *tensors: Tensor) -> Tensor:
    inputs, output = _parse(equation.replace(" ", ""), [x.ndim for x in tensors])
    terms = [_without_repeats(x, letters) for x, letters in zip(tensors, inputs, strict=True)]
    result = terms[0]
    for index, term in enumerate(terms[1:], start=2):
        result = _contract(result, term, output + "".join(inputs[index:]))
    return _arrange(_keep(result, output), output)


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    left, arrow, output = equation.partition("->")
    written = left.split(",")
    valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*written, output))
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(written, ranks, strict=False)]
    batch = _BATCH_LETTERS[: max(0, *spare)]
    inputs = [
        term.replace("...", batch[len(batch) - count :]) for term, count in zip(written, spare, strict=False)
    ]
    if not arrow:
        output = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    output = output.replace("...", batch)
    fits = len(written) == len(ranks) and list(map(len, inputs)) == ranks
    if not (valid and fits and len(set(output) & set("".join(inputs))) == len(output)):
        raise InputError(f"the equation {equation!r} does not fit tensors of ranks {ranks}.")
    return inputs, output


def _without_repeats(x: Tensor, letters: str) -> Term:
    """A letter that comes twice takes the diagonal."""
    for letter in dict.fromkeys(letters):
        while (first := letters.find(letter)) != (last := letters.rfind(letter)):
            if x.shape[first] != x.shape[last]:
                raise InputError(
                    f"the axes {letters!r} need equal extents for {letter!r}, got shape {x.shape}."
                )
            diagonal = positions(x.shape, first) == positions(x.shape, last)
            x = reductions.sum(tensor_math.where(diagonal, x, 0), last)
            letters = letters[:last] + letters[last + 1 :]
    return x, letters


def _keep(term: Term, wanted: str) -> Term:
    x, letters = term
    summed = [axis for axis, letter in enumerate(letters) if letter not in wanted]
    return reductions.sum(x, summed), "".join(letter for letter in letters if letter in wanted)


def _arrange(term: Term, order: str) -> Tensor:
    return permute_dims(term[0], [term[1].index(letter) for letter in order])


def _contract(left: Term, right: Term, wanted: str) -> Term:
    left, right = _keep(left, wanted + right[1]), _keep(right, wanted + left[1])
    extents: dict[str, int] = {}
    for x, letters in (left, right):
        extents |= {
            letter: extent
            for letter, extent in zip(letters, x.shape, strict=True)
            if is_same(extents.get(letter, 1), 1)
        }
    shared = [letter for letter in left[1] if letter in right[1]]
    batch = "".join(letter for letter in shared if letter in wanted)
    depth = "".join(letter for letter in shared if letter not in wanted)
    rows, columns = ("".join(letter for letter in term[1] if letter not in shared) for term in (left, right))

    def as_matrices(term: Term, *groups: str) -> Tensor:
        order = batch + "".join(groups)
        x = broadcast_to(_arrange(term, order), [extents[letter] for letter in order])
        return reshape(x, [math.prod(extents[letter] for letter in group) for group in (*batch, *groups)])

    first, second = as_matrices(left, rows, depth), as_matrices(right, depth, columns)
    letters = batch + rows + columns
    return reshape(first @ second, [extents[letter] for letter in letters]), letters
