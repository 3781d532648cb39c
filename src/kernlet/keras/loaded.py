"""A loaded model and its layers, with the attributes that Keras gives them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernlet.formats.keras.registry import is_operation, traits_of
from kernlet.formats.keras.source.models import chosen
from kernlet.formats.keras.source.symbolic import Input, Symbolic, operate, symbols_in
from kernlet.formats.keras.source.tensors import TensorShape, for_user, from_user
from kernlet.formats.keras.structure import Layer, flatten, references_in
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque
from kernlet.formats.keras.weights.orders import weights_in_order
from kernlet.model import core
from kernlet.runtime.model.outputs import Outputs
from kernlet.runtime.model.strings import encoded, is_text
from kernlet.support.errors import UnsupportedError

KERAS_BATCH_SIZE = 32


class Result(np.ndarray[Any, Any]):
    def numpy(self) -> np.ndarray[Any, Any]:
        return self.view(np.ndarray)


class Symbol(Symbolic):
    """A tensor of a loaded model, by the name that `inputs=` and `outputs=` take."""

    def __init__(self, model: "LoadedModel", name: str) -> None:
        self.model, self._name = model, name

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def shape(self) -> Any:
        return TensorShape(self.model.cut(None, [self.name]).output_shape)

    def __getattr__(self, member: str) -> Any:
        """The part of the model that gives it is opened only once more than its name is needed."""
        if member not in ("node", "index", "examples", "ndim", "dtype"):
            raise AttributeError(member)
        sources = {x.name: x for x in self.model.sources}
        if (found := sources.get(self.name)) is None:
            part = self.model.cut(None, [self.name])
            found = part(_one_or_all([sources[x.name] for x in part.inputs]))
        vars(self).update(vars(found))
        return getattr(self, member)


def _one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _with_last_axis(x: Any, shape: tuple[int | None, ...] | None) -> Any:
    return x[..., None] if isinstance(x, np.ndarray) and (shape or ())[x.ndim :] == (1,) else x


class _Strict:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"kernlet.keras does not have the attribute {name!r} of a model or a layer.")


class LoadedLayer(_Strict):
    def __init__(self, model: "LoadedModel", layer: Layer, path: str) -> None:
        self._model, self._layer, self._path, self.name = model, layer, path, layer.name

    def __getattr__(self, name: str) -> Any:
        """A script finds its stateful layers by `hasattr`, since Keras 3's models have no `reset_states`."""
        if name == "stateful":
            return any(x.settings.get("stateful") for x in self._layer.walk())
        if name in ("reset_state", "reset_states") and any(
            traits_of(x.kind).recurrent for x in self._layer.walk()
        ):
            return partial(self._model.reset_layer, self.name)
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<{self._layer.kind} name={self.name}>"

    @cached_property
    def output(self) -> Any:
        """That of its first call. Only tracing shows how many some layers give."""
        symbols = [Symbol(self._model, self._path)]
        with suppress(UnsupportedError):
            while _may_give_several(self._layer):
                self._model.cut(None, [name := f"{self._path}:{len(symbols)}"]).opened()
                symbols.append(Symbol(self._model, name))
        return _one_or_all(symbols)

    @property
    def output_shape(self) -> Any:
        return [x.shape for x in self.output] if isinstance(self.output, list) else self.output.shape

    @property
    def layers(self) -> list["LoadedLayer"]:
        return _members(self._model, self._layer, f"{self._path}/")

    def get_layer(self, name: str | None = None, index: int | None = None) -> "LoadedLayer":
        return chosen(self.layers, name, index)

    def get_weights(self) -> list[np.ndarray[Any, Any]]:
        return weights_in_order(self._layer, self._model.saved[1])


def _may_give_several(layer: Layer) -> bool:
    is_open = is_opaque(layer) or is_operation(layer.kind) or re.search("Lambda|Attention", layer.kind)
    return bool(is_open or layer.children or layer.settings.get("return_state"))


def _may_start_mask(layer: Layer) -> bool:
    return (
        layer.kind == "Masking"
        or layer.is_custom
        or bool(layer.settings.get("mask_zero") or layer.settings.get("mask"))
    )


def _members(model: "LoadedModel", owner: Layer, prefix: str) -> list[LoadedLayer]:
    if owner.wiring is None or any(x.kind == owner.kind and x.is_custom for x in owner.members):
        raise UnsupportedError(f"only the code of {owner.name!r} knows its layers.")
    return [LoadedLayer(model, x, prefix + x.name) for x in owner.listed_members]


