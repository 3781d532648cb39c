"""Integers and conditions that only the data can tell."""

import numpy as np

from tests.tfjs.cases import Case


def cases(tf, random):
    given = [random.normal(size=(6, 4)).astype("float32"), np.int32(123_457)]
    yield Case("wrapping", wrapping(tf), given)
    yield Case("long_chains", long_chains(tf), given)
    yield Case("axes", axes(tf), given, on_host=True)
    yield Case("searching_a_selection", searching_a_selection(tf), given, on_host=True)
    yield Case("bad_indices_never_met", bad_indices_never_met(tf), given)
    yield Case("branches_with_constants", branches_with_constants(tf), given, version_1=True)
    yield Case("deep_branches", deep_branches(tf), given)


def wrapping(tf):
    def function(x, n):
        count = tf.reduce_sum(tf.cast(x > 0, "int32"))
        hashes = [(n + shift) * 1_103_515_245 + 12_345 for shift in range(8)]
        return [
            [x[value % 6] for value in (*hashes, hashes[0] * 1_103_515_245)],
            [x[-count % 1_000_000_007 % 6], x[n // 100_000 // 100_000]],
            tf.cond(n + (2**31 - 1) > n, lambda: x, lambda: -x),
        ]

    return function


def long_chains(tf):
    """Written out as polynomials, these would have millions of terms."""

    def function(x, n):
        flags = tf.cast(x > 0, "int32")
        square = remainder = flags[0, 0]
        for _ in range(24):
            square, remainder = square * square + 1, (remainder * 2 + 1) % 5
        return [x[value % 6] for value in (square, remainder, tf.reduce_prod(flags + 1))]

    return function


def axes(tf):
    def function(x, n):
        axis = n % 2
        return [
            [tf.reduce_sum(x, axis), tf.expand_dims(x, axis), tf.transpose(x, [axis, 1 - axis])],
            [tf.reverse(x, [axis]), tf.gather(x, [1], axis=axis), tf.concat([x, x], axis)],
        ]

    return function


def searching_a_selection(tf):
    return lambda x, n: tf.searchsorted(tf.sort(tf.boolean_mask(x, x > 0)), x[0])


def bad_indices_never_met(tf):
    def function(x, n):
        bad = tf.compat.v1.placeholder_with_default(7, [])  # which TensorFlow does not fold
        table = np.ones((3, 4), "float32")
        return [
            tf.cond(n < 0, lambda: tf.gather(tf.range(3), bad), lambda: n),
            tf.cond(n < 0, lambda: tf.scatter_nd([[bad]], [1.0], [4]), lambda: x[0]),
            tf.while_loop(lambda i, _: i < -n, lambda i, y: (i + 1, y + tf.gather(table, bad)), (0, x)),
        ]

    return function


def branches_with_constants(tf):
    """In TensorFlow 1 a constant waits for a Switch of its own, which reads the condition by another name."""

    def function(x, n):
        inner = lambda: tf.cond(n < 9, lambda: tf.gather(x, n) + 1, lambda: x[0] * 2)  # noqa: E731
        return [tf.cond(n > 0, inner, lambda: x[1] - 3), tf.cond(n < 0, lambda: x * 2, lambda: x + 1)]

    return function


def deep_branches(tf):
    """Each test lies in the other branch of the one before it."""
    return lambda x, n: tf.case([(tf.equal(n % 32, k), lambda k=k: x * k) for k in range(30)], lambda: -x)
