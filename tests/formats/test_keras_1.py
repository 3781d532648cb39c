"""Keras 1's files, against its layers' formulas in NumPy."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import kernlet
from tests.formats.writing import functional, hdf5, keras_js_files, layer, write

SHAPE_2D = {"th": (2, 6, 7), "tf": (6, 7, 2)}


@pytest.fixture
def noise():
    random = np.random.default_rng(0)
    return lambda *shape: random.uniform(-1, 1, shape).astype("float32")


def sequential(shape, first, *others):
    first["config"] = {"batch_input_shape": [None, *shape], "input_dtype": "float32"} | first["config"]
    return {"class_name": "Sequential", "config": [first, *others]}


def grouped(weights, ending=""):
    return {
        name: {f"{name}_{position}{ending}": array for position, array in enumerate(arrays)}
        for name, arrays in weights.items()
    }


def saved(config, weights, version="1.2.2", ending="", **attributes):
    return hdf5(grouped(weights, ending), config, keras_version=version, **attributes)


def check(source, x, expected, **options):
    for backend in ("reference", "cpu"):
        got = kernlet.load(source, backend=backend, **options).predict(x)
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def check_layer(kind, settings, weights, x, expected, version="1.2.2", **options):
    config = sequential(x.shape[1:], layer(kind, "it", trainable=True, **settings))
    check(saved(config, {"it": weights}, version), x, expected, **options)


def dense(name, units):
    return layer(
        "Dense", name, output_dim=units, input_dim=None, activation="linear", bias=True, init="uniform"
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hard_sigmoid(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def correlate(x, kernel, backend, margin=0, stride=1, dilation=1):
    """Channels last. Theano's convolution is the correlation with the kernel turned round."""
    axes = tuple(range(1, x.ndim - 1))
    kernel = np.flip(kernel, tuple(range(len(axes)))) if backend == "theano" else kernel
    x = np.pad(x, [(0, 0), *[np.broadcast_to(margin, 2)] * len(axes), (0, 0)])
    windows = sliding_window_view(x, [(size - 1) * dilation + 1 for size in kernel.shape[:-2]], axes)
    steps = (slice(None), *[slice(None, None, stride)] * len(axes), slice(None))
    windows = windows[steps + (slice(None, None, dilation),) * len(axes)]
    return np.tensordot(windows, np.moveaxis(kernel, -2, 0), len(axes) + 1)


def ordered(x, ordering):
    return np.moveaxis(x, -1, 1) if ordering == "th" else x


def stored(kernel, ordering):
    return np.moveaxis(kernel, (-1, -2), (0, 1)) if ordering == "th" else kernel


def convolution(ordering, **settings):
    defaults = {"nb_filter": 3, "nb_row": 3, "nb_col": 3, "subsample": [1, 1], "border_mode": "valid"}
    return defaults | {"activation": "linear", "dim_ordering": ordering, "W_regularizer": None} | settings


