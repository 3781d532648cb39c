"""The functions of a SavedModel's Python object, which are called as `loaded(x)` and have no signature.

One that is chosen is written into the graph as a signature would have been: with its placeholders, its call,
and the nodes that restore and fill whatever it captures.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.dialect import NUMBERS
from kernlet.formats.tensorflow.files.checkpoint import VALUE
from kernlet.formats.tensorflow.files.messages import messages
from kernlet.formats.tensorflow.files.signatures import INIT_OP
from kernlet.formats.tensorflow.files.traces import Spec, Trace, inference_traces
from kernlet.formats.tensorflow.ops.resources import HANDLES
from kernlet.support.errors import UnsupportedError

CALL = "__call__"  # what `loaded(x)` runs
# Keras's own, which only `fit` and `save` call.
INTERNAL = ("call_and_return_all_conditional_losses", "_default_save_signature", "activity_regularizer_fn")
SCOPE = "__traced"  # of the nodes that are added
_FIELDS = {
    NUMBERS[dtype]: f"{field}_val"
    for dtype, field in zip(
        ("FLOAT", "DOUBLE", "INT32", "INT64", "BOOL", "STRING"),
        ("float", "double", "int", "int64", "bool", "string"),
        strict=True,
    )
}


def traced_functions(meta_graph: Any) -> dict[str, Trace]:
    """One that was traced for several kinds of input is there as "name:0", "name:1" and so on."""
    objects, found = meta_graph.object_graph_def, dict[str, Trace]()
    for child in objects.nodes[0].children if objects.nodes else ():
        if child.local_name not in INTERNAL:
            traces = inference_traces(objects, objects.nodes[child.node_id])
            found |= {child.local_name + f":{at}" * (len(traces) > 1): x for at, x in enumerate(traces)}
    return dict(sorted(found.items()))


def is_callable(meta_graph: Any) -> bool:
    children = (x.local_name for root in meta_graph.object_graph_def.nodes[:1] for x in root.children)
    return CALL in children or bool(keras_kind(meta_graph))


def keras_kind(meta_graph: Any) -> str:
    """If Keras 2 saved it: "sequential", "network", or for a subclass "model"."""
    identifier = "".join(root.user_object.identifier for root in meta_graph.object_graph_def.nodes[:1])
    return identifier.partition("_tf_keras_")[2]


def signature_of(trace: Trace) -> Any:
    def info(name: str, spec: Spec) -> dict[str, Any]:
        return {"name": name, "dtype": spec.message.dtype, "tensor_shape": spec.message.shape}

    return messages().Signature(
        inputs={key: info(_input(list(trace.inputs).index(key)), x) for key, x in trace.given.items()},
        outputs={key: info(f"{SCOPE}/call:{at}", x) for at, (key, x) in enumerate(trace.outputs.items())},
    )


def _input(place: int) -> str:
    return f"{SCOPE}/input_{place}"


class Writer:
    def __init__(self, meta_graph: Any, checkpointed: Callable[[], Sequence[Any]]) -> None:
        """`checkpointed` gives the checkpoint's objects, which have the numbers of the graph's."""
        self._meta_graph, self._checkpointed = meta_graph, cache(checkpointed)
        self._objects = meta_graph.object_graph_def
        self._functions = {x.signature.name: x for x in meta_graph.graph_def.library.function}
        self._captured: dict[int, str] = {}
        self._variables: set[str] = set()
        self._restores: list[str] = []
        self._initializers: list[str] = []

    def write(self, trace: Trace) -> None:
        for place, (key, spec) in enumerate(trace.inputs.items()):
            dtype, shape = spec.message.dtype, spec.message.shape
            if key in trace.defaults:
                self._constant(_input(place), trace.defaults[key], dtype)
            else:
                self._node(_input(place), "Placeholder", dtype={"type": dtype}, shape={"shape": shape})
        self._call(f"{SCOPE}/call", trace.function, *map(_input, range(len(trace.inputs))))
        self._meta_graph.saver_def.restore_op_name = self._node(f"{SCOPE}/restore", "NoOp", *self._restores)
        start = self._node(f"{SCOPE}/initialize", "NoOp", *self._initializers)
        self._meta_graph.signature_def[INIT_OP].outputs[INIT_OP].name = start

    def _node(self, name: str, op: str, /, *inputs: str, **attributes: Any) -> str:
        self._meta_graph.graph_def.node.add(name=name, op=op, input=inputs, attr=attributes)
        return name

    def _constant(self, name: str, value: Any, dtype: int = NUMBERS["STRING"]) -> str:
        """Of one element, or of a list of them."""
        if (field := _FIELDS.get(dtype)) is None:
            raise UnsupportedError(f"an argument of TensorFlow's dtype {dtype} has the default {value!r}.")
        items = [
            x.encode() if isinstance(x, str) else x for x in (value if isinstance(value, list) else [value])
        ]
        shape = {"dim": [{"size": len(items)}] * isinstance(value, list)}
        tensor = {"dtype": dtype, "tensor_shape": shape, field: items}
        return self._node(name, "Const", dtype={"type": dtype}, value={"tensor": tensor})

    def _call(self, name: str, function: str, *inputs: str) -> str:
        bound = map(self._capture, self._objects.concrete_functions[function].bound_inputs)
        return self._node(name, "StatefulPartitionedCall", *inputs, *bound, f={"func": {"name": function}})

    def _capture(self, number: int) -> str:
        """The node that stands for that object."""
        if number in self._captured:
            return self._captured[number]
        item, name = self._objects.nodes[number], f"{SCOPE}/object_{number}"
        self._captured[number] = name
        match kind := item.WhichOneof("kind"):
            case "constant":
                self._captured[number] = item.constant.operation
            case "asset":
                asset = self._meta_graph.asset_file_def[item.asset.asset_file_def_index]
                self._captured[number] = asset.tensor_info.name
            case "variable":
                self._variable(name, number, item.variable.name)
            case "resource":
                self._resource(name, number, item)
            case _:
                raise UnsupportedError(f"the function captures a {kind or 'new kind of object'}.")
        return self._captured[number]

    def _variable(self, name: str, number: int, label: str) -> None:
        """Variables may have one name, but nodes of one name would be one variable."""
        while not label or label in self._variables:
            label = f"{label}_{number}"
        self._variables.add(label)
        self._node(name, "VarHandleOp", shared_name={"s": label.encode()})
        if (key := self._keys(number).get(VALUE)) is None:
            raise damaged(f"its checkpoint has no value for variable {label!r}")
        self._restore(name, "AssignVariableOp", [key])

    def _resource(self, name: str, number: int, item: Any) -> None:
        """A table has a function that makes it, and one that fills it, unless the checkpoint does."""
        functions = {x.local_name: _only_trace(self._objects.nodes[x.node_id]) for x in item.children}
        if not (create := functions.get("_create_resource")):
            raise damaged("it does not say how a table is made")
        match [x for x in self._functions[create].node_def if x.op in HANDLES and not x.input]:
            case [handle]:  # which may be known by its node's name alone
                self._node(name, handle.op, **handle.attr)
            case _:
                self._call(name, create)
        if fill := functions.get("_initialize"):
            self._initializers.append("^" + self._call(f"{name}/initialize", fill))
        if key := next(iter(self._keys(number).values()), "").removesuffix("-keys").removesuffix("-values"):
            self._restore(name, "LookupTableImportV2", [f"{key}-keys", f"{key}-values"])

    def _keys(self, number: int) -> dict[str, str]:
        return {x.name: x.checkpoint_key for x in self._checkpointed()[number].attributes}

    def _restore(self, name: str, op: str, keys: list[str]) -> None:
        listed = self._constant(f"{name}/keys", keys), self._constant(f"{name}/parts", [""] * len(keys))
        self._node(read := f"{name}/read", "RestoreV2", self._constant(f"{name}/prefix", ""), *listed)
        values = (f"{read}:{place}" for place in range(len(keys)))
        self._restores.append("^" + self._node(f"{name}/restore", op, name, *values))


def _only_trace(item: Any) -> str:
    names = [*item.function.concrete_functions, item.bare_concrete_function.concrete_function_name]
    return str(names[0])
