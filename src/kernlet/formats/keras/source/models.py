"""`Model` and `Sequential`: subclassed, or built from layers."""

from typing import Any, TypeVar

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.interpreter import conformed
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.names import default_name
from kernlet.formats.keras.source.symbolic import (
    Input,
    InputLayer,
    Operation,
    Symbolic,
    evaluate,
    in_keras_order,
    symbols_in,
)
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.formats.keras.structure import flatten
from kernlet.formats.masked import mask_of, with_mask
from kernlet.support.errors import InputError, UnsupportedError

Item = TypeVar("Item", bound=Any)


class Model(Layer):
    layers: list[Any]

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: str | None = None, **others: Any
    ) -> None:
        if hasattr(type(self), "predict_step"):
            raise UnsupportedError("a predict_step of the model's own is not implemented.")
        inputs, outputs = others.pop("input", inputs), others.pop("output", outputs)
        is_functional = inputs is not None or outputs is not None
        super().__init__(
            name=name or default_name("Functional" if is_functional else type(self).__name__), **others
        )
        if is_functional:
            self.layers = _layers_between(inputs, outputs)
            self._kernlet.graph, self.built = (inputs, outputs), True

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if not self._kernlet.graph:
            raise InputError(f"{type(self).__name__} has no `call`.")
        sources, outputs = self._kernlet.graph
        given = flatten(from_user(inputs))
        if len(given) != len(flatten(sources)):
            raise InputError(f"{self.name!r} has {len(flatten(sources))} inputs, and is given {len(given)}.")
        if isinstance(inputs, dict) and not isinstance(sources, dict):
            given = [from_user(inputs[source.name]) for source in flatten(sources)]
        masks = flatten(from_user(mask)) if mask is not None and len(given) == 1 else map(mask_of, given)
        starts = {
            source.node: for_user(with_mask(conformed(x, declared(source.node.callee)), its_mask))
            for source, x, its_mask in zip(flatten(sources), given, masks, strict=True)
        }
        results = evaluate(outputs, starts, lambda node, values, named: node.callee(*values, **named))
        return results[0] if isinstance(results, list) and len(results) == 1 else results

    def compile(self, *arguments: Any, **keywords: Any) -> None:
        """It is for training."""

    def _build_ahead(self, input_shape: Any = None) -> None:
        self(inputs_of_shape(input_shape))

    @property
    def input(self) -> Any:
        return _single(self._kernlet.graph[0]) if self._kernlet.graph else super().input

    @property
    def output(self) -> Any:
        return _single(self._kernlet.graph[1]) if self._kernlet.graph else super().output

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        return chosen(self.layers, name, index)


class Sequential(Model):
    def __init__(self, layers: Any = (), name: str | None = None, trainable: bool = True) -> None:
        super().__init__(name=name, trainable=trainable)
        self.layers = []
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Any) -> None:
        record = self._kernlet
        record.note("add", layer)
        if isinstance(layer, InputLayer | Symbolic):
            record.graph = (source := getattr(layer, "output", layer)), source
            return
        if not self.layers and not record.graph and (source := implied_input(layer)) is not None:
            record.graph = source, source
        self.layers.append(layer)
        if record.graph:
            record.graph, vars(self)["built"] = (record.graph[0], layer(record.graph[1])), True

    def pop(self) -> None:
        record = self._kernlet
        record.note("pop")
        self.layers.pop()
        if record.graph:
            record.graph = record.graph[0], record.graph[1].node.arguments[0]

    def _build_ahead(self, input_shape: Any = None) -> None:
        if not self._kernlet.graph:
            x = source = inputs_of_shape(input_shape)
            for layer in self.layers:
                x = layer(x)
            self._kernlet.graph, vars(self)["built"] = (source, x), True

    def call(self, inputs: Any, mask: Any = None) -> Any:
        x = inputs if mask is None or not isinstance(inputs, Tensor) else with_mask(inputs, from_user(mask))
        for layer in self.layers:
            x = layer(x)
        return x


def is_connected(layer: Any) -> bool:
    """Whether it is a model whose layers are joined by its graph, and not by code of its own."""
    if not isinstance(layer, Model) or layer._kernlet.owner:
        return False
    return type(layer).call is Sequential.call or (
        type(layer).call is Model.call and bool(layer._kernlet.graph)
    )


def class_name(layer: Any) -> str:
    """As Keras files it."""
    is_plain = type(layer).__name__ == "Model" and type(layer).__module__.startswith("kernlet.")
    return "Functional" if is_plain else type(layer).__name__


def declared(layer: InputLayer) -> dict[str, Any]:
    return {"batch_shape": layer.shape, "dtype": layer.dtype}


def chosen(layers: list[Item], name: str | None, index: int | None) -> Item:
    if index is not None:
        return layers[index]
    if found := [layer for layer in layers if layer.name == name]:
        return found[0]
    raise InputError(f"the model has no layer {name!r}. It has {[layer.name for layer in layers]}.")


def inputs_of_shape(shape: Any) -> Any:
    if isinstance(shape, dict):
        return {key: inputs_of_shape(item) for key, item in shape.items()}
    if not shape:
        raise InputError("`build` needs the shape of the model's input, with its batch.")
    return (
        list(map(inputs_of_shape, shape)) if isinstance(shape[0], list | tuple) else Input(batch_shape=shape)
    )


def implied_input(layer: Any) -> Any:
    """That which the first layer of a script's Sequential declares."""
    recipe = getattr(getattr(layer, "_kernlet", None), "recipe", None)
    if isinstance(layer, Model) and layer._kernlet.graph and recipe:
        source = layer._kernlet.graph[0]
        return Input(**declared(source.node.callee)) if isinstance(source, Symbolic) else None
    given = recipe.keywords if recipe else {}
    if type(layer).__name__ == "Embedding":
        shape = given.get("input_shape") or (given.get("input_length") and [given["input_length"]])
    else:
        shape = given.get("input_shape") or (given.get("input_dim") and [given["input_dim"]])
    if not (shape or given.get("batch_input_shape")):
        inner = next((x for x in (recipe.arguments if recipe else ()) if isinstance(x, Layer)), None)
        return implied_input(inner) if type(layer).__name__ == "Bidirectional" else None
    whole = given.get("batch_input_shape") or [given.get("batch_size"), *(shape or ())]
    return Input(batch_shape=whole, dtype=given.get("dtype") if isinstance(given.get("dtype"), str) else None)


def _single(nested: Any) -> Any:
    return nested[0] if isinstance(nested, list | tuple) and len(nested) == 1 else nested


def _layers_between(inputs: Any, outputs: Any) -> list[Any]:
    if not all(isinstance(x, Symbolic) for x in flatten([inputs, outputs])):
        raise InputError("a model's inputs and outputs must be tensors that come of keras.Input.")
    sources = [x.node.callee for x in symbols_in(inputs)]
    if not all(isinstance(x, InputLayer) for x in sources):
        raise UnsupportedError("a model that is built in code must start at keras.Input.")
    layers = [x for x in in_keras_order(inputs, outputs) if not isinstance(x, Operation)]
    if missing := [x.name for x in layers if isinstance(x, InputLayer) and x not in sources]:
        raise InputError(f"the model's outputs need the input {missing[0]!r}, which is not among its inputs.")
    return layers