class LoadedModel(_Strict):
    def __init__(self, open_model: Callable[..., core.Model], **options: Any) -> None:
        self._open, self._options = open_model, options

    @cached_property
    def _model(self) -> core.Model:
        return self._open(**self._options)

    def opened(self) -> "LoadedModel":
        self._model  # noqa: B018  # so that a fault shows now
        return self

    def cut(self, inputs: list[str] | None, outputs: list[str]) -> "LoadedModel":
        return LoadedModel(self._open, **self._options | {"inputs": inputs, "outputs": _one_or_all(outputs)})

    def load_weights(self, filepath: Any, *, trained_with: str | None = None) -> None:
        options = self._options | {"weights": filepath, "trained_with": trained_with}
        self._model = self._open(**options)
        self._options = options

    @property
    def saved(self) -> tuple[Layer, KerasVersion]:
        if (saved := core.network_of(self._model).saved) is None:
            raise UnsupportedError("a graph model has no layers.")
        return saved  # type: ignore[no-any-return]

    @property
    def name(self) -> str:
        return core.network_of(self._model).root.name

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        **others: Any,
    ) -> Any:
        """Where samples affect each other, they go in Keras's batches."""
        if unknown := others.keys() - {"max_queue_size", "workers", "use_multiprocessing"}:
            raise UnsupportedError(f"the argument {min(unknown)!r} of predict is not implemented.")
        if steps is not None and (steps, batch_size) != (1, None):
            raise UnsupportedError(
                "predict with `steps` is not implemented. Give it the samples that you want."
            )
        if steps:  # one batch
            return self.predict_on_batch(x)
        is_plain = batch_size is None and core.splits_freely(self._model)
        size = None if is_plain else batch_size or KERAS_BATCH_SIZE
        return self._with_bytes(self._model.predict(self._conformed(x), size))

    def predict_on_batch(self, x: Any) -> Any:
        return self._with_bytes(self._model.predict(self._conformed(x)))

    def _with_bytes(self, results: Any) -> Any:
        """For strings, as in Keras."""
        if isinstance(results, tuple):
            return Outputs(
                list(map(self._with_bytes, results)), core.network_of(self._model).output_names, {}
            )
        return encoded(results) if results.dtype == object else results

    def __call__(self, x: Any, training: bool | None = False) -> Any:
        if training:
            raise UnsupportedError("a call with training=True is not implemented.")
        if symbols_in(x):
            return operate(self.traced, x)
        if isinstance(results := self.predict_on_batch(x), tuple):
            return Outputs([y.view(Result) for y in results], tuple(x.name for x in self._model.outputs), {})
        return results.view(Result)

    def traced(self, x: Any) -> Any:
        """As a part of a model that is built in code."""
        results = flatten(self._model(from_user(x)))
        if any(y.ndim > 2 for y in results) and any(map(_may_start_mask, self.saved[0].walk())):
            raise UnsupportedError(
                f"the masks of {self.name!r} cannot go on to layers that are built in code."
            )
        return for_user(_one_or_all(results))

    @cached_property
    def sources(self) -> list[Symbolic]:
        """Its inputs, for layers that are built on it in code."""
        specs = self._model.inputs
        return [
            Input(batch_shape=x.shape, dtype="string" if is_text(x) else x.dtype, name=x.name) for x in specs
        ]

    def _conformed(self, x: Any) -> Any:
        """Keras takes a list for a single input too, and adds a last axis of 1 that an array lacks."""
        specs = self._model.inputs
        if len(specs) == 1 and isinstance(x, list | tuple) and len(x) == 1 and isinstance(x[0], np.ndarray):
            (x,) = x
        shapes = {spec.name: spec.shape for spec in specs}
        if isinstance(x, dict):
            return {key: _with_last_axis(item, shapes.get(key)) for key, item in x.items()}
        if isinstance(x, list | tuple) and len(x) == len(specs) > 1:
            return list(map(_with_last_axis, x, shapes.values()))
        return _with_last_axis(x, specs[0].shape)

    def reset_layer(self, name: str) -> None:
        """Its state, and those of the layers inside it."""
        state = self._model.state
        self._model.state = {
            key: np.zeros_like(x) if name in re.split("[/:]", key)[:-1] else x for key, x in state.items()
        }

    def reset_states(self) -> None:
        self._model.reset_state()

    def summary(self) -> None:
        self._model.summary()

    def compile(self, *arguments: Any, **keywords: Any) -> None:
        """It is for training."""

    @property
    def input_shape(self) -> Any:
        return _one_or_all([spec.shape for spec in self._model.inputs])

    @property
    def output_shape(self) -> Any:
        return _one_or_all([spec.shape for spec in self._model.outputs])

    @property
    def inputs(self) -> list[Symbol]:
        return [Symbol(self, spec.name) for spec in self._model.inputs]

    @property
    def outputs(self) -> list[Symbol]:
        if self._options.get("outputs"):
            return [Symbol(self, name) for name in flatten(self._options["outputs"])]
        wiring = self.saved[0].wiring
        assert wiring
        if any(x.call for x in wiring.outputs.values()) and self.saved[0].kind != "Sequential":
            raise UnsupportedError("an output of a shared layer's later call cannot be named.")
        ends = references_in(list(wiring.outputs.values()))
        return [Symbol(self, f"{x.layer}:{x.output}" if x.output else x.layer) for x in ends]

    input = property(lambda self: _one_or_all(self.inputs))
    output = property(lambda self: _one_or_all(self.outputs))

    @property
    def layers(self) -> list[LoadedLayer]:
        self._check_is_whole()
        return _members(self, self.saved[0], "")

    def get_layer(self, name: str | None = None, index: int | None = None) -> LoadedLayer:
        return chosen(self.layers, name, index)

    def get_weights(self) -> list[np.ndarray[Any, Any]]:
        self._check_is_whole()
        return weights_in_order(*self.saved)

    def count_params(self) -> int:
        self._check_is_whole()
        return core.network_of(self._model).root.parameters

    def _check_is_whole(self) -> None:
        if self._options.get("outputs"):
            raise UnsupportedError(
                "a part of a model does not list its layers or weights. Ask the whole one."
            )
