"""Reading and replacing a model's weights."""

import difflib
from collections.abc import Mapping

from kernlet.graph.core import Array
from kernlet.graph.parameters import Variable, assign, snapshot
from kernlet.runtime.model.inputs import exact_copy
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError


def read_only_weights(variables: Mapping[str, Variable]) -> dict[str, Array]:
    views = {x.name: content.array.view() for x, content in snapshot(variables.values())[1].items()}
    for view in views.values():
        view.flags.writeable = False
    return views


def assign_weights(variables: Mapping[str, Variable], values: object) -> None:
    """All of them, or none."""
    if not isinstance(values, Mapping):
        raise InputError(
            f"set_weights takes a dict of arrays, named as in `model.weights`, got {type(values).__name__}."
        )
    arrays = {}
    for name, value in values.items():
        if name not in variables:
            similar = difflib.get_close_matches(str(name), variables)
            advice = f"Similar names: {similar}." if similar else "`model.weights` has their names."
            raise InputError(f"the model has no weight named {name!r}. {advice}")
        held = variables[name].content.array
        arrays[variables[name]] = exact_copy("weight", value, TensorSpec(name, held.shape, held.dtype))
    assign(arrays)
