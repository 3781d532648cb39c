"""The Python API that the manual shows, as lines for a pin."""

import ast
import importlib
import inspect
import sys
from pathlib import Path

import numpy as np

import kernlet as kl
from tests.tiny_models import tiny

MODULES = [
    "kernlet",
    "kernlet.blas",
    "kernlet.blas.pipeline",
    "kernlet.blas.util",
    "kernlet.nn",
    "kernlet.random",
    "kernlet.tasks",
]
OUTSIDE_ALL = ["__array_api_version__", "__array_namespace_info__", "__version__", "tasks"]
NOT_PROMISED = {
    "kernlet.Backend": {
        *(
            "compile",
            "has_free_extents",
            "run",
            "dlpack_device",
            "from_dlpack",
            "to_dlpack",
        ),  # provisional, says docs/backends.md
        *("describe", "kernels", "name", "on_host", "small_work", "suits_auto"),
    },
    "kernlet.Tensor": {"node"},  # of the graph, which is provisional too
    "kernlet.blas.pipeline.Tensor": {"obj"},
    "kernlet.tasks.Box": {"centre", "height", "width"},
    **{f"kernlet.tasks.{name}": {"NAMES"} for name in ("Face", "Hand", "Pose")},
}
NO_CONSTRUCTOR = {"kernlet.Model", "kernlet.Tensor", "kernlet.tasks.Bodies"}  # only Kernlet makes these
# No program calls these by name. Python 3.14 adds the last to any class with annotations.
UNCALLED = {
    f"__{name}__"
    for name in ("del", "init", "new", "post_init", "repr", "getstate", "setstate", "annotate_func")
}


def lines():
    for name in MODULES:
        module = importlib.import_module(name)
        for member in {*module.__all__, *(OUTSIDE_ALL if module is kl else [])}:
            yield from _exported(f"{name}.{member}", getattr(module, member))
    for name, result in _results().items():
        yield from _members(name, type(result))


def _results():
    """Objects that programs are handed, whose classes have no public name."""
    model, x = kl.load(tiny("double_in_fours"), backend="reference"), np.ones((4, 3), np.float32)
    tensor = kl.asarray(x, device="reference")
    profile = kl.profile(lambda: tensor + 1)
    functions = kl.unique_all, kl.unique_counts, kl.unique_inverse
    return {
        "kernlet.Accelerator.one_arr": kl.Accelerator({"use_lib": "reference"}).one_arr,
        "kernlet.Model.inputs[0]": model.inputs[0],
        "kernlet.Model.outputs[0]": model.outputs[0],
        "kernlet.Model.profile's result": model.profile(x),
        "kernlet.Model.profile's result.steps[0]": model.profile(x).steps[0],
        "kernlet.finfo's result": kl.finfo(kl.float32),
        "kernlet.iinfo's result": kl.iinfo(kl.int32),
        "kernlet.memory's result": kl.memory(),
        "kernlet.profile's result": profile,
        "kernlet.profile's result.ops[0]": profile.ops[0],
        "kernlet.time's result": kl.time(lambda: None),
        **{f"kernlet.{function.__name__}'s result": function(tensor) for function in functions},
    }


def _exported(name, value):
    if not inspect.isclass(value):
        yield name + _signature(value) if callable(value) else name
    elif issubclass(value, Exception):
        yield name
        bases = value.__mro__[1:]
        yield from (
            f"{name} derives from {base.__name__}" for base in bases if base not in Exception.__mro__[1:]
        )
    else:
        yield name if name in NO_CONSTRUCTOR else name + _signature(value)
        yield from _members(name, value)


def _members(name, kind):
    if issubclass(kind, tuple):
        yield f"{name} unpacks as {', '.join(kind._fields)}"
    owners = [owner for owner in kind.__mro__ if owner.__module__.startswith("kernlet")]
    assert owners, f"{name} is no longer one of Kernlet's classes"
    names = {
        member
        for owner in owners
        for member in (*vars(owner), *inspect.get_annotations(owner), *_assigned_to_self(owner))
    }
    for member in names - UNCALLED - NOT_PROMISED.get(name, set()):
        value = inspect.getattr_static(kind, member, None)
        if member.startswith("_") and not (member.endswith("__") and _is_written_here(value)):
            continue
        if isinstance(value, staticmethod | classmethod):
            yield f"{name}.{member} needs no instance"
            yield f"{name}.{member}{_signature(getattr(kind, member))}"
        elif inspect.isfunction(value):
            is_operator = member.startswith("__") and not member.startswith(("__array", "__call", "__dlpack"))
            yield f"{name}.{member}" + ("" if is_operator else _signature(value, skip=1))
        else:
            yield f"{name}.{member}"
            if isinstance(value, property) and value.fset:
                yield f"{name}.{member} can be assigned"


def _is_written_here(function):
    """Which special methods a dataclass or a named tuple generates depends on Python's version."""
    if not inspect.isfunction(function):
        return False
    return Path(inspect.unwrap(function).__code__.co_filename).is_relative_to(Path(kl.__file__).parent)


def _assigned_to_self(kind):
    for definition in ast.parse(inspect.getsource(sys.modules[kind.__module__])).body:
        if isinstance(definition, ast.ClassDef) and definition.name == kind.__name__:
            for node in ast.walk(definition):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        yield name


def _signature(function, skip=0):
    """Without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[skip:]))


class _Name(str):
    __repr__ = str.__str__


def _default(value):
    """Spelled as an expression. A class or a function goes by its name, and a sentinel by its type's."""
    if value is inspect.Parameter.empty or not repr(value).startswith("<"):
        return value
    return _Name(getattr(value, "__name__", type(value).__name__))
