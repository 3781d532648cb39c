"""Sound, and the sequences that are made of it: recurrent ops and CTC."""

from itertools import product

import numpy as np

from tests.tensorflow.cases.numeric import i32, normal
from tests.tensorflow.recording import model_case, op_case


@op_case
def wav(tf):
    def call(file, sound):
        wanted = (-1, -1), (1, 20), (3, 40)
        return [*(tf.audio.decode_wav(file, *own) for own in wanted), tf.audio.encode_wav(sound, 8000)]

    return call, tf.audio.encode_wav(normal(30, 2) / 2, 16000), normal(9, 1)


@op_case
def features(tf):
    def call(sound, rate):
        raw, bands = tf.raw_ops, {"filterbank_channel_count": 10, "dct_coefficient_count": 7}
        power = raw.AudioSpectrogram(input=sound, window_size=200, stride=90, magnitude_squared=True)
        return [
            raw.AudioSpectrogram(input=sound[:50], window_size=16, stride=11),
            raw.AudioSpectrogram(input=sound[:9], window_size=16, stride=11),
            raw.Mfcc(spectrogram=power, sample_rate=rate),
            raw.Mfcc(spectrogram=power, sample_rate=8000, lower_frequency_limit=300, **bands),
        ]

    return call, normal(400, 2), i32(16000)


@op_case
def block_cells(tf):
    def call(x, cell, hidden):
        raw, peepholes = (
            tf.raw_ops,
            {name: normal(3, seed=at) for at, name in enumerate(("wci", "wcf", "wco"))},
        )
        lstm = {"cs_prev": cell, "h_prev": hidden, "w": normal(5, 12), "b": normal(12), **peepholes}
        gru = {"w_ru": normal(5, 6), "w_c": normal(5, 3), "b_ru": normal(6), "b_c": normal(3)}
        results = [raw.GRUBlockCell(x=x[0], h_prev=hidden, **gru)]
        for settings in ({}, {"use_peephole": True, "cell_clip": 0.7}):
            results.append(raw.LSTMBlockCell(x=x[0], **lstm, **settings))
            for layer in (raw.BlockLSTM, raw.BlockLSTMV2):
                results.append(layer(seq_len_max=np.int64(4), x=x, **lstm, **settings))
        return [*results, raw.BlockLSTM(seq_len_max=np.int64(2), x=x, **lstm).h]

    return call, normal(4, 2, 2), normal(2, 3) * 3, normal(2, 3, seed=1)


@model_case
def cudnn(tf, folder):
    """These ops run only on a GPU, so the results are those of the Keras layers that they stand for."""
    import tf_keras as keras

    raw, x, lengths, units = tf.raw_ops, normal(2, 4, 3), i32([4, 2]), 2
    kinds = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU, "rnn_tanh": keras.layers.SimpleRNN}
    keras.utils.set_random_seed(0)

    def layer(mode, **settings):
        return kinds[mode](
            units, return_sequences=True, return_state=True, bias_initializer="normal", **settings
        )

    def canonical(mode, layers):
        """cuDNN has a GRU's reset gate first, and two biases for every cell."""
        order = {"lstm": [0, 1, 2, 3], "gru": [1, 0, 2], "rnn_tanh": [0]}[mode]
        weights, biases = [], []
        for *matrices, bias in (stored[own] for own in layers):
            weights += [np.split(w.T, len(order))[at] for w in matrices for at in order]
            biases += [
                np.split(b, len(order))[at]
                for b in (bias if mode == "gru" else [bias / 2] * 2)
                for at in order
            ]
        return {"weights": weights, "biases": biases, "num_units": units, "input_size": 3, "rnn_mode": mode}

    singles, expected = {mode: layer(mode) for mode in kinds}, {}
    for mode, single in singles.items():
        y, hidden, *_ = single(x)
        expected |= {mode: tf.transpose(y, (1, 0, 2)), f"{mode}_state": hidden[None]}
    stacked, y, cells = [keras.layers.Bidirectional(layer("lstm")) for _ in range(2)], x, []
    for both in stacked:
        y, *states = both(y, mask=tf.sequence_mask(lengths))
        cells += states[1::2]
    expected |= {"stacked": y, "cells": tf.stack(cells, 1)}

    passes = [way for both in stacked for way in (both.forward_layer, both.backward_layer)]
    stored = {own: own.get_weights() for own in (*singles.values(), *passes)}

    def call(x):
        results, first = {}, tf.zeros((1, 2, units))
        for (mode, single), run in zip(
            singles.items(), (raw.CudnnRNN, raw.CudnnRNNV2, raw.CudnnRNN), strict=True
        ):
            params = raw.CudnnRNNCanonicalToParams(num_layers=1, **canonical(mode, [single]))
            y = run(
                input=tf.transpose(x, (1, 0, 2)), input_h=first, input_c=first, params=params, rnn_mode=mode
            )
            results |= {mode: y.output, f"{mode}_state": y.output_h}
        params = raw.CudnnRNNCanonicalToParamsV2(
            num_layers=2, direction="bidirectional", **canonical("lstm", passes)
        )
        first = tf.zeros((2, 4, units))
        y = raw.CudnnRNNV3(
            input=x,
            input_h=first,
            input_c=first,
            params=params,
            sequence_lengths=lengths,
            direction="bidirectional",
            time_major=False,
        )
        return results | {"stacked": y.output, "cells": y.output_c}

    signature = tf.function(call, autograph=False).get_concrete_function(tf.TensorSpec(x.shape, name="x"))
    tf.saved_model.save(tf.Module(), str(folder), signature)
    return [({"x": x}, expected)]


@op_case
def ctc(tf):
    def call(scores, lengths):
        raw, given = tf.raw_ops, {"inputs": scores, "sequence_length": lengths}
        return [
            *(
                raw.CTCGreedyDecoder(**given),
                raw.CTCGreedyDecoder(merge_repeated=True, blank_index=1, **given),
            ),
            *(
                raw.CTCBeamSearchDecoder(beam_width=width, top_paths=2, merge_repeated=merge, **given)
                for width, merge in product((2, 5, 40), (False, True))
            ),
        ]

    return call, normal(14, 4, 5), i32([14, 9, 1, 14])
