"""Models that take Fourier transforms have no host step, so they export and have gradients."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet import keras
from kernlet.engine.tracing import at_most
from kernlet.graph.core import constant_value
from kernlet.keras.built import _compiled
from kernlet.ops.rearranging import frames
from tests.compiler.harness import graph_of
from tests.tfjs.writing import node, placeholder, write_model
from tests.web.runtimes import in_node, predictions

SOUND = np.random.default_rng(0).uniform(-1, 1, (2, 200)).astype(np.float32)


@pytest.mark.parametrize(("length", "step"), [(8, 4), (7, 3), (5, 5), (2, 9), (20, 1)])
def test_frames_of_a_signal_of_any_length(length, step):
    function = kl.jit(lambda x: frames(x, length, step))
    for count in 21, 24, 25, 39, length:
        x = kl.asarray(SOUND[:, :count], device="reference")
        assert_array_equal(function(x), sliding_window_view(SOUND[:, :count], length, -1)[:, ::step])
    assert function(x[:, 1:]).shape == (2, 0, length)


def test_the_spectra_of_as_many_frames_as_the_data_says():
    function = kl.jit(lambda x, count: kl.sum(abs(kl.fft.rfft(frames(at_most(x, count), 72, 30)))))
    want = abs(np.fft.rfft(sliding_window_view(SOUND[0, :150], 72)[::30])).sum()
    assert_allclose(function(SOUND[0], kl.asarray(150)), want, rtol=1e-6)


def test_a_signal_of_any_length_is_cut_or_padded():
    free = kl.jit(lambda x: abs(kl.fft.rfft(x, n=16)))
    counted = kl.jit(lambda x, count: free(at_most(x, count)))
    x = kl.asarray(SOUND[0], device="reference")
    for count in 5, 9, 16, 30:
        for got in free(x[:count]), counted(x, kl.asarray(count)):
            assert_allclose(got, abs(np.fft.rfft(SOUND[0, :count], 16)), atol=1e-5)


def graph_model(folder):
    nodes = [node("length", "Const"), node("z", "RFFT", ["x", "length"]), node("y", "ComplexAbs", ["z"])]
    topology, signature = (
        {"node": [placeholder("x", [None, 200]), *nodes]},
        {"outputs": {"y": {"name": "y:0"}}},
    )
    model = kl.load(write_model(folder, topology, {"length": [256]}, signature=signature))
    return model, lambda x: abs(np.fft.rfft(x, 256))


def keras_model(folder):
    x = keras.Input((200,))
    real, imaginary = keras.ops.stft(x, 80, 30, 80, center=False)

    def power(x):
        return abs(np.fft.rfft(sliding_window_view(x, 80, -1)[:, ::30] * np.hanning(81)[:-1])) ** 2

    return _compiled(keras.Model(x, real * real + imaginary * imaginary)), power


@pytest.mark.parametrize("make", [graph_model, keras_model])
def test_the_gradient_of_a_spectrum(make, tmp_path):
    model, expected = make(tmp_path)
    x, step = SOUND.astype(float), SOUND[::-1].astype(float) * 1e-6
    profile = kl.profile(lambda: kl.grad(lambda x: kl.sum(model(x)))(SOUND))
    assert_allclose(
        np.vdot(profile.result, step), (expected(x + step) - expected(x - step)).sum() / 2, rtol=1e-4
    )
    assert not any(op.host_steps for op in profile.ops)


@pytest.mark.javascript
@pytest.mark.parametrize("make", [graph_model, keras_model])
def test_a_spectrum_in_node(make, tmp_path):
    model, expected = make(tmp_path)
    kl.export(model, tmp_path / "site")
    (outputs,), _ = predictions(in_node, tmp_path / "site", [SOUND])
    assert_allclose(*outputs.values(), want := expected(SOUND.astype(float)), atol=1e-6 * want.max())


def test_a_mel_spectrogram_is_small_and_has_a_gradient_in_silence():
    x = keras.Input((4096,))
    model = _compiled(
        keras.Model(x, keras.layers.MelSpectrogram(mag_exp=1, power_to_db=False, num_mel_bins=8)(x))
    )
    tables = [
        x for x in graph_of(model, np.zeros((1, 4096), np.float32)).nodes if constant_value(x) is not None
    ]
    assert sum(x.size for x in tables) < 50_000  # the transform as one matrix has 4 million values
    silence = kl.zeros((1, 4096), device="reference")
    assert_array_equal(kl.grad(lambda x: kl.sum(model(x)))(silence), 0)
