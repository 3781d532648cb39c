"""`Model` and `Sequential`, with what a script does to them: `load_weights`, `predict` and `fit`."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.damage import blame_code, blame_file
from kernlet.formats.detection import read
from kernlet.formats.files import File
from kernlet.formats.keras.files.architecture import read_weights
from kernlet.formats.keras.source import built, models
from kernlet.formats.keras.source.built_in import BuiltIn
from kernlet.formats.keras.source.configs import leaves_of
from kernlet.formats.keras.source.holding import hold, inside, is_held, variable_in
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.records import Record, Variable
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.supplying import check_trainable
from kernlet.formats.keras.source.symbolic import Input, Symbolic, substituted, symbols_in
from kernlet.formats.keras.source.weights import (
    has_weights,
    role_of,
    shape_of,
    slots_as_listed,
    slots_as_made,
)
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.support import has_training_mode
from kernlet.formats.keras.versions import NEWEST
from kernlet.formats.keras.writing.archive import archive_bytes
from kernlet.formats.options import Options, parse_trained_with
from kernlet.graph.core import Array
from kernlet.keras.adapting import adapt
from kernlet.keras.loaded import Loaded, LoadedLayer, LoadedModel, Symbol
from kernlet.keras.storing import check_may_write, of_built, write_weights
from kernlet.keras.training import Compiling
from kernlet.keras.weights import Weight, assign_all, check_is_outside_layers, list_weights
from kernlet.model import core
from kernlet.model.opening import Opened
from kernlet.model.saving import as_keras_3
from kernlet.model.training import root_of
from kernlet.support.errors import InputError, UnsupportedError

MOST_SHAPES = 8  # for which a model that declares no input stays compiled


def _is_new(record: Record) -> bool:
    return not record.awaits_file


def _weights_of(top: Layer) -> list[Weight]:
    """A layer that has none yet gets them from its initializers, unless its model has loaded a file."""
    check_is_outside_layers()
    hold(top, _is_new)
    found: dict[Any, Weight] = {}
    for leaf in leaves_of(top):
        version = leaf._kernlet.version or NEWEST
        for slot in slots_as_listed(leaf, version):
            if (variable := variable_in(slot)) is None:
                raise built.NoWeightsError(
                    f"the weights of {leaf.name!r} are not known. Call load_weights, with trained_with= "
                    "if the file does not say which Keras saved it."
                )
            path = f"{slot.owner.name}/{slot.name or 'variable'}"
            found[variable] = Weight(path, variable, role_of(slot, (top, leaf), version))
        found |= {x.variable: x for part in _loaded_in(leaf) for x in part.model.weights}
    return list(found.values())


def _loaded_in(top: Layer) -> list[Loaded]:
    return [x for leaf in leaves_of(top) for x in (leaf, *inside(leaf)) if isinstance(x, Loaded)]


def _get_weights(top: Layer) -> list[Array]:
    """Where a file may be read in several ways, they are those of the first."""
    check_is_outside_layers()
    if any(x._kernlet.loaded and not is_held(x) for x in leaves_of(top)) and not _loaded_in(top):
        return [array for x in leaves_of(top) if has_weights(x) for array in built.saved_weights(x)]
    return [x.numpy() for x in _weights_of(top)]


def _set_weights(top: Layer, weights: Iterable[Any]) -> None:
    if not RUN.get():
        hold(top)
        if _loaded_in(top) or (has_weights(top) and is_held(top)):
            return assign_all(_weights_of(top), weights, top.name)
    return built.set_weights(top, weights)


def _count_params(top: Layer) -> int:
    slots = {(id(x.owner), x.key): x for leaf in leaves_of(top) for x in slots_as_made(leaf)}
    return sum(math.prod(shape_of(x)) for x in slots.values()) + sum(
        x.model.count_params() for x in _loaded_in(top)
    )


def _attribute(layer: Layer, name: str) -> Any:
    """To the script, what `add_weight` gave is the weight as it is now, and not the blank run's zeros."""
    value = object.__getattribute__(layer, name)
    if type(value) is not Variable or RUN.get():
        return value
    keys = [str(key) for key, x in enumerate(layer._kernlet.weights) if x.number == value.weight.number]
    listed = _weights_of(layer) if keys else []
    return next((x for x in listed if x.variable is layer._kernlet.variables[keys[0]]), value)


