"""Which Keras, on which backend, may have saved a model: from the file, and from what the user says."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kernlet.formats.keras.structure import Writer
from kernlet.formats.keras.weights.stored import StoredWeights
from kernlet.formats.options import TrainedWith
from kernlet.support.errors import InputError, UnsupportedError

# A release for each set of rules that Kernlet tells apart in Keras 2.
TF_KERAS = ("2.15", "2.13", "2.12", "2.11", "2.10", "2.7", "2.6", "2.4")
EARLY_TF_KERAS = ("2.3.0-tf", "2.2.4-tf")
MULTI_BACKEND = ("2.3.1", "2.2.5", "2.2.4", "2.2.2", "2.1.6", "2.1.2", "2.0.8", "2.0.2")
# The minor versions of Keras 3 that write a key or a class, and none of those above it.
KERAS_3 = {"optional": range(13, 17), "ragged": range(9, 13), "DTypePolicy": range(4, 9), "": range(4)}


def possible_writers(
    entry: Any, weights: StoredWeights, told: TrainedWith, version: str, backend: str
) -> list[Writer]:
    """`version` and `backend` are what the architecture's file records, if anything."""
    backend = weights.backend or backend
    if version:
        writers = [Writer.parse(version, backend)]
        if told.version and not _is_release_of(version, told.version):
            raise _contradiction(f"by Keras {version}")
    else:
        releases = _releases(set(_words(entry)), told.version, weights.version)
        writers = [Writer.parse(release, backend) for release in releases]
    if recorded := writers[0].backend:
        if told.backend not in ("", "tensorflow" if recorded == "tfjs" else recorded):
            raise _contradiction(f"on {recorded!r}")
        return writers
    return [
        replace(writer, backend=backend)
        for writer in writers
        for backend in ([told.backend] if told.backend else _backends(entry, weights, writer))
    ]


def doubt(one: Writer, other: Writer) -> UnsupportedError:
    if one.release == other.release:
        return UnsupportedError(
            "the file does not show whether the model was trained with Theano or TensorFlow, and its result "
            "depends on that. Say which: trained_with='theano' or trained_with='tensorflow'."
        )
    return UnsupportedError(
        "the file does not say which Keras saved the model, and its result depends on that: it differs "
        f"between Keras {other.release} and {one.release}. Give the keras.__version__ that made it, "
        f"as in trained_with='keras {one.release}'."
    )


def _releases(words: set[str], told: str, of_weights: str) -> list[str]:
    """For an architecture that does not say, as those of Keras 3 and of the earliest Keras 1 do not."""
    if words & {"batch_shape", "keras_history"}:
        minors = next(minors for word, minors in KERAS_3.items() if not word or word in words)
        releases = [f"3.{minor}" for minor in reversed(minors)]
    elif words & {"input_dtype", "W_regularizer", "dim_ordering"}:
        releases, of_weights = ["1.0"], ""  # later ones did say
    elif "module" in words:
        releases = list(TF_KERAS[:2])
    elif "Functional" in words:
        releases = list(TF_KERAS)
    else:
        releases = [*TF_KERAS, *EARLY_TF_KERAS, *(() if words & {"ragged", "time_major"} else MULTI_BACKEND)]
    major = releases[0][0]
    if told:
        if told[0] != major:
            raise _contradiction(f"by Keras {major}")
        return [release for release in releases if f"{release}.".startswith(f"{told}.")] or [told]
    return [of_weights] if of_weights.startswith(major) else releases


def _backends(entry: Any, weights: StoredWeights, writer: Writer) -> list[str]:
    """The names of the weights settle it, unless the order of axes suggests that they were converted."""
    if not writer.is_multi_backend:
        return [""]
    named_by, words = weights.named_by(), set(_words(entry))
    if named_by == "tensorflow" and "dim_ordering=th" not in words:
        return [named_by]
    if named_by == "theano" and writer.is_keras_1 and "dim_ordering=tf" not in words:
        return [named_by]
    return ["tensorflow", "theano"]


def _words(value: Any) -> Iterator[str]:
    """The keys and classes anywhere in an architecture, and its orders of axes."""
    if isinstance(value, dict):
        yield from value
        yield str(value.get("class_name"))
        yield f"dim_ordering={value.get('dim_ordering')}"
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _words(item)


def _is_release_of(recorded: str, told: str) -> bool:
    """Either may leave out its last numbers."""
    pairs = zip(Writer.parse(recorded).numbers, Writer.parse(told).numbers, strict=False)
    return all(one == other for one, other in pairs)


def _contradiction(saved: str) -> InputError:
    return InputError(f"trained_with= contradicts the file, which was saved {saved}. Leave it out.")
