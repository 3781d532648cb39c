"""Random numbers, which are drawn anew at each call, as those of a graph model are.

In training they are compiled, and come of the step's key.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.namespace.members import VERSION_1, function, tensorflow
from kernlet.formats.keras.ops.arguments import as_plain, as_tensor, cast
from kernlet.formats.keras.training import has_key, next_key
from kernlet.formats.tensorflow.ops import creation as graph_ops
from kernlet.ops import math, seeded
from kernlet.support.errors import UnsupportedError

COMPILED: dict[Any, Callable[..., Tensor]] = {
    graph_ops.random_normal: seeded.normal,
    graph_ops.truncated_normal: seeded.truncated_normal,
    graph_ops.random_uniform: seeded.uniform,
    graph_ops.random_uniform_int: lambda shape, low, high, seed: seeded.integers(
        shape, int(low), int(high), seed=seed
    ),
}


def _draw(op: Any, shape: Any, seed: Any, *operands: Tensor) -> Tensor:
    """A seed fixes the sequence of draws, but not to TensorFlow's numbers."""
    if has_key():
        return COMPILED[op](as_plain(shape), *operands, seed=next_key())
    seeds = {} if seed is None else {"seed": int(seed), "seed2": 1}
    drawn: Tensor = op(as_tensor(shape) if len(shape) else asarray([], "int32"), *operands, **seeds)
    return drawn


def _bell(
    op: Any,
    /,
    shape: Any,
    mean: Any = 0,
    stddev: Any = 1,
    dtype: Any = None,
    seed: Any = None,
    name: Any = None,
) -> Tensor:
    return cast(_draw(op, shape, seed) * as_tensor(stddev) + as_tensor(mean), dtype)


def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = None, seed: Any = None, name: Any = None
) -> Tensor:
    if "int" in (dtype or ""):
        return cast(
            _draw(graph_ops.random_uniform_int, shape, seed, *map(as_tensor, (minval, maxval))), dtype
        )
    low, high = as_tensor(minval), as_tensor(1 if maxval is None else maxval)
    return cast(_draw(graph_ops.random_uniform, shape, seed) * (high - low) + low, dtype)


@function("keras.backend.random_binomial", "keras.backend.random_bernoulli")
def bernoulli(shape: Any, p: Any = 0, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(uniform(shape, seed=seed) < as_tensor(p), dtype or "float32")


@function("tensorflow.nn.dropout")
def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: Any = None, name: Any = None) -> Tensor:
    """Unlike the layer, it drops outside training too."""
    x, rate = as_tensor(x), rate if isinstance(rate, Tensor) else float(rate)
    if isinstance(rate, float) and rate == 0:
        return unchanged(x)
    given = x.shape if noise_shape is None else as_plain(noise_shape)
    shape = [x.shape[axis] if given[axis] is None else given[axis] for axis in range(-len(given), 0)]
    return math.where(uniform(shape, seed=seed) >= rate, x / (1 - rate), 0)


@function(f"{VERSION_1}.nn.dropout")
def old_dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: Any = None,
    name: Any = None,
    rate: Any = None,
) -> Tensor:
    return dropout(x, 1 - keep_prob if rate is None else rate, noise_shape, seed)


function("keras.backend.dropout")(
    lambda x, level, noise_shape=None, seed=None: dropout(x, level, noise_shape, seed)
)


def _in_keras_3(draw: Any, place_of_seed: int, /, *arguments: Any, seed: Any = None, **keywords: Any) -> Any:
    """A SeedGenerator stands for no seed."""
    if any(isinstance(x, int | Tensor) for x in (seed, *arguments[place_of_seed:])):
        raise UnsupportedError(
            "a number as its seed gives the same values at each call, which only Keras knows."
        )
    return draw(*arguments[:place_of_seed], **keywords)


for _name, _older, _function in (
    ("normal", "random_normal", partial(_bell, graph_ops.random_normal)),
    ("truncated_normal", "truncated_normal", partial(_bell, graph_ops.truncated_normal)),
    ("uniform", "random_uniform", uniform),
):
    tensorflow(f"random.{_name}")(_function)
    function(f"{VERSION_1}.{_older}", f"keras.backend.{_older}")(_function)
    function(f"keras.random.{_name}")(partial(_in_keras_3, _function, 4))
function("keras.random.dropout")(
    partial(_in_keras_3, lambda inputs, rate, noise_shape=None: dropout(inputs, rate, noise_shape), 3)
)