# These are added here because they need all the other stand-ins, and only a script may call them.
list_weights(Layer, _weights_of)
Layer.__getattribute__ = _attribute  # type: ignore[method-assign, assignment]
BuiltIn.adapt = adapt  # type: ignore[attr-defined]
for _method in _get_weights, _set_weights, _count_params:
    setattr(Layer, _method.__name__.lstrip("_"), _method)


class _Runnable(NamedTuple):
    model: LoadedModel
    outputs: Any

    def nested(self, results: Any) -> Any:
        """As the model's code gives them."""
        flat = results if isinstance(results, tuple) else [results]
        return substituted(self.outputs, dict(zip(symbols_in(self.outputs), flat, strict=True)).__getitem__)


class _AddLoss(Layer):
    """For Keras 2's `model.add_loss(tensor)`. It passes on the model's output, which comes first."""

    def call(self, inputs: list[Any]) -> Any:
        self.add_loss(inputs[1:])
        return inputs[0]


class Model(Compiling, models.Model):
    """Of the tensors of one loaded model, `Model(inputs, outputs)` is a part of that."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        ends = [*arguments[:2], *(keywords[key] for key in ("inputs", "outputs") if key in keywords)]
        symbols = flatten(ends)
        if (
            cls is Model
            and symbols
            and all(isinstance(x, Symbol) and x.model is symbols[0].model for x in symbols)
        ):
            return symbols[0].model.cut(*([x.name for x in flatten(end)] for end in ends)).opened()
        return super().__new__(cls)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self._kernlet.graph and not isinstance(self, models.Sequential):
            vars(self)["layers"] = _spliced(self.layers)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "stop_training":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def add_loss(self, loss: Any = None, *arguments: Any, **keywords: Any) -> None:
        is_graph = not RUN.get() and self._kernlet.graph and isinstance(self.output, Symbolic)
        if not (is_graph and isinstance(loss, Symbolic)):
            return super().add_loss(loss, *arguments, **keywords)
        self._kernlet.losses.append(loss)
        Record.edits += 1
        return None

    def _inner_layers(self) -> Iterable[Any]:
        spliced = (x for x in flatten(vars(self).get("layers")) if isinstance(x, LoadedLayer))
        return [*super()._inner_layers(), *spliced]

    def _model_for(self, first_inputs: Callable[[], Any]) -> core.Model:
        record = self._kernlet
        x = None if record.graph and models.is_connected(self) else first_inputs()
        if record.trained[0] != Record.edits or record.trained[1] is not record.compiled[1].get(self._key(x)):
            whole = self._whole(x)
            for layer in dict.fromkeys([self, *inside(self)]):
                check_trainable(layer, is_whole=layer is self)
            _check_runs_once([x for x in _loaded_in(whole) if x.is_spliced])
            hold(whole, lambda record: True)
            if not all(map(is_held, leaves_of(whole))):
                self._runnable(x)  # which shows that every reading of its file computes the same
                built.settle(whole)
                hold(whole)
            record.trained = Record.edits, self._runnable(x)
        return record.trained[1].model._model  # type: ignore[no-any-return]

    def load_weights(
        self,
        filepath: Any,
        *,
        by_name: bool = False,
        skip_mismatch: bool = False,
        trained_with: str | None = None,
    ) -> None:
        """If the model declares no input, this waits for its first call, which makes its weights.

        Keras leaves a layer that it skips at random. Here, such a layer is refused when a result needs it.
        """
        file = File(Path(filepath))
        with blame_file(f"cannot read {file.label}"):
            weights = read_weights(file, file)
        self._kernlet.waiting = partial(
            built.load_weights, self, weights, parse_trained_with(trained_with), by_name
        )
        if self._kernlet.graph or self._kernlet.nodes:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        load, self._kernlet.waiting = self._kernlet.waiting, None
        if load:
            with blame_code():
                load()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if RUN.get():
            return super().__call__(*arguments, **keywords)
        if symbols_in([arguments, keywords]):
            results = super().__call__(*arguments, **keywords)
            self._stop_waiting()
            return results
        x, training = _input_and_mode(*arguments, **keywords)
        if training:
            self._model_for(lambda: x)
        try:
            runnable = self._runnable(x)
        except built.NoWeightsError:  # a call that only builds it
            return self(_inputs_like(x))
        return runnable.nested(runnable.model(x, training))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        **others: Any,
    ) -> Any:
        runnable = self._runnable(x)
        return runnable.nested(runnable.model.predict(x, batch_size, verbose, steps, **others))

    def predict_on_batch(self, x: Any) -> Any:
        runnable = self._runnable(x)
        return runnable.nested(runnable.model.predict_on_batch(x))

    def save(self, filepath: Any, overwrite: bool = True) -> None:
        """A loaded model inside it becomes a nested one."""
        check_may_write(filepath, overwrite)
        hold(whole := self._as_built(), _is_new)
        embedded: dict[Layer, Any] = {}
        for layer in (x for x in leaves_of(whole) if isinstance(x, Loaded) and not x.model._is_graph):
            saved = as_keras_3(layer.model._as_it_is())
            embedded[layer] = saved.entry, root_of(read(archive_bytes(saved)))
        _compiled(whole, embedded).save(filepath)

    def save_weights(self, filepath: Any, overwrite: bool = True) -> None:
        if _loaded_in(self):
            raise UnsupportedError(
                "a model around a loaded one has no file of weights. Use `save` and load_model."
            )
        if not _weights_of(self):
            raise InputError(f"{self.name!r} has no weights yet. Call it or `fit` it first.")
        version = next(filter(None, (x._kernlet.version for x in leaves_of(self))), NEWEST)
        write_weights(of_built(self, set()), version, filepath, overwrite)

    def _as_model(self) -> core.Model:
        """For `export`."""
        hold(whole := self._as_built(), _is_new)
        return _compiled(whole)

    def _as_built(self) -> "Model":
        """With the inputs of its first call, if it declares none."""
        record = self._kernlet
        if record.graph and models.is_connected(self):
            return self
        if not record.nodes:
            raise InputError(f"{self.name!r} has no weights yet. Call it or `fit` it first.")
        inputs = substituted(self.input, lambda x: Input(batch_shape=(None, *x.shape[1:]), dtype=x.dtype))
        if models.is_connected(self) and isinstance(inputs, Symbolic):
            return Sequential([inputs, *self.layers], self.name, self.trainable)
        return Model(inputs, self(inputs), name=self.name)

    def reset_states(self) -> None:
        for runnable in self._kernlet.compiled[1].values():
            runnable.model.reset_states()

    def summary(self, *arguments: Any, **keywords: Any) -> None:
        print(f"Model {self.name!r}")
        for layer in getattr(self, "layers", ()):
            kind = layer._layer.kind if isinstance(layer, LoadedLayer) else type(layer).__name__
            print(f"  {layer.name:32} {kind:28} {getattr(layer, 'output_shape', '')}")

    inputs = property(lambda self: flatten(self.input))
    outputs = property(lambda self: flatten(self.output))

    def _key(self, x: Any) -> str | None:
        is_whole = self._kernlet.graph and models.is_connected(self)
        return None if is_whole else repr(map_leaves(_signature, _as_arrays(x)))

    def _whole(self, x: Any) -> "Model":
        """With inputs like these, if it declares none."""
        if self._key(x) is not None:
            return Model(inputs := _inputs_like(x), self(inputs), name=self.name)
        if not self._kernlet.losses:
            return self
        tail = _AddLoss(name=f"{self.name}_loss")
        return Model(self.input, tail([self.output, *self._kernlet.losses]), name=self.name)

    def _runnable(self, x: Any) -> _Runnable:
        record, key = self._kernlet, self._key(x)
        if record.compiled[0] != Record.edits or key not in record.compiled[1]:
            whole = self._whole(x)
            if any(has_weights(layer) and not layer._kernlet.loaded for layer in leaves_of(whole)):
                hold(whole, lambda record: bool(self._choices) and _is_new(record))
            runnable = _Runnable(LoadedModel(partial(_compiled, whole)).opened(), whole.output)
            for layer in leaves_of(whole):
                layer._kernlet.resets[id(self)] = partial(runnable.model.reset_layer, layer.name)
            kept = (
                list(record.compiled[1].items())[1 - MOST_SHAPES :]
                if record.compiled[0] == Record.edits
                else []
            )
            record.compiled = Record.edits, dict([*kept, (key, runnable)])
        return record.compiled[1][key]  # type: ignore[no-any-return]


class Sequential(Model, models.Sequential):
    def add(self, layer: Any) -> None:
        if not isinstance(layer, LoadedModel):
            return super().add(layer)
        if not self.layers and not self._kernlet.graph:
            super().add(layer.sources[0])
        return super().add(layer.as_layer())


def _spliced(layers: list[Any]) -> list[Any]:
    """With the layers of a loaded model whose tensors it is built on, as Keras would list them."""
    listed = [y for x in layers for y in (x.layers if isinstance(x, Loaded) and x.is_spliced else [x])]
    return list(
        {x._layer if isinstance(x, LoadedLayer) else x: x for x in listed if not _repeats_input(x)}.values()
    )


def _check_runs_once(parts: list[Loaded]) -> None:
    """Each tensor of a loaded model is computed apart, so a layer before two of them runs twice."""
    counts = Counter(x for part in parts for layer in part.layers for x in layer._layer.walk())
    for layer, count in counts.items():
        if count > 1 and has_training_mode(layer) and (layer.trainable or not layer.weights):
            raise UnsupportedError(
                f"{layer.name!r} comes before several of the loaded model's tensors that are used here, "
                "and would act twice in training. Call one keras.Model(base.input, [those tensors]) instead."
            )


def _repeats_input(layer: Any) -> bool:
    return isinstance(layer, LoadedLayer) and layer._layer.kind == "InputLayer"


@blame_code()
def _compiled(model: Model, embedded: built.Embedded = built.NONE) -> core.Model:
    return core.Model(Opened.of(built.network_of(model, Options(), embedded)))


def _input_and_mode(inputs: Any, training: bool | None = None, **others: Any) -> tuple[Any, bool | None]:
    if given := [key for key, value in others.items() if value is not None]:
        raise UnsupportedError(f"a model is called with the argument {given[0]!r}, which is not implemented.")
    return inputs, training


def _as_arrays(x: Any) -> Any:
    """A list of numbers or strings is one array."""
    if isinstance(x, dict):
        return {key: _as_array(item) for key, item in x.items()}
    is_several = isinstance(x, list | tuple) and all(hasattr(item, "shape") for item in x)
    return type(x)(map(_as_array, x)) if is_several else _as_array(x)


def _as_array(x: Any) -> Any:
    """A tensor may be traced."""
    return x if isinstance(x, Tensor) else np.asarray(x)


def _signature(x: Array) -> tuple[tuple[int, ...], str]:
    if not x.ndim:
        raise InputError("a model's input needs an axis for its samples.")
    return x.shape[
        1:
    ], "string" if x.dtype.kind in "OSU" else "float32" if x.dtype.kind == "f" else x.dtype.name


def _inputs_like(x: Any) -> Any:
    def like(array: Array) -> Symbolic:
        shape, dtype = _signature(array)
        return Input(shape, dtype=dtype)

    return map_leaves(like, _as_arrays(x))
