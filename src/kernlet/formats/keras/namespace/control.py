"""Branches and loops whose bodies are the caller's functions. Each body is traced, not unrolled."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from kernlet.engine import control
from kernlet.engine.tensor import Tensor, known
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.namespace.members import VERSION_1, function, tensorflow
from kernlet.formats.keras.ops.arguments import as_tensor, promote
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import is_training, looping
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import creation, math, shapes
from kernlet.support.errors import DataDependentError, UnsupportedError

Body: TypeAlias = Callable[..., Any]


def _tensors(nested: Any) -> list[Tensor]:
    return [Tensor(as_tensor(x).node) for x in flatten(nested)]


def _nested_like(model: Any, leaves: Iterable[Tensor]) -> Any:
    """Undoes `flatten`."""
    remaining = iter(leaves)
    if isinstance(model, dict):
        return {key: _nested_like(model[key], remaining) for key in sorted(model)}
    if isinstance(model, list | tuple):
        return getattr(model, "_make", type(model))([_nested_like(item, remaining) for item in model])
    return next(remaining)


def _flag(value: Any) -> Tensor:
    return shapes.reshape(math.astype(as_tensor(value), bool), ())


@function("keras.ops.cond", "tensorflow.cond")
def cond(pred: Any, true_fn: Body, false_fn: Body, name: str | None = None) -> Any:
    """Where shapes decide, only the chosen branch is traced, as the other may not fit them."""
    try:
        is_true = known(flag := _flag(pred))
    except DataDependentError:
        results: list[Any] = []

        def traced(branch: Body) -> list[Tensor]:
            results.append(branch())
            return _tensors(results[-1])

        found = control.cond(flag, lambda: traced(true_fn), lambda: traced(false_fn))
        return _nested_like(results[0], found)
    result = true_fn() if is_true else false_fn()
    return _nested_like(result, _tensors(result))


@function("keras.ops.while_loop", "tensorflow.while_loop")
def while_loop(
    cond: Body,
    body: Body,
    loop_vars: Any,
    *,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    listed = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]

    def goes_on(count: Tensor, carries: Sequence[Tensor]) -> Tensor:
        wish = _flag(cond(*_nested_like(listed, carries)))
        return wish if maximum_iterations is None else wish & (count < as_tensor(maximum_iterations))

    def turn(count: Tensor, *carries: Tensor) -> list[Tensor]:
        following = _tensors(body(*_nested_like(listed, carries)))
        return [goes_on(count + 1, following), count + 1, *following]

    count, *firsts = _tensors([0, listed])
    with looping():
        _, *lasts = control.Turn.of(turn, [count, *firsts]).repeated(goes_on(count, firsts))
    return _nested_like(loop_vars, lasts)


def _in_tensorflow_1(later: Body, /, *arguments: Any, **keywords: Any) -> Any:
    """It took a lone result out of its list."""
    result = later(*arguments, **keywords)
    return result[0] if isinstance(result, list | tuple) and len(result) == 1 else result


function(f"{VERSION_1}.cond")(partial(_in_tensorflow_1, cond))
function(f"{VERSION_1}.while_loop")(partial(_in_tensorflow_1, while_loop))


@function("keras.ops.fori_loop")
def fori_loop(lower: Any, upper: Any, body_fun: Body, init_val: Any) -> Any:
    return while_loop(lambda i, _: i < upper, lambda i, x: (i + 1, body_fun(i, x)), (lower, init_val))[1]


def _scan(step: Body, first: Any, sequences: Any, reverse: bool = False) -> tuple[Any, Any]:
    """`step(carry, items) -> (carry, outputs)`, all of which may be nested."""
    made: list[Any] = []

    def flat(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        made[:] = step(_nested_like(first, carries), _nested_like(sequences, items))
        return _tensors(made[0]), _tensors(made[1])

    with looping():
        lasts, stacked = control.scan(flat, _tensors(first), _tensors(sequences), reverse=reverse)
    return _nested_like(first, lasts), _nested_like(made[1], stacked)


@function("keras.backend.map_fn")
@tensorflow("map_fn")
def map_fn(
    fn: Body,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """The types that it is told are only those that `fn` gives."""
    return _scan(lambda nothing, items: (nothing, fn(items)), [], elems)[1]


function("keras.ops.map")(lambda f, xs: map_fn(f, xs))
function("keras.ops.vectorized_map")(lambda function, elements: map_fn(function, elements))
tensorflow("vectorized_map")(lambda fn, elems: map_fn(fn, elems))


@tensorflow("scan")
def scan(fn: Body, elems: Any, initializer: Any = None, *, reverse: bool = False, name: Any = None) -> Any:
    if initializer is not None:
        return _scan(lambda total, items: [fn(total, items)] * 2, initializer, elems, reverse)[1]
    sequences = [shapes.flip(x, 0) if reverse else x for x in _tensors(elems)]
    first, rest = (_nested_like(elems, (x[key] for x in sequences)) for key in (0, slice(1, None)))
    joined = (
        shapes.concat([x[:1], y], 0) for x, y in zip(sequences, flatten(scan(fn, rest, first)), strict=True)
    )
    return _nested_like(elems, (shapes.flip(x, 0) if reverse else x for x in joined))


def _evaluated(expression: Any) -> Any:
    return expression() if callable(expression) else expression


@function("keras.backend.switch")
def switch(condition: Any, then_expression: Any, else_expression: Any, *, version: KerasVersion) -> Tensor:
    """The condition lines up with the first axes."""
    chosen, otherwise = promote(*(as_tensor(_evaluated(x)) for x in (then_expression, else_expression)))
    condition = math.astype(as_tensor(condition), bool)
    if condition.ndim == 1 < chosen.ndim and not version.is_multi_backend:
        raise UnsupportedError("tf.keras lined a vector of conditions up with the first axis or the last.")
    return math.where(shapes.expand_dims(condition, range(condition.ndim, chosen.ndim)), chosen, otherwise)


@function("keras.backend.in_train_phase")
def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    chosen = _evaluated(x if (is_training() if training is None else training) else alt)
    return unchanged(chosen) if isinstance(chosen, Tensor) else chosen


@function("keras.backend.in_test_phase")
def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return in_train_phase(alt, x, training)


@function("keras.backend.rnn")
def rnn(
    step_function: Body,
    inputs: Any,
    initial_states: Sequence[Any],
    go_backwards: bool = False,
    mask: Any = None,
    constants: Sequence[Any] | None = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    *,
    version: KerasVersion,
) -> tuple[Tensor, Tensor, Any]:
    """The last output, all outputs in the order in which they were made, and the last states."""
    if isinstance(input_length, Tensor):
        raise UnsupportedError("a tensor as input_length is not implemented.")
    if mask is not None and version.masked_step_repeats_state:
        raise UnsupportedError(f"a mask is not implemented for Keras {version.release}.")
    time = 0 if time_major else 1

    def in_order(x: Tensor) -> Tensor:
        return shapes.moveaxis(shapes.flip(x, time) if go_backwards else x, time, 0)

    def step(states: Any, items: Any) -> tuple[list[Any], Tensor]:
        output, following = step_function(items, (*states, *(constants or ())))
        return list(following), as_tensor(output)

    def masked_step(carried: Any, given: Any) -> tuple[list[Any], Tensor]:
        (before, *states), (valid, items) = carried, given
        following, output = step(states, items)
        pairs = zip([output, *following], [blank if zero_output_for_mask else before, *states], strict=True)
        kept = [math.where(shapes.reshape(valid, (-1, *[1] * (x.ndim - 1))), x, old) for x, old in pairs]
        return kept, kept[0]

    states, steps = list(initial_states), _nested_like(inputs, map(in_order, _tensors(inputs)))
    if mask is None:
        states, outputs = _scan(step, states, steps)
    else:
        blank = creation.zeros_like(step(states, _nested_like(steps, (x[0] for x in flatten(steps))))[1])
        valid = in_order(math.astype(as_tensor(mask), bool))
        (_, *states), outputs = _scan(masked_step, [blank, *states], (valid, steps))
    return outputs[-1], shapes.moveaxis(outputs, 0, time), states