@pytest.mark.parametrize("backend", ["theano", "tensorflow"])
@pytest.mark.parametrize("ordering", ["th", "tf"])
class TestConvolutions:
    def test_plain(self, noise, ordering, backend):
        x, kernel, bias = noise(2, 6, 7, 2), noise(3, 2, 2, 3), noise(3)
        expected = np.tanh(correlate(x, kernel, backend) + bias)
        settings = convolution(ordering, nb_col=2, activation="tanh")
        arrays = [stored(kernel, ordering), bias], ordered(x, ordering), ordered(expected, ordering)
        check_layer("Convolution2D", settings, *arrays, trained_with=backend)

    def test_same_with_strides(self, noise, ordering, backend):
        """Theano centres its first window on the first pixel. TensorFlow pads no more than it must."""
        x, kernel = noise(2, 6, 8, 2), noise(3, 3, 2, 3)
        expected = correlate(x, kernel, backend, 1 if backend == "theano" else (0, 1), stride=2)
        settings = convolution(ordering, border_mode="same", subsample=[2, 2], bias=False)
        arrays = [stored(kernel, ordering)], ordered(x, ordering), ordered(expected, ordering)
        check_layer("Convolution2D", settings, *arrays, trained_with=backend)

    def test_atrous(self, noise, ordering, backend):
        x, kernel, bias = noise(2, 6, 7, 2), noise(3, 3, 2, 3), noise(3)
        expected = correlate(x, kernel, backend, dilation=2) + bias
        arrays = [stored(kernel, ordering), bias], ordered(x, ordering), ordered(expected, ordering)
        check_layer(
            "AtrousConvolution2D", convolution(ordering, atrous_rate=[2, 2]), *arrays, trained_with=backend
        )

    def test_three_dimensions(self, noise, ordering, backend):
        x, kernel, bias = noise(2, 3, 4, 5, 2), noise(1, 2, 3, 2, 3), noise(3)
        settings = convolution(ordering, subsample=[1, 1, 1], kernel_dim1=1, kernel_dim2=2, kernel_dim3=3)
        del settings["nb_row"], settings["nb_col"]
        expected = ordered(correlate(x, kernel, backend) + bias, ordering)
        arrays = [stored(kernel, ordering), bias], ordered(x, ordering), expected
        check_layer("Convolution3D", settings, *arrays, trained_with=backend)

    @pytest.mark.parametrize(("mode", "side"), [("valid", 7), ("valid", 8), ("same", 5), ("same", 6)])
    def test_deconvolution(self, noise, ordering, backend, mode, side):
        x, kernel, bias = noise(2, 3, 3, 2), noise(3, 3, 2, 3), noise(3)
        spread = np.zeros((2, 9, 9, 3))
        for row, column in np.ndindex(3, 3):
            taps = kernel[2 - row, 2 - column] if backend == "theano" else kernel[row, column]
            spread[:, row : row + 5 : 2, column : column + 5 : 2] += x @ taps
        start = int(mode == "same" and (backend == "theano" or side == 5))
        expected = ordered(spread[:, start : start + side, start : start + side] + bias, ordering)
        settings = convolution(
            ordering, border_mode=mode, subsample=[2, 2], output_shape=[None, *expected.shape[1:]]
        )
        arrays = [stored(kernel, ordering), bias], ordered(x, ordering), expected
        check_layer("Deconvolution2D", settings, *arrays, trained_with=backend)

    def test_one_dimension(self, noise, ordering, backend):
        """It had no dim_ordering, but its kernel was stored in the 'th' way until Keras 1.1."""
        x, kernel, bias = noise(2, 7, 2), noise(3, 2, 4), noise(4)
        settings = {"nb_filter": 4, "filter_length": 3, "subsample_length": 2, "border_mode": "valid"}
        settings |= {"activation": "linear", "input_dim": 2, "input_length": None}
        arrays = [stored(kernel[:, None], ordering), bias], x, correlate(x, kernel, backend, stride=2) + bias
        check_layer("Convolution1D", settings, *arrays, trained_with=backend)

    def test_convolutional_lstm(self, noise, ordering, backend):
        x = noise(2, 3, 5, 5, 2)
        gates = {gate: (noise(3, 3, 2, 3), noise(3, 3, 3, 3), noise(3)) for gate in "icfo"}
        hidden = cell = np.zeros((2, 3, 3, 3))
        for item in np.moveaxis(x, 1, 0):
            i, c, f, o = (
                correlate(item, w, backend) + correlate(hidden, u, backend, 1) + b
                for w, u, b in gates.values()
            )
            cell = hard_sigmoid(f) * cell + hard_sigmoid(i) * np.tanh(c)
            hidden = hard_sigmoid(o) * np.tanh(cell)
        settings = convolution(
            ordering, activation="tanh", inner_activation="hard_sigmoid", inner_init="uniform"
        )
        del settings["subsample"]
        weights = [
            array for w, u, b in gates.values() for array in (stored(w, ordering), stored(u, ordering), b)
        ]
        x = np.moveaxis(x, -1, 2) if ordering == "th" else x
        check_layer("ConvLSTM2D", settings, weights, x, ordered(hidden, ordering), trained_with=backend)


