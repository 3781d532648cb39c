"""Cells, convolutional recurrence, and state that outlives a call."""

import importlib

import numpy as np

from tests.keras.cases import is_keras_3
from tests.keras.record import predictions, randomise


def cells(keras, layers):
    inputs = x, hidden, cell = [keras.Input((4, 3)), keras.Input((2,)), keras.Input((2,))]
    stack = [layers.GRUCell(3), layers.GRUCell(2, reset_after=False), layers.SimpleRNNCell(2, use_bias=False)]
    return inputs, [
        layers.RNN(layers.SimpleRNNCell(2, "relu"))(x),
        *layers.RNN(layers.LSTMCell(2), return_state=True, unroll=True)(x, initial_state=[hidden, cell]),
        *layers.RNN(stack, return_sequences=True, return_state=True, go_backwards=True)(x),
        layers.RNN([layers.LSTMCell(3), layers.LSTMCell(2)])(x),
        layers.Bidirectional(layers.RNN(layers.GRUCell(2), return_sequences=True))(x),
    ]


def single_steps(keras, layers):
    inputs = x, hidden, cell = [keras.Input((3,)), keras.Input((2,)), keras.Input((2,))]
    output, (_, next_cell) = layers.LSTMCell(2)(x, [hidden, cell])
    stepped = layers.StackedRNNCells([layers.GRUCell(2), layers.SimpleRNNCell(2)])(x, [[hidden], [cell]])[0]
    return inputs, [output, next_cell, layers.GRUCell(2)(inputs=x, states=[hidden])[0], stepped]


def convolutional(keras, layers):
    inputs = line, image, volume, state = [
        keras.Input(shape) for shape in [(3, 7, 2), (None, 5, 4, 2), (2, 3, 3, 3, 1), (5, 4, 2)]
    ]
    everything = layers.ConvLSTM2D(2, (2, 3), padding="same", return_sequences=True, return_state=True)
    return inputs, [
        layers.ConvLSTM1D(2, 3, dilation_rate=2, return_sequences=True, go_backwards=True)(line),
        layers.ConvLSTM2D(3, 2, strides=2, use_bias=False, recurrent_activation="hard_sigmoid")(image),
        *everything(image, initial_state=[state, state]),
        layers.Bidirectional(layers.ConvLSTM1D(1, 2, return_sequences=True))(line),
        layers.ConvLSTM3D(2, 2, activation="relu")(volume),
    ]


def convolutional_channels_first(keras, layers):
    """Only Keras 3 runs this on a CPU."""
    x = keras.Input((3, 2, 5, 4))
    layer = layers.ConvLSTM2D(3, 2, data_format="channels_first", return_sequences=True, return_state=True)
    return x, layer(x)


def stateful(keras, layers):
    inputs = x, line, first = [keras.Input(shape, batch_size=3) for shape in [(None, 3), (2, 5, 1), (2,)]]
    deep = layers.GRU(2, stateful=True)(layers.LSTM(3, stateful=True, return_sequences=True)(x))
    return inputs, [
        layers.LSTM(2, stateful=True, name="lstm_alone")(x),
        deep,
        layers.Bidirectional(layers.SimpleRNN(2, stateful=True))(x),
        layers.ConvLSTM1D(2, 2, stateful=True)(line),
        layers.GRU(2, stateful=True)(x, initial_state=[first]),
    ]


def time_major(keras, layers):
    x = keras.Input((4, 3))
    both = layers.Bidirectional(layers.GRU(2, time_major=True, return_sequences=True))
    return x, [layers.LSTM(2, time_major=True, go_backwards=True)(x), both(x)]


def wrapped_models(keras, layers):
    inputs = x, y = [keras.Input((4, 3)), keras.Input((4, 3))]
    left, right = keras.Input((3,)), keras.Input((3,))
    single = keras.Sequential([keras.Input((3,)), layers.BatchNormalization(), layers.Dense(2)])
    outputs = [layers.TimeDistributed(single)(x), layers.Add()([x, y])]
    if not is_keras_3(keras):
        pair = keras.Model([left, right], layers.Subtract()([left, layers.Dense(3)(right)]))
        outputs.append(layers.TimeDistributed(pair)([x, y]))
    return inputs, outputs


def record_extras(keras, folder):
    """cuDNN's layers need a GPU, but Keras 2 converts their weights when it loads them into plain ones."""
    if is_keras_3(keras):
        return
    lstm, gru = (
        importlib.import_module(f"{keras.__name__}.src.layers.rnn.cudnn_{name}") for name in ("lstm", "gru")
    )

    def model(lstm, gru):
        x = keras.Input((4, 3), name="x")
        both = keras.layers.Bidirectional(lstm(2, return_sequences=True))
        return keras.Model(x, [lstm(5)(both(x)), gru(2, return_sequences=True)(x)])

    random = np.random.default_rng(0)
    saved, plain = model(lstm.CuDNNLSTM, gru.CuDNNGRU), model(keras.layers.LSTM, keras.layers.GRU)
    randomise(saved, random)
    saved.save(str(folder / "cudnn.h5"))
    plain.load_weights(str(folder / "cudnn.h5"))
    np.savez(folder / "cudnn.npz", **predictions(plain, random, {}))


CASES = [cells, single_steps, convolutional, stateful, wrapped_models]
KERAS_2_CASES = [time_major]
KERAS_3_CASES = [convolutional_channels_first]
