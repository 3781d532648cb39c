"""Initializers, regularizers and constraints, from the form of any Keras to that of Keras 3."""

import re
from typing import Any

from kernlet.formats.keras.writing.archive import entry_of

# By the ending of a layer's setting: each class, with its own settings.
CLASSES = {
    "initializer": {
        **dict.fromkeys(("Zeros", "Ones"), ""),
        **dict.fromkeys(("GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform"), "seed"),
        **dict.fromkeys(("LecunNormal", "LecunUniform"), "seed"),
        **dict.fromkeys(("RandomNormal", "TruncatedNormal"), "mean stddev seed"),
        "Constant": "value",
        "Identity": "gain",
        "Orthogonal": "gain seed",
        "RandomUniform": "minval maxval seed",
        "VarianceScaling": "scale mode distribution seed",
    },
    "regularizer": {"L1": "l1", "L2": "l2", "L1L2": "l1 l2", "OrthogonalRegularizer": "factor mode"},
    "constraint": {
        "MaxNorm": "max_value axis",
        "MinMaxNorm": "min_value max_value rate axis",
        "NonNeg": "",
        "UnitNorm": "axis",
    },
}
# In lower case.
OLD_NAMES = {
    **dict.fromkeys(("weightregularizer", "activityregularizer", "l1l2regularizer"), "l1l2"),
    "orthogonalinitializer": "orthogonal",
    "identityinitializer": "identity",
}


def role_of(key: str) -> str | None:
    return role if (role := key.rpartition("_")[2]) in CLASSES else None


def upgraded_object(role: str, saved: Any) -> dict[str, Any] | None:
    """None if it is of the user's own class."""
    match saved:
        case {"class_name": str(name), "config": dict(settings)}:
            if str(saved.get("module") or "keras").partition(".")[0] not in ("keras", "tf_keras"):
                return None
        case {"name": str(name)}:  # Keras 1
            settings = saved | {"max_value": saved["m"]} if "m" in saved else saved
        case str(name):
            settings = {}
        case _:
            return None
    name = re.sub(r"_|v\d$", "", name.lower())
    for kind, keys in CLASSES[role].items():
        if kind.lower() == OLD_NAMES.get(name, name):
            kept = {key: settings[key] for key in keys.split() if settings.get(key) is not None}
            return entry_of(f"keras.{role}s", kind, kept)
    return None
