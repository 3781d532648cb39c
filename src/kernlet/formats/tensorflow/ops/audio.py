"""WAV files, spectrograms and MFCC."""

import struct

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, INT32, STRING, Array
from kernlet.ops import fft, math, rearranging
from kernlet.ops.creation import zeros
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

FULL_SCALE = 2**15
FORMAT = struct.Struct("<HHIIHH")  # the encoding, channels, frames and bytes a second, a frame's bytes, bits
PCM = 1
LEAST_ENERGY = 1e-12  # of a band, so that silence has a logarithm


def _read_wav(content: bytes) -> tuple[Array, int]:
    """(frames, channels) of int16, and their rate."""
    chunks: dict[bytes, bytes] = {}
    start = 12
    while content[:4] + content[8:12] == b"RIFFWAVE" and start + 8 <= len(content) and b"data" not in chunks:
        name, size = struct.unpack_from("<4sI", content, start)
        if start + 8 + size > len(content):
            raise InputError("the WAV file is cut short.")
        chunks[name], start = content[start + 8 : start + 8 + size], start + 8 + size + size % 2
    if len(chunks.get(b"fmt ", b"")) < FORMAT.size or b"data" not in chunks:
        raise InputError(f"the model needs a WAV file's bytes, got some that start with {content[:12]!r}.")
    encoding, channels, rate, _, _, bits = FORMAT.unpack_from(chunks[b"fmt "])
    if (encoding, bits) != (PCM, 16) or not channels or rate >= 2**31:
        raise InputError(
            f"the model reads WAV files of 16-bit PCM, got encoding {encoding} with {bits} bits, "
            f"{channels} channels and a rate of {rate}."
        )
    frames = len(chunks[b"data"]) // (2 * channels)
    return np.frombuffer(chunks[b"data"], "<i2", frames * channels).reshape(frames, channels), rate


@op("DecodeWav", outputs=["audio", "sample_rate"])
def decode_wav(content: Tensor, *, desired_channels: int = -1, desired_samples: int = -1) -> list[Tensor]:
    """Missing frames are silent, and missing channels repeat the last."""

    def decode(content: Array) -> list[Array]:
        stored, rate = _read_wav(content.item())
        frames = len(stored) if desired_samples < 0 else desired_samples
        channels = stored.shape[1] if desired_channels < 0 else desired_channels
        check_memory(max(frames, 1) * channels * 8, "the sound")
        sound = np.zeros((frames, channels), FLOAT32)
        sound[: len(stored)] = stored[:frames].take(np.arange(channels), 1, mode="clip") / FULL_SCALE
        return [sound, np.array(rate, INT32)]

    if min(desired_channels, desired_samples) < 0:
        return list(map(asarray, decode(known(content))))
    return on_host(
        "decode_wav", decode, [content], [((desired_samples, desired_channels), FLOAT32), ((), INT32)]
    )


@op("EncodeWav")
def encode_wav(sound: Tensor, rate: Tensor) -> Tensor:
    def encode(sound: Array, rate: Array) -> list[Array]:
        levels = np.trunc(sound.astype(float) * FULL_SCALE + np.copysign(0.5, sound))
        frames, width = levels.clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2").tobytes(), 2 * sound.shape[1]
        layout = FORMAT.pack(PCM, sound.shape[1], int(rate), int(rate) * width, width, 16)
        body = _chunk(b"fmt ", layout) + _chunk(b"data", frames)
        return [np.array(_chunk(b"RIFF", b"WAVE" + body), STRING)]

    return on_host("encode_wav", encode, [sound, rate], [((), STRING)])[0]


def _chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", name, len(content)) + content


@op("AudioSpectrogram")
def spectrogram(sound: Tensor, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Tensor:
    """From (samples, channels) to (channels, frames, bins)."""
    length = 1 << (window_size - 1).bit_length()
    if sound.shape[0] < window_size:
        return zeros((sound.shape[1], 0, length // 2 + 1))
    hann = np.sin(np.pi / window_size * np.arange(window_size)) ** 2
    frames = rearranging.frames(sound.mT, window_size, stride) * asarray(hann, FLOAT32)
    magnitude = abs(fft.rfft(frames, n=length))
    return magnitude * magnitude if magnitude_squared else magnitude


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(np.divide(hertz, 700)))


def _mel_triangles(bins: int, bands: int, rate: int, lowest: float, highest: float) -> Array:
    if bins < 2 or rate <= 0 or not 0 <= lowest < highest:
        raise InputError(f"{bins} bins at a rate of {rate} have no mel bands from {lowest} to {highest} Hz.")
    spacing, numbers = rate / 2 / (bins - 1), np.arange(bins)[:, None]
    places = (_mel(numbers * spacing) - _mel(lowest)) / (_mel(highest) - _mel(lowest)) * (bands + 1)
    is_used = (numbers >= int(1.5 + lowest / spacing)) & (numbers <= int(highest / spacing))
    return np.asarray((1 - abs(places - np.arange(1, bands + 1))).clip(0) * is_used, FLOAT32)


@op("Mfcc")
def mfcc(
    power: Tensor,
    rate: Tensor,
    *,
    upper_frequency_limit: float = 4000,
    lower_frequency_limit: float = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Tensor:
    bins, bands = int(power.shape[-1]), filterbank_channel_count
    check_memory((bins + dct_coefficient_count) * bands * 24, "the tables of MFCC")

    def triangles(rate: Array) -> list[Array]:
        return [_mel_triangles(bins, bands, rate.item(), lower_frequency_limit, upper_frequency_limit)]

    (filters,) = on_host("mel_filters", triangles, [rate], [((bins, bands), FLOAT32)])
    cosines = np.cos(np.pi / bands * (np.arange(bands)[:, None] + 0.5) * np.arange(dct_coefficient_count))
    energies = math.maximum(math.sqrt(power) @ filters, LEAST_ENERGY)
    return math.log(energies) @ asarray(cosines * (2 / bands) ** 0.5, FLOAT32)
