"""The globals and modules that a Lambda may use. A file holds their names, and nothing of what they were."""

from collections.abc import Iterator
from typing import Any

from kernlet.formats.keras.lambdas.builtins import BUILTINS, PYTHON_2_BUILTINS
from kernlet.formats.keras.lambdas.program import Program
from kernlet.formats.keras.lambdas.supplied import ABSENT, Lookup, look_up, nothing
from kernlet.formats.keras.namespace import Function, Module, Namespace
from kernlet.support.errors import UnsupportedError

MODULES = {
    **dict.fromkeys(("tf", "tensorflow"), "tensorflow"),
    **dict.fromkeys(("K", "backend"), "keras.backend"),
    **dict.fromkeys(("np", "numpy"), "numpy"),
    "keras": "keras",
    "ops": "keras.ops",
    "layers": "keras.layers",
    "imagenet_utils": "keras.applications.imagenet_utils",  # in the code of each `preprocess_input`
    "math": "math",
}


def find_module(space: Namespace, name: str) -> Module:
    if (module := space.module(name)) is None:
        raise UnsupportedError(f"imports {name}, which Kernlet does not have")
    return module


def find_global(space: Namespace, name: str, is_python_2: bool, lookup: Lookup = nothing) -> Any:
    """The user's own come first: their `K` may be a number, and their `round` a function on tensors."""
    if (value := look_up(lookup, name)) is not ABSENT:
        return value
    builtins = PYTHON_2_BUILTINS if is_python_2 else BUILTINS
    if name in builtins:
        return builtins[name]
    if name in ("True", "False"):  # which Python 2 looks up
        return name == "True"
    if name in MODULES:
        return find_module(space, MODULES[name])
    raise UnsupportedError(f"reads the global {name}, which the file does not hold")


def find_function(lookup: Lookup, name: str, use: str = "calls") -> Function:
    """One of which Keras saved only the name."""
    if not isinstance(found := lookup(name.rpartition(">")[2]), Function):
        raise UnsupportedError(f"{use} {name!r:.80}, whose code the file does not hold")
    return found


def find_member(space: Namespace, module: Module, name: str) -> Any:
    try:
        return space.attribute(module, name)
    except UnsupportedError:
        raise UnsupportedError(f"needs {module.name}.{name}, which is not implemented") from None


def missing_names(space: Namespace, program: Program, lookup: Lookup = nothing) -> Iterator[str]:
    """Those in any branch. The attributes of other values than modules are checked when they are read."""
    imported: dict[str, Any] = {}  # by variable
    for inner in program.walk():
        top: Any = None  # of the stack, as far as it is known
        source: Any = None  # the module of a `from ... import`
        previous: Any = None
        for action, _, _, argument, _ in inner.instructions:
            value, top = top, None
            try:
                if action == "global":
                    top = find_global(space, argument, inner.is_python_2, lookup)
                elif action == "import":
                    source = None
                    top = source = find_module(space, argument)
                    if previous is None:  # `import a.b` gives a
                        top, source = find_module(space, argument.partition(".")[0]), None
                elif action == "shuffle":
                    top, source = (source, source) if argument == (0, 0) else (None, None)
                elif action == "attribute" and isinstance(value, Module):
                    top = find_member(space, value, argument)
                elif action in ("store", "store_cell"):
                    imported[inner.variables[argument]] = value
                elif action in ("load", "load_cell") and inner.variables[argument] not in inner.parameters:
                    top = imported.get(inner.variables[argument])
                elif action == "null":
                    top = value
            except UnsupportedError as problem:
                yield str(problem)
            previous = inner.constants[argument] if action == "constant" else None
