"""`Layer` and `Lambda`, as the user's code knows them."""

import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any, Self

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras import structure, training
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.source.names import default_name
from kernlet.formats.keras.source.records import Recipe, Record, Weight, is_drawn
from kernlet.formats.keras.source.runs import RUN, SKETCH, sketching
from kernlet.formats.keras.source.spelling import saved_penalty
from kernlet.formats.keras.source.symbolic import Node, connect, symbols_in
from kernlet.formats.keras.source.tensors import TensorShape, for_user, from_user
from kernlet.formats.keras.structure import flatten
from kernlet.formats.masked import as_mask, mask_of, with_mask
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError

LABELS = ("name", "_name", "trainable")  # attributes that do not change what a layer computes


class _KeepsRecipes(ABCMeta):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        given, is_inner = map_leaves(lambda x: x, (arguments, keywords)), RUN.get() is not None
        with sketching():
            layer = super().__call__(*arguments, **keywords)
        if isinstance(layer, Layer) and layer._kernlet.run is SKETCH:
            layer._kernlet.recipe = Recipe(given[0], given[1], [], is_inner)
        return layer


class Layer(metaclass=_KeepsRecipes):
    _kernlet: Record
    name, trainable, built, supports_masking, input_spec = "layer", True, False, False, None
    dtype = compute_dtype = variable_dtype = "float32"

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        vars(self := super().__new__(cls))["_kernlet"] = Record()
        return self

    def __init_subclass__(cls) -> None:
        cls._follow_build()

    @classmethod
    def _follow_build(cls) -> None:
        if not inspect.isfunction(own := vars(cls).get("build")):
            return

        @wraps(own)
        def build(self: Layer, *arguments: Any, **keywords: Any) -> Any:
            if not RUN.get():
                return self._build_ahead(*arguments, **keywords)
            with self._kernlet.busy():
                return own(self, *arguments, **keywords)

        cls.build = build  # type: ignore[method-assign]

    def __init__(self, *, name: str | None = None, trainable: bool = True, **others: Any) -> None:
        self.name, vars(self)["trainable"] = name or default_name(type(self).__name__), trainable
        if (regularizer := others.get("activity_regularizer")) is not None:
            self.activity_regularizer = regularizer

    def __setattr__(self, name: str, value: Any) -> None:
        record, value = self._kernlet, value.as_layer() if hasattr(type(value), "as_layer") else value
        if name == "trainable":
            for inner in self._inner_layers():
                inner.trainable = value
        if not RUN.get() and record.recipe and record.recipe.is_inner and name not in LABELS:
            raise UnsupportedError(
                f"setting the attribute {name!r} of a layer inside another is not implemented."
            )
        if isinstance(value, Tensor) and not record.was_called and is_drawn(value):
            raise UnsupportedError(f"{name!r} is drawn at random when the layer is made, and is not saved.")
        if arrived := list(layers_in(value)):
            held = set(map(id, layers_in(vars(self))))
            record.assigned |= {id(inner): record.tick() for inner in arrived if id(inner) not in held}
        if vars(self).get(name) is not value:
            record.attributes[name] = record.tick()
        record.track(name, value)
        record.note("__setattr__", name, value)
        super().__setattr__("name" if name == "_name" else name, value)

    def _inner_layers(self) -> Iterable[Any]:
        return layers_in(vars(self))

    @property
    def input(self) -> Any:
        return self._first_node().arguments[0]

    @property
    def output(self) -> Any:
        return self._first_node().results

    input_shape = property(lambda self: map_leaves(lambda x: x.shape, self.input))
    output_shape = property(lambda self: map_leaves(lambda x: x.shape, self.output))

    def _first_node(self) -> Node:
        if not self._kernlet.nodes:
            raise AttributeError(f"layer {self.name!r} has not been called on a keras.Input.")
        return self._kernlet.nodes[0]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}

    def build(self, input_shape: Any = None) -> None:
        if RUN.get():
            self.built = True
        else:
            self._build_ahead(input_shape)

    def _build_ahead(self, input_shape: Any = None) -> None:
        """When a script calls `build`. The layer's first call will do."""

    def call(self, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if _has_mask_rule(self) else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        batch, *others = input_shape
        with training.rehearsing():
            return TensorShape((batch, *self(zeros((1, *others), floatx())).shape[1:]))

    def add_loss(self, loss: Any = None, *arguments: Any, **keywords: Any) -> None:
        if self._may_add("add_loss", loss):
            training.add_loss(from_user(loss() if inspect.isfunction(loss) else loss))

    def add_metric(self, value: Any = None, name: str | None = None, *others: Any, **keywords: Any) -> None:
        if self._may_add("add_metric", value):
            training.once("add_metric").metrics[name or self.name] = asarray(from_user(value), floatx())

    def _may_add(self, method: str, value: Any) -> bool:
        if not RUN.get() or symbols_in(value):
            self._kernlet.untrainable = (
                f"{method} is not implemented here. Use it inside the `call` of a layer"
            )
            return False
        return training.PASS.get() is not None

    def add_weight(self, *arguments: Any, **keywords: Any) -> Any:
        """Keras 2 takes the name first, and Keras 1 and 3 take the shape."""
        is_named_first = bool(arguments) and isinstance(arguments[0], str | None)
        order = (
            ("name", "shape", "dtype", "initializer", "regularizer", "trainable", "constraint")
            if is_named_first
            else ("shape", "initializer", "dtype", "trainable", "autocast", "regularizer", "constraint")
        )
        given, record = dict(zip(order, arguments, strict=False)) | keywords, self._kernlet
        listed = given.get("shape")
        shape = tuple(
            map(int, listed if isinstance(listed, list | tuple) else [] if listed is None else [listed])
        )
        first = "glorot_uniform" if given.get("initializer") is None else given["initializer"]
        penalties = given.get("regularizer"), given.get("constraint")
        weight = Weight(
            given.get("name"), shape, given.get("trainable") is not False, record.tick(), first, *penalties
        )
        record.weights.append(weight)
        return weight.value(record.checked_run())

    add_variable = add_weight

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if symbols_in([arguments, keywords]):
            self._kernlet.nodes.append(node := connect(self, arguments, keywords))
            return node.results
        with self._kernlet.busy(), training.outside_training(keywords.get("training") is False):
            return self._apply(*arguments, **keywords)

    def _apply(self, /, *arguments: Any, **keywords: Any) -> Any:
        version, parameters = self._kernlet.checked_run().version, _parameters(self.call)
        if keywords.pop("training", None) and not training.is_training():
            raise UnsupportedError(f"layer {self.name!r} is called with training=True.")
        arguments, keywords = for_user(map_leaves(_autocast, (arguments, keywords)))
        given = dict(zip(parameters, arguments, strict=False)) | keywords
        first = arguments[0] if arguments else next(iter(keywords.values()))
        if not self.built:
            self._build(first, given)

        masks = keywords.pop("mask", None)
        masks = masks_of(first) if all(x is None for x in flatten(masks)) else masks
        tensors = [name for name, x in given.items() if any(isinstance(y, Tensor) for y in flatten(x))]
        offered = {f"{name}_mask": masks_of(given[name]) for name in tensors if version.saves_keras_ops}
        if "mask" in given or len(tensors) == 1 or version.masks_calls_with_several_tensors:
            offered["mask"] = masks
        offered["training"] = training.is_training()
        taken = {*keywords, *list(parameters)[: len(arguments)]}
        wanted = set(parameters)
        if takes_any_keyword(self.call) and not (version.saves_keras_ops or version.is_multi_backend):
            wanted |= {"training"} if masks is None else {"training", "mask"}
        keywords |= {name: x for name, x in offered.items() if name in wanted - taken}
        self._kernlet.was_called = True
        with training.outside_training(given.get("training") is False):
            result = self.call(*arguments, **keywords)
        if training.PASS.get() and (regularizer := vars(self).get("activity_regularizer")) is not None:
            settings = {"activity_regularizer": saved_penalty(regularizer, version)}
            training.note_activity(structure.Layer(self.name, "", settings), flatten(from_user(result)))
        return self._masked(result, first, masks)

    def _build(self, first: Any, given: dict[str, Any]) -> None:
        """Keras 3 gives each `NAME_shape` the shape of the argument NAME."""
        names = list(_parameters(self.build))
        if len(names) > 1:
            self.build(**{x: _shapes_of(given.get(x.removesuffix("_shape"))) for x in names})
        else:
            self.build(*[_shapes_of(first)][: len(names)])
        self.built = True

    def _masked(self, result: Any, inputs: Any, masks: Any) -> Any:
        """A mask that an inner layer gave it stays."""
        outputs = flatten(result)
        if not _has_mask_rule(self) or all(mask_of(y) is not None for y in outputs):
            return result
        pairs = zip(outputs, flatten(from_user(self.compute_mask(inputs, masks))), strict=False)
        masked = {id(y): with_mask(y, as_mask(mask)) for y, mask in pairs if isinstance(y, Tensor)}
        return for_user(map_leaves(lambda y: masked.get(id(y), y), result))


class Lambda(Layer):
    def __init__(
        self, function: Any, output_shape: Any = None, mask: Any = None, arguments: Any = None, **others: Any
    ) -> None:
        super().__init__(**others)
        self.function, self.mask, self.arguments = function, mask, arguments or {}

    def call(self, inputs: Any, mask: Any = None) -> Any:
        offered = {"mask": mask, "training": training.is_training()}
        wanted = offered.keys() & _parameters(self.function)
        return self.function(inputs, **self.arguments | {name: offered[name] for name in wanted})

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask


def layers_in(value: Any) -> Iterator[Layer]:
    """Those that Keras tracks when it becomes an attribute."""
    if isinstance(value, Layer):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from layers_in(item)


def _has_mask_rule(layer: Layer) -> bool:
    return layer.supports_masking or type(layer).compute_mask is not Layer.compute_mask


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(x.kind is x.VAR_KEYWORD for x in inspect.signature(function).parameters.values())


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.items()
    return {name: x for name, x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}


def _autocast(x: Any) -> Any:
    x = asarray(x) if hasattr(type(x), "__array_interface__") and not isinstance(x, Tensor | float) else x
    if not isinstance(x, Tensor) or x.dtype.kind != "f" or x.dtype == floatx():
        return x
    return with_mask(as_floatx(from_user(x)), mask_of(x))


def _shapes_of(nested: Any) -> Any:
    """A layer is built before the batch is known."""
    return map_leaves(
        lambda x: TensorShape((None, *x.shape[1:])[: x.ndim]) if isinstance(x, Tensor) else x, nested
    )


def masks_of(nested: Any) -> Any:
    masks = for_user(map_leaves(mask_of, nested))
    return None if all(x is None for x in flatten(masks)) else masks
