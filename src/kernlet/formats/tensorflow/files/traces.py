"""Which of the traces of a saved `tf.function` run when it is called with its tensors alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kernlet.formats.tensorflow.files.arrays import shape_of

TRAINING = "training"


class Spec(NamedTuple):
    """A tensor among a function's arguments or results."""

    message: Any


class Opaque(NamedTuple):
    """A value that a signature cannot have, such as a ragged tensor."""

    kind: str | None


class Trace(NamedTuple):
    function: str
    inputs: dict[str, Spec]
    defaults: dict[str, Any]  # of the inputs that the caller leaves out
    outputs: dict[str, Spec]
    bound: list[int]  # the objects that follow its inputs

    @property
    def given(self) -> dict[str, Spec]:
        return {name: x for name, x in self.inputs.items() if name not in self.defaults}


def inference_traces(objects: Any, item: Any) -> list[Trace]:
    """TensorFlow runs the first trace that takes the inputs, so a later one may never run."""
    if item.HasField("function"):
        names, spec = list(item.function.concrete_functions), item.function.function_spec
    elif item.HasField("bare_concrete_function"):
        bare = item.bare_concrete_function
        names, spec = [bare.concrete_function_name], bare.function_spec
    else:
        return []
    parameters, defaults = _parameters(spec)
    if item.HasField("bare_concrete_function"):  # which keeps the values that it was traced with
        arguments = _arguments(objects.concrete_functions[names[0]], parameters)
        defaults = {name: x for name, x in arguments.items() if _is_plain(x)}
    for training in (None, False) if defaults.get(TRAINING, False) is None else (False,):
        wanted = defaults | {TRAINING: training}
        traces = (_trace(name, objects.concrete_functions[name], parameters, wanted) for name in names)
        if found := list(filter(None, traces)):
            return [x for at, x in enumerate(found) if not any(_covers(y, x) for y in found[:at])]
    return []


def _parameters(spec: Any) -> tuple[list[str], dict[str, Any]]:
    if not spec.HasField("fullargspec"):
        return [], {}
    described = {x.key: _decoded(x.value) for x in spec.fullargspec.named_tuple_value.values}
    names = described["args"]
    defaults = dict(zip(names[::-1], (described["defaults"] or [])[::-1], strict=False))
    return names[spec.is_method :], defaults | (described["kwonlydefaults"] or {})


def _arguments(saved: Any, parameters: list[str]) -> dict[str, Any]:
    if not saved.HasField("canonicalized_input_signature"):
        return {}
    positional, keywords = _decoded(saved.canonicalized_input_signature)
    names = [*parameters, *(f"args_{place}" for place in range(len(parameters), len(positional)))]
    return {**dict(zip(names, positional, strict=False)), **keywords}


def _trace(name: str, saved: Any, parameters: list[str], defaults: dict[str, Any]) -> Trace | None:
    """None if it is for other values of the arguments, or takes or gives more than plain tensors."""
    inputs, left_out = dict[str, Spec](), {}
    for parameter, value in _arguments(saved, parameters).items():
        leaves = list(_leaves(value, parameter))
        if parameter in defaults and not (value == (default := defaults[parameter]) and _is_plain(value)):
            if not (_is_scalar(value) and isinstance(default, int | float | str)):
                return None
            left_out[parameter] = default
        elif parameter not in defaults and not all(isinstance(x, Spec) for _, x in leaves):
            return None
        if isinstance(value, dict) and not inputs and len(leaves) == len(value):  # its keys say enough
            leaves = list(_leaves(value, ""))
        tensors = {key: x for key, x in leaves if isinstance(x, Spec)}
        if tensors.keys() & inputs.keys():
            return None
        inputs |= tensors
    results = [x for x in _leaves(_decoded(saved.output_signature), "") if x[1] is not None]
    if not all(isinstance(x, Spec) for _, x in results):
        return None
    outputs = {f"output_{key or 0}" if (key or "0")[0].isdecimal() else key: x for key, x in results}
    trace = Trace(name, inputs, left_out, outputs, list(saved.bound_inputs))
    return trace if trace.given and outputs and len(outputs) == len(results) else None


def _is_plain(value: Any) -> bool:
    return not any(isinstance(x, Opaque | Spec) for _, x in _leaves(value, ""))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Spec) and not shape_of(value.message.shape)


def _covers(one: Trace, other: Trace) -> bool:
    def takes(general: Any, special: Any) -> bool:
        wide, narrow = shape_of(general.shape), shape_of(special.shape)
        if wide is None or narrow is None or len(wide) != len(narrow):
            return wide is None and general.dtype == special.dtype
        return general.dtype == special.dtype and all(
            x in (None, y) for x, y in zip(wide, narrow, strict=True)
        )

    return one.given.keys() == other.given.keys() and all(
        takes(x.message, other.given[name].message) for name, x in one.given.items()
    )


def _decoded(value: Any) -> Any:
    """Tuples become lists, and named ones dicts. A dict is in the order in which TensorFlow flattens it."""
    match kind := value.WhichOneof("kind"):
        case "none_value":
            return None
        case "float64_value" | "int64_value" | "string_value" | "bool_value":
            return getattr(value, kind)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return Spec(getattr(value, kind))
        case "list_value" | "tuple_value":
            return list(map(_decoded, getattr(value, kind).values))
        case "dict_value":
            return {key: _decoded(x) for key, x in sorted(value.dict_value.fields.items())}
        case "named_tuple_value":
            return {x.key: _decoded(x.value) for x in value.named_tuple_value.values}
    return Opaque(kind)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """In the order of the function's own arguments and results."""
    if not isinstance(value, list | dict):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, f"{path}_{key}" if path else str(key))
