"""Keras 1's way to call a constructor, which Keras took until 2.3."""

from typing import Any

from kernlet.formats.keras.config.keras1 import DATA_FORMATS, RENAMED_SETTINGS

RENAMED = RENAMED_SETTINGS | {
    "filter_length": "kernel_size",
    "subsample_length": "strides",
    "stride": "strides",
    "pool_length": "pool_size",
    "dim_ordering": "data_format",
}
FOR_TRAINING = ("init", "inner_init", "beta_init", "gamma_init", "dropout_W", "dropout_U", "consume_less")
KERNEL_EXTENTS = {"Conv2D": 2, "SeparableConv2D": 2, "Conv3D": 3}


def modernised(
    kind: str, arguments: tuple[Any, ...], keywords: dict[str, Any], may_be_old: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`Conv2D(8, 3, 3)` once had a kernel of 3 by 3, and now has strides of 3."""
    renamed = RENAMED if kind == "Embedding" else RENAMED | {"output_dim": "units"}
    is_old = may_be_old or not keywords.keys().isdisjoint([*renamed, *FOR_TRAINING])
    extents = arguments[1:]
    if (
        is_old
        and len(extents) == KERNEL_EXTENTS.get(kind)
        and all(isinstance(x, int) for x in extents)
        and keywords.keys().isdisjoint(("padding", "strides", "data_format"))
    ):
        arguments = arguments[0], extents
    modern = {renamed.get(key, key): value for key, value in keywords.items() if key not in FOR_TRAINING}
    if "dim_ordering" in keywords:
        modern["data_format"] = DATA_FORMATS.get(keywords["dim_ordering"])
    if {"nb_row", "nb_col"} <= modern.keys():
        modern["kernel_size"] = modern.pop("nb_row"), modern.pop("nb_col")
    return arguments, modern
