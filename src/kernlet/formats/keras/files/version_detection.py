"""Which Keras, on which backend, may have saved a model: from the file, and from what the user says."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kernlet.formats.keras.versions import (
    MULTI_BACKEND,
    NAMING_LAYERS,
    NOT_NAMING_LAYERS,
    KerasVersion,
    contradiction,
    possible_releases,
)
from kernlet.formats.keras.weights.stored import StoredWeights
from kernlet.formats.options import TrainedWith
from kernlet.support.errors import UnsupportedError


def possible_versions(
    entry: Any, weights: StoredWeights, told: TrainedWith, release: str, backend: str
) -> list[KerasVersion]:
    """`release` and `backend` are what the architecture's file records, if anything."""
    backend = weights.backend or backend
    if release:
        versions = [KerasVersion.parse(release, backend)]
        if told.version and not versions[0].agrees_with(KerasVersion.parse(told.version)):
            raise contradiction(f"by Keras {release}")
    else:
        releases = possible_releases(set(_words(entry)), told.version, weights.release)
        versions = [KerasVersion.parse(release, backend) for release in releases]
    if recorded := versions[0].backend:
        if told.backend not in ("", "tensorflow" if recorded == "tfjs" else recorded):
            raise contradiction(f"on {recorded!r}")
        return versions
    return [
        replace(version, backend=backend)
        for version in versions
        for backend in ([told.backend] if told.backend else _backends(entry, weights, version))
    ]


def versions_of_weights(weights: StoredWeights, told: TrainedWith) -> list[KerasVersion]:
    """For an architecture in code, which is taken to be written for the Keras that saved them."""
    if weights.release.startswith("1"):  # whose constructors are not served
        releases = [told.version] if told.version else list(MULTI_BACKEND)
    elif weights.release or told.version:
        releases = [weights.release or told.version]
    else:
        releases = list(weights.releases or (NAMING_LAYERS if weights.names_layers else NOT_NAMING_LAYERS))
    return [version for release in releases for version in possible_versions({}, weights, told, release, "")]


def doubt(one: KerasVersion, other: KerasVersion) -> UnsupportedError:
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


def _backends(entry: Any, weights: StoredWeights, version: KerasVersion) -> list[str]:
    """The names of the weights settle it, unless the order of axes suggests that they were converted."""
    if not version.is_multi_backend:
        return [""]
    named_by, words = weights.named_by(), set(_words(entry))
    if named_by == "tensorflow" and "dim_ordering=th" not in words:
        return [named_by]
    if named_by == "theano" and version.saves_keras_1_config and "dim_ordering=tf" not in words:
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
