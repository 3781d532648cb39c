"""Lambda. The package that reads its code is imported only for a model that has one."""

from collections.abc import Iterable
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.traits import Settings
from kernlet.formats.keras.versions import KerasVersion


def _problems(settings: Settings, version: KerasVersion) -> Iterable[str]:
    from kernlet.formats.keras.lambdas.settings import find_problems

    return find_problems(settings, version)


def _formula(settings: Settings) -> str:
    from kernlet.formats.keras.lambdas.settings import describe

    return describe(settings)


def _saved(
    *,
    function: Any,
    function_type: str | None = None,
    module: str | None = None,
    arguments: Settings | None = None,
    mask_function: Any = None,
    mask_type: str | None = None,
    mask_module: str | None = None,
) -> None:
    """The settings that hold its code."""


@layer(
    "Lambda",
    ignores=["output_shape", "output_shape_type", "output_shape_module", "mask"],
    only={"output_mask": None},  # of Keras 1's Merge
    uses_training=True,
    forwards=[_saved],
    code_problems=_problems,
    formula=_formula,
)
def lambda_layer(inputs: Any, mask: Any = None, *, version: KerasVersion, **settings: Any) -> list[Tensor]:
    from kernlet.formats.keras.lambdas.settings import apply

    return apply(settings, version, inputs, mask)