@pytest.mark.parametrize("ordering", ["th", "tf"])
def test_separable_convolution(noise, ordering):
    x, depthwise, pointwise, bias = noise(2, 6, 7, 2), noise(3, 3, 2, 2), noise(1, 1, 4, 3), noise(3)
    planes = [correlate(x[..., [c]], depthwise[:, :, [c]], "tensorflow") for c in range(2)]
    expected = ordered(np.concatenate(planes, -1) @ pointwise[0, 0] + bias, ordering)
    weights = [stored(depthwise, ordering), stored(pointwise, ordering), bias]
    check_layer(
        "SeparableConvolution2D",
        convolution(ordering, depth_multiplier=2),
        weights,
        ordered(x, ordering),
        expected,
    )


@pytest.mark.parametrize("ordering", ["th", "tf"])
def test_locally_connected(noise, ordering):
    """Each patch is flattened, and the bias reshaped, in the layout of the input."""
    x, kernel, bias = ordered(noise(2, 4, 5, 2), ordering), noise(6, 18, 3), noise(2, 3, 3)
    places = np.zeros((2, 2, 3, 3))
    for row, column in np.ndindex(2, 3):
        window = np.s_[row : row + 3, column : column + 3]
        patch = x[(..., *window)] if ordering == "th" else x[(slice(None), *window)]
        places[:, row, column] = patch.reshape(2, -1) @ kernel[row * 3 + column]
    places = ordered(places, ordering)
    check_layer(
        "LocallyConnected2D",
        convolution(ordering),
        [kernel, bias],
        x,
        places + bias.reshape(places.shape[1:]),
    )


def one_convolution(noise, ordering, name):
    x, kernel = noise(2, 6, 7, 2), noise(3, 3, 2, 3)
    config = sequential(SHAPE_2D[ordering], layer("Convolution2D", "it", **convolution(ordering, bias=False)))
    data = hdf5({"it": {name: stored(kernel, ordering)}}, config, keras_version="1.2.2")
    return data, ordered(x, ordering), lambda backend: ordered(correlate(x, kernel, backend), ordering)


@pytest.mark.parametrize(
    ("ordering", "name", "backend"), [("th", "it_W", "theano"), ("tf", "it_W:0", "tensorflow")]
)
def test_names_and_ordering_that_agree_settle_the_backend(noise, ordering, name, backend):
    data, x, expected = one_convolution(noise, ordering, name)
    check(data, x, expected(backend))


@pytest.mark.parametrize(("ordering", "name"), [("tf", "it_W"), ("th", "it_W:0"), ("th", "param_0")])
def test_an_unsettled_backend_must_be_told(noise, ordering, name):
    data, x, expected = one_convolution(noise, ordering, name)
    with pytest.raises(kernlet.UnsupportedError, match=r"Theano or TensorFlow.*trained_with='theano'"):
        kernlet.load(data, backend="reference")
    for backend in ("theano", "tensorflow"):
        check(data, x, expected(backend), trained_with=backend)


def test_the_backend_need_not_be_told_where_it_does_not_matter(noise):
    x, kernel = noise(2, 6, 7, 2), noise(1, 1, 2, 3)
    settings = convolution("tf", nb_row=1, nb_col=1, bias=False)
    check_layer("Convolution2D", settings, [kernel], x, x @ kernel[0, 0])


def test_keras_2_on_theano(noise):
    x, kernel = noise(2, 6, 8, 2), noise(3, 3, 2, 3)
    settings = {"filters": 3, "kernel_size": [3, 3], "strides": [2, 2], "padding": "same", "use_bias": False}
    settings |= {"dilation_rate": [1, 1], "activation": "linear", "data_format": "channels_first"}
    config = {
        "class_name": "Sequential",
        "config": [layer("Conv2D", "it", batch_input_shape=[None, 2, 6, 8], **settings)],
    }
    data = saved(config, {"it": [kernel]}, "2.0.8", backend="theano")
    check(data, ordered(x, "th"), ordered(correlate(x, kernel, "theano", 1, stride=2), "th"))
    with pytest.raises(kernlet.InputError, match="saved on 'theano'"):
        kernlet.load(data, trained_with="tensorflow")


