"""What a `data_format` of None meant. Keras takes it from the user's keras.json, which no file records."""

from kernlet.formats.keras.data_format import HAS_CHANNELS_FIRST, DataFormat
from kernlet.formats.keras.namespace.members import function
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError


def format_of(data_format: DataFormat, version: KerasVersion) -> DataFormat:
    if data_format not in (None, "channels_last", "channels_first"):
        raise UnsupportedError(f"data_format={data_format!r:.60} is not implemented.")
    if data_format is None and (version.saves_keras_1_config or version.backend == "theano"):
        raise UnsupportedError("the file does not say whether channels came first, as they often did then.")
    if data_format is None and HAS_CHANNELS_FIRST.get():
        raise UnsupportedError(
            "the file does not say whether channels came first by default, as in some layers."
        )
    return data_format or "channels_last"


@function("keras.backend.image_data_format", "keras.config.image_data_format")
def image_data_format(*, version: KerasVersion) -> DataFormat:
    """Layers are saved with the default filled in, so another than Keras's own would show in them."""
    return format_of(None, version)
