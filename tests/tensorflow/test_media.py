"""Picture and sound files as a model's inputs: what is compiled, and what is refused."""

import struct

import numpy as np
import pytest
from PIL import Image

import kernlet as kl
from tests.tensorflow.cases.pictures import PIXELS, file_of
from tests.tensorflow.recording import unpack


def loaded(case, folder):
    path, [(inputs, _)] = unpack(case, folder)
    return kl.load(path), inputs


def host_steps(case, folder):
    model, inputs = loaded(case, folder)
    return {step.name for step in model.profile(inputs).steps if step.on_host}


def test_what_follows_a_decoder_and_its_resize_is_compiled(tmp_path):
    steps = host_steps("pictures/served_files", tmp_path)
    assert not any("depend on the data" in name or "conv" in name for name in steps), steps


def test_of_mfcc_only_the_filters_for_a_given_rate_are_made_on_the_host(tmp_path):
    assert host_steps("audio/features", tmp_path) == {"mel_filters"}


def test_suppression_stays_compiled_under_a_quota_that_the_data_sets(tmp_path):
    assert host_steps("pictures/suppression", tmp_path) == {"non_max_suppression"}


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (b"", "needs a JPEG, PNG, GIF or BMP"),
        (file_of("TIFF"), "needs a JPEG, PNG, GIF or BMP"),
        (file_of("JPEG")[:-99], "cannot decode"),
        (file_of("PNG")[:99], "cannot decode"),
        (file_of("BMP")[:99], "cannot decode"),
        (file_of("BMP", "1"), "8, 24 or 32 bits"),
    ],
    ids=["empty", "tiff", "cut jpeg", "cut png", "cut bmp", "bitmap"],
)
def test_a_bad_picture_is_an_input_error(tmp_path, file, message):
    model, _ = loaded("pictures/served_files", tmp_path)
    with pytest.raises(kl.InputError, match=message):
        model.predict(np.array([file] * 4, object))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("frames", [1, 9])
def test_pillows_limit_on_pixels_holds_for_all_frames_together(tmp_path, monkeypatch, frames):
    model, _ = loaded("pictures/served_files", tmp_path)
    others = [Image.fromarray(np.roll(PIXELS, shift, 0)) for shift in range(1, frames)]
    file = file_of("GIF", save_all=True, append_images=others)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", PIXELS[..., 0].size * frames // 3)
    with pytest.raises(kl.InputError, match="limit"):
        model.predict(np.array([file] * 4, object))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file[:-1], "cut short"),
        (lambda file: file[1:], "needs a WAV file"),
        (lambda file: file[:34] + struct.pack("<H", 24) + file[36:], "16-bit PCM"),
    ],
)
def test_a_bad_sound_is_an_input_error(tmp_path, spoil, message):
    model, inputs = loaded("audio/wav", tmp_path)
    with pytest.raises(kl.InputError, match=message):
        model.predict(inputs | {"x0": np.array(spoil(inputs["x0"].item()), object)})
