"""What a `data_format` of None meant. Keras takes it from the user's keras.json, which no file records."""

from kernlet.formats.keras.data_format import DataFormat
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError


def format_of(data_format: DataFormat, version: KerasVersion) -> DataFormat:
    if data_format not in (None, "channels_last", "channels_first"):
        raise UnsupportedError(f"data_format={data_format!r:.60} is not implemented.")
    if data_format is None and (version.saves_keras_1_config or version.backend == "theano"):
        raise UnsupportedError("the file does not say whether channels came first, as they often did then.")
    return data_format or "channels_last"