@pytest.mark.parametrize("ordering", ["th", "tf"])
@pytest.mark.parametrize(
    ("padding", "margins"),
    [
        ([1, 2], [(1, 1), (2, 2)]),
        ([0, 1, 2, 0], [(0, 1), (2, 0)]),
        ({"top_pad": 1, "right_pad": 2}, [(1, 0), (0, 2)]),
    ],
)
def test_layers_that_did_not_save_their_ordering(noise, ordering, padding, margins):
    x = noise(2, 6, 7, 2)
    config = sequential(
        SHAPE_2D[ordering],
        layer("ZeroPadding2D", "pad", padding=padding),
        layer("UpSampling2D", "grow", size=[1, 2]),
        layer("Cropping2D", "crop", cropping=[[1, 0], [0, 1]]),
        layer(
            "MaxPooling2D",
            "pool",
            pool_size=[2, 2],
            strides=[1, 1],
            border_mode="valid",
            dim_ordering=ordering,
        ),
        layer("Flatten", "flat"),
    )
    grown = np.pad(x, [(0, 0), *margins, (0, 0)]).repeat(2, 2)[:, 1:, :-1]
    pooled = sliding_window_view(grown, (2, 2), (1, 2)).max((-1, -2))
    check(saved(config, {}), ordered(x, ordering), ordered(pooled, ordering).reshape(2, -1))


def test_layers_on_sequences(noise):
    ids, table, kernel, bias = np.array([[1, 4, 0], [3, 3, 2]]), noise(5, 3), noise(3, 2), noise(2)
    config = sequential(
        [3],
        layer(
            "Embedding", "table", input_dim=5, output_dim=3, dropout=0.2, mask_zero=False, input_dtype="int32"
        ),
        layer("GaussianNoise", "noise", sigma=0.3),
        layer("TimeDistributedDense", "each", output_dim=2, activation="relu", input_length=None),
        layer("Dropout", "drop", p=0.5),
        layer("UpSampling1D", "grow", length=2),
        layer("ZeroPadding1D", "pad", padding=1),
        layer("AveragePooling1D", "pool", pool_length=2, stride=None, border_mode="valid"),
    )
    padded = np.pad(np.maximum(table[ids] @ kernel + bias, 0).repeat(2, 1), [(0, 0), (1, 1), (0, 0)])
    check(saved(config, {"table": [table], "each": [kernel, bias]}), ids, padded.reshape(2, 4, 2, 2).mean(2))


def recur(kind, gates, x):
    hidden = cell = np.zeros((len(x), 3))
    for item in np.moveaxis(x, 1, 0):
        sums = {gate: item @ w + hidden @ u + b for gate, (w, u, b) in gates.items()}
        if kind == "LSTM":
            cell = hard_sigmoid(sums["f"]) * cell + hard_sigmoid(sums["i"]) * np.tanh(sums["c"])
            hidden = hard_sigmoid(sums["o"]) * np.tanh(cell)
        elif kind == "GRU":
            (w, u, b), keep = gates["h"], hard_sigmoid(sums["z"])
            hidden = keep * hidden + (1 - keep) * np.tanh(
                item @ w + (hard_sigmoid(sums["r"]) * hidden) @ u + b
            )
        else:
            hidden = np.tanh(sums["h"])
    return hidden


