"""`kl.nn`, called eagerly, against formulas. The recordings of Keras and TensorFlow cover more settings."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet import nn
from tests.samples import floats

pytestmark = pytest.mark.usefixtures("anywhere")


def close(got, expected):
    assert got.shape == expected.shape
    assert_allclose(np.asarray(got), expected, atol=1e-5)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardized(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows(rank):
    x, weights = floats(2, *[5] * rank, 3), floats(*[2] * rank, 3, 4)
    spatial, inside = tuple(range(1, rank + 1)), tuple(range(-rank, 0))
    patches = sliding_window_view(x, [2] * rank, spatial)[:, *[slice(None, None, 2)] * rank]
    taps = "xyz"[:rank]

    def op(pattern):
        return getattr(nn, pattern.format(rank))

    expected = np.einsum(f"...c{taps},{taps}cf->...cf", patches, weights)
    close(op("conv{}d")(x, weights, strides=2), expected.sum(-2))
    close(op("depthwise_conv{}d")(x, weights, strides=2), expected.reshape(*expected.shape[:-2], 12))
    close(op("max_pool{}d")(x, 2), patches.max(inside))
    close(op("average_pool{}d")(x, 2), patches.mean(inside))

    # A transpose is what makes <conv(x), y> equal <x, transpose(y)>.
    for padding in "valid", "same":
        y = floats(2, *[3] * rank, 4)
        back = np.asarray(op("conv{}d_transpose")(y, weights, strides=2, padding=padding))
        z = floats(2, *[6] * rank, 3)
        assert_allclose(
            np.vdot(op("conv{}d")(z, weights, strides=2, padding=padding), y), np.vdot(z, back), atol=1e-4
        )


def test_integer_pictures():
    x = np.arange(-9, 0, dtype="int32").reshape(1, 3, 3, 1)
    assert nn.max_pool2d(x, 2, padding="same")[0, ..., 0].tolist() == [[-5, -4], [-2, -1]]
    assert nn.max_pool_positions(x, 2, padding="same")[0, ..., 0].tolist() == [[4, 5], [7, 8]]
    assert nn.conv2d(x, np.full((3, 3, 1, 1), 0.5, "float32")).item() == -22.5
    with pytest.raises(kl.InputError, match=r"conv2d needs shape \(batch, height, width, channels\)"):
        nn.conv2d(x[0], np.ones((1, 1, 1, 1)))


def test_padding_never_wins_a_maximum():
    nothing = np.zeros((1, 3, 3, 1), bool)
    assert not kl.any(nn.max_pool2d(nothing, 2, padding="same"))
    assert nn.max_pool_positions(nothing, 2, padding="same")[0, ..., 0].tolist() == [[0, 2], [6, 8]]
    for dtype, weights in ("uint8", [0, 9]), ("int32", [-5, -1]), ("int32", [0.5, 9.5]), ("float32", [0, 9]):
        x, taps = np.array([1, 2], dtype), kl.asarray(weights)
        got = nn.dilate(x.reshape(1, 2, 1), taps[:, None], padding="same")
        assert got[0, :, 0].tolist() == [2 + weights[1], 2 + weights[0]]


BYTES = np.uint8([[200, 201, 255]])
VALUES = BYTES.astype(float)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (nn.softmax, softmax(VALUES - 255)),
        (nn.log_softmax, VALUES - np.logaddexp.reduce(VALUES, -1)),
        (nn.sparsemax, [[0, 0, 1]]),
        (nn.softplus, np.logaddexp(VALUES, 0)),
        (nn.softsign, VALUES / (1 + VALUES)),
        (nn.l2_normalize, VALUES / np.linalg.norm(VALUES)),
        (nn.rms_norm, VALUES / np.sqrt(np.mean(VALUES**2))),
        (nn.local_response_norm, VALUES / np.sqrt(1 + np.sum(VALUES**2))),
        (lambda x: nn.batch_norm(x, x // 2, np.uint8(4), epsilon=0), (VALUES - VALUES // 2) / 2),
        (lambda x: nn.attention(x[:, :1], x.T, x.T), [[255]]),
        (lambda _: nn.multinomial(np.uint8([[0, 255]]), 5, seed=0), [[1] * 5]),
    ],
)
def test_integers_do_not_wrap_on_the_way_to_a_float(function, expected):
    close(function(BYTES), np.array(expected))


def test_activations():
    x = floats(3, 4) * 8
    close(nn.relu6(x), x.clip(0, 6))
    close(nn.leaky_relu(x), np.maximum(x, 0.2 * x))
    close(nn.prelu(x, x[0]), np.where(x < 0, x * x[0], x))
    close(nn.silu(x), x / (1 + np.exp(-x)))
    close(nn.log_softmax(x, 0), np.log(softmax(x.T)).T)
    assert_array_equal(nn.step([-1, 0, 2, np.nan], 0.5), [0.5, 0.5, 1, np.nan])


def test_normalisations():
    x, (gamma, beta, mean, spread) = floats(2, 3, 6), floats(4, 6)
    close(
        nn.batch_norm(x, mean, spread**2, gamma, beta), (x - mean) / np.sqrt(spread**2 + 1e-3) * gamma + beta
    )
    close(nn.layer_norm(x, gamma, beta), standardized(x, -1, 1e-5) * gamma + beta)
    close(
        nn.group_norm(x, 2, gamma), standardized(x.reshape(2, 3, 2, 3), (1, 3), 1e-5).reshape(x.shape) * gamma
    )
    close(nn.rms_norm(x, gamma), x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * gamma)
    close(nn.l2_normalize(x), x / np.linalg.norm(x, axis=-1, keepdims=True))


def test_attention():
    query, key, value = floats(3, 2, 5, 4)
    scores, bias, mask = query @ key.mT, floats(5, 5), np.array([True, False, True, True, False])
    close(nn.attention(query, key, value), softmax(scores / 2) @ value)
    visible = np.tril(np.ones((5, 5), bool)) & mask
    got = nn.attention(query, key, value, mask=mask, bias=bias, causal=True, scale=0.3)
    close(got, softmax(np.where(visible, scores * 0.3 + bias, -np.inf)) @ value)


def test_pictures():
    x = np.arange(1, 10, dtype="float32").reshape(1, 3, 3, 1)
    close(nn.resize(x, (6, 6))[0, 0, :, 0], np.array([1, 1.25, 1.75, 2.25, 2.75, 3]))
    close(nn.rotate(x, np.pi / 2, centre=(1 / 3, 1 / 3)), np.rot90(x, axes=(1, 2)))
    close(nn.crop_and_resize(x, [[0, 0.5, 0.5, 1]], [0], (2, 2)), x[:, :2, 1:])


def test_an_unknown_way_of_sampling_is_refused():
    x = floats(1, 3, 3, 1)
    with pytest.raises(kl.InputError, match=r"method must be.*got 'bicubic'"):
        nn.rotate(x, 0.3, method="bicubic")
    with pytest.raises(kl.InputError, match=r"method must be.*got 'Nearest'"):
        nn.crop_and_resize(x, [[0, 0, 1, 1]], [0], (2, 2), method="Nearest")
    with pytest.raises(kl.InputError, match=r"fill_mode must be.*got 'mirror'"):
        nn.projective_transform(x, [[1, 0, 5, 0, 1, 0, 0, 0]], (3, 3), fill_mode="mirror")


def test_an_adaptive_average_keeps_infinity_and_float64():
    x = np.float32([1, np.inf, 4, 1, 2]).reshape(1, 5, 1)  # the bins are 0:2, 1:4 and 3:5
    assert nn.adaptive_average_pool(x, [3])[0, :, 0].tolist() == [np.inf, np.inf, 1.5]
    assert nn.adaptive_average_pool(np.float64([1, 2, 4]).reshape(1, 3, 1), [1]).item() == 7 / 3


def test_bools_are_counted():
    assert nn.bincount([1, 1, 2], 3, [True, True, False]).tolist() == [0, 2, 0]
    assert nn.segment_sum([True, True], [0, 0], 1).tolist() == [2]


def test_choosing():
    values, indices = nn.top_k([[1.0, 5, 5, 2]], 3)
    assert (values.tolist(), indices.tolist()) == ([[5, 5, 2]], [[1, 2, 3]])
    assert nn.one_hot([2, -1], 3).tolist() == [[0, 0, 1], [0, 0, 0]]

    boxes, scores = [[0, 0, 2, 2], [0, 0, 2, 2.2], [5, 5, 6, 6]], [0.5, 0.75, 0.25]
    assert [x.tolist() for x in nn.non_max_suppression(boxes, scores, 3)] == [[1, 2], [0.75, 0.25]]
    padded = kl.jit(lambda boxes, scores: nn.non_max_suppression(boxes, scores, 3, pad=True)[0])
    assert padded(kl.asarray(boxes, kl.float32), kl.asarray(scores)).tolist() == [1, 2, -1]


def test_multinomial():
    def draw(seed):
        return np.asarray(nn.multinomial(np.log(np.float32([[0.25, 0.75]])), 4000, seed=seed))

    assert abs(draw(0).mean() - 0.75) < 0.03  # four standard deviations
    assert_array_equal(draw(0), draw(0))
    assert (draw(None) != draw(None)).any()