@pytest.mark.parametrize("consume_less", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("kind", "apart", "together"), [("LSTM", "icfo", "ifco"), ("GRU", "zrh", "zrh"), ("SimpleRNN", "h", "h")]
)
def test_recurrent(noise, kind, apart, together, consume_less):
    x = noise(2, 4, 2)
    directions = [{gate: (noise(2, 3), noise(3, 3), noise(3)) for gate in apart} for _ in range(2)]
    weights = [array for gates in directions for gate in apart for array in gates[gate]]
    if consume_less == "gpu":
        weights = [
            np.concatenate([gates[gate][part] for gate in together], -1)
            for gates in directions
            for part in range(3)
        ]
    settings = {"output_dim": 3, "activation": "tanh", "consume_less": consume_less, "dropout_W": 0.5}
    settings |= {"go_backwards": False, "return_sequences": False, "inner_init": "orthogonal", "input_dim": 2}
    settings |= {} if kind == "SimpleRNN" else {"inner_activation": "hard_sigmoid"}
    forward, backward = recur(kind, directions[0], x), recur(kind, directions[1], x[:, ::-1])
    check_layer(kind, settings, weights[: len(weights) // 2], x, forward)
    both = {"layer": layer(kind, "inner", **settings), "merge_mode": "concat"}
    check_layer("Bidirectional", both, weights, x, np.concatenate([forward, backward], -1))


def test_a_recurrent_layers_dropout_acts_in_training():
    """With weights of 1, an output of 1 becomes 0 or 2, and so misses by 1."""
    settings = {"output_dim": 1, "activation": "linear", "return_sequences": False, "dropout_W": 0.5}
    config = sequential((1, 1), layer("SimpleRNN", "it", trainable=True, go_backwards=False, **settings))
    model = kernlet.load(saved(config, {"it": [np.float32([[1]]), np.float32([[1]]), np.float32([0])]}))
    model.compile("sgd", "mse")
    assert model.fit(np.ones((8, 1, 1)), np.ones(8), verbose=0).history["loss"] == [1]


@pytest.mark.parametrize(
    ("version", "order"), [("1.0.8", [0, 2, 1, 3]), ("1.2.2", [0, 1, 2, 3]), ("1.2.2", [0, 1])]
)
def test_highway(noise, version, order):
    x, weights = (
        noise(2, 3),
        [noise(3, 3), noise(3, 3), noise(3) * (len(order) > 2), noise(3) * (len(order) > 2)],
    )
    gate = sigmoid(x @ weights[1] + weights[3])
    expected = gate * np.tanh(x @ weights[0] + weights[2]) + (1 - gate) * x
    settings = {"activation": "tanh", "transform_bias": -2, "bias": len(order) > 2, "init": "uniform"}
    check_layer("Highway", settings, [weights[position] for position in order], x, expected, version)


@pytest.mark.parametrize("version", ["1.2.2", "2.2.4"])
def test_maxout(noise, version):
    x, kernel, bias = noise(2, 3), noise(4, 3, 5), noise(4, 5)
    settings = {"output_dim": 5, "nb_feature": 4, "bias": True, "init": "uniform"}
    check_layer("MaxoutDense", settings, [kernel, bias], x, (x @ kernel + bias[:, None]).max(0), version)


@pytest.mark.parametrize("shape", [(4, 3), (1, 3)])
def test_activations_with_weights(noise, shape):
    x = 3 * noise(5, 4, 3)
    left, left_slope, width, right_slope = weights = [noise(*shape) for _ in range(4)]
    right = left + abs(width)
    expected = np.select(
        [x < left, x > right], [left + left_slope * (x - left), right + right_slope * (x - right)], x
    )
    check_layer("SReLU", {"t_left_init": "zero"}, weights, x, expected)
    check_layer(
        "ParametricSoftplus", {"alpha_init": 0.2}, [left, width], x, left * np.log1p(np.exp(width * x))
    )
    check_layer("PReLU", {"init": "zero"}, [left], x, np.where(x > 0, x, left * x))


@pytest.mark.parametrize(("version", "mode"), [("1.0.5", 0), ("1.2.2", 0), ("1.2.2", 1), ("1.2.2", 2)])
def test_batch_normalization(noise, version, mode):
    x, gamma, beta, mean, spread, epsilon = noise(70, 3, 3), noise(3), noise(3), noise(3), noise(3) + 1.5, 0.1
    if mode == 1:
        deviation = np.sqrt(x.var(-1, keepdims=True) + epsilon)
        expected = gamma * (x - x.mean(-1, keepdims=True)) / (deviation + epsilon) + beta
    else:
        centre, variance = (x.mean((0, 2)), x.var((0, 2))) if mode == 2 else (mean, spread)
        deviation = spread + epsilon if version == "1.0.5" else np.sqrt(variance + epsilon)
        expected = ((x.swapaxes(1, 2) - centre) / deviation * gamma + beta).swapaxes(1, 2)
    settings = {"mode": mode, "axis": 1, "epsilon": epsilon, "momentum": 0.9}
    check_layer("BatchNormalization", settings, [gamma, beta, mean, spread], x, expected, version)


def test_a_batch_norm_of_each_sample_passes_its_mask_on(noise):
    x, gamma, beta = noise(2, 3, 2), noise(2), noise(2)
    x[:, 2] = 0
    gates = {"h": (noise(2, 3), noise(3, 3), noise(3))}
    config = sequential(
        [3, 2],
        layer("Masking", "mask", mask_value=0),
        layer("BatchNormalization", "norm", mode=1, axis=-1, epsilon=0.1),
        layer("SimpleRNN", "last", output_dim=3, activation="tanh"),
    )
    normal = gamma * (x - x.mean(-1, keepdims=True)) / (np.sqrt(x.var(-1, keepdims=True) + 0.1) + 0.1) + beta
    weights = {"norm": [gamma, beta, noise(2), noise(2)], "last": gates["h"]}
    check(saved(config, weights), x, recur("SimpleRNN", gates, normal[:, :2]))


def merge(mode, **settings):
    defaults = {"mode_type": "raw", "concat_axis": -1, "dot_axes": -1, "output_shape": None, "arguments": {}}
    return layer("Merge", f"merge_{mode}", mode=mode, **defaults | settings)


@pytest.mark.parametrize("version", ["1.2.2", "2.0.4"])
@pytest.mark.parametrize(
    ("mode", "formula"),
    [
        ("sum", np.add),
        ("mul", np.multiply),
        ("max", np.maximum),
        ("ave", lambda a, b: (a + b) / 2),
        ("concat", lambda a, b: np.hstack([a, b])),
        ("dot", lambda a, b: (a * b).sum(1, keepdims=True)),
        ("cos", lambda a, b: ((a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1)))[:, None, None]),
    ],
)
def test_merge(noise, version, mode, formula):
    config = functional({"a": [3], "b": [3]}, [(merge(mode, dot_axes=[1, 1]), ["a", "b"])], [f"merge_{mode}"])
    inputs = [noise(2, 3), noise(2, 3)]
    check(saved(config, {}, version), inputs, formula(*inputs))


def test_a_merge_with_code_is_refused_or_supplied(noise):
    entry = merge("code", mode_type="lambda")
    data = saved(functional({"a": [3], "b": [3]}, [(entry, ["a", "b"])], ["merge_code"]), {})
    with pytest.raises(kernlet.UnsupportedError, match="not the bytecode"):
        kernlet.load(data)
    a, b = noise(2, 3), noise(2, 3)
    check(data, [a, b], a - b, custom={"merge_code": lambda a, b: a - b})


def test_sequentials_that_start_with_a_merge(noise):
    """The layers of the branches are saved as the model's own."""
    weights = {name: [noise(size, 2), noise(2)] for name, size in {"a": 3, "b": 4, "c": 5, "last": 4}.items()}
    a, b, c = (sequential([len(weights[name][0])], dense(name, 2)) for name in "abc")
    inner = {"class_name": "Sequential", "config": [merge("mul", layers=[a, b])]}
    config = {"class_name": "Sequential", "config": [merge("concat", layers=[inner, c]), dense("last", 2)]}
    inputs = [noise(2, size) for size in (3, 4, 5)]
    a, b, c = (x @ weights[name][0] + weights[name][1] for name, x in zip("abc", inputs, strict=True))
    check(saved(config, weights), inputs, np.hstack([a * b, c]) @ weights["last"][0] + weights["last"][1])


def test_a_nested_sequential_has_no_name_of_its_own(noise):
    x, first, second = noise(2, 3), [noise(3, 3), noise(3)], [noise(3, 3), noise(3)]
    config = {"class_name": "Sequential", "config": [sequential([3], dense(name, 3)) for name in "ab"]}
    expected = (x @ first[0] + first[1]) @ second[0] + second[1]
    check(saved(config, {"sequential_2": first, "sequential_1": second}), x, expected)


def test_a_class_that_only_later_became_built_in_is_the_users_own(noise):
    x, scale = noise(2, 3), noise(3)
    data = saved(sequential([3], layer("Attention", "it")), {"it": [scale]})
    with pytest.raises(kernlet.UnsupportedError, match="custom class"):
        kernlet.load(data)
    check(data, x, x * scale, custom={"Attention": lambda x, *, layer: x * layer.weights[0]})


def test_an_architecture_without_a_version_and_its_weights(noise, tmp_path):
    x, weights = noise(2, 3), [noise(3, 2), noise(2)]
    config, groups, expected = (
        sequential([3], dense("it", 2)),
        grouped({"it": weights}),
        x @ weights[0] + weights[1],
    )
    check(json.dumps(config).encode(), x, expected, weights=hdf5(groups))
    check(write(tmp_path, keras_js_files(config, groups)), x, expected)
