"""A loaded model and its layers, with the attributes that Keras gives them."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kernlet.engine.context import CONTEXT
from kernlet.formats.damage import blame_file
from kernlet.formats.files import File
from kernlet.formats.keras.files.architecture import read_weights
from kernlet.formats.keras.files.loading import with_weights
from kernlet.formats.keras.network import trace_at_any_size
from kernlet.formats.keras.registry import is_operation, traits_of
from kernlet.formats.keras.source import layers
from kernlet.formats.keras.source.models import chosen
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.symbolic import Input, Symbolic, symbols_in
from kernlet.formats.keras.source.tensors import TensorShape, for_user, from_user
from kernlet.formats.keras.structure import Layer, flatten, references_in
from kernlet.formats.keras.subgraph import select
from kernlet.formats.keras.training import PASS, Pass, is_training, note_model, passing, role_in
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque
from kernlet.formats.keras.weights.orders import places_in_order, weights_in_order
from kernlet.formats.keras.weights.stored import undecided
from kernlet.formats.options import Options
from kernlet.graph.parameters import Variable
from kernlet.keras.storing import check_may_write, of_loaded, write_weights
from kernlet.keras.training import Compiling
from kernlet.keras.weights import Weight, assign_all, list_weights
from kernlet.model import core
from kernlet.model.training import LayerHandle, root_of
from kernlet.runtime.model.outputs import Outputs
from kernlet.runtime.model.strings import encoded, is_text
from kernlet.support.errors import UnsupportedError
from kernlet.train.batches import conformed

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
            part.is_spliced = True
            found = part(_one_or_all([sources[x.name] for x in part.inputs]))
        vars(self).update(vars(found))
        return getattr(self, member)


def _one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _bare(root: Layer) -> Layer:
    """A copy without weights."""
    holders = (x for layer in root.walk() for x in (layer.weights, layer.variables))
    return copy.deepcopy(root, {id(x): {} for x in holders})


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

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(
            f"{self.name!r} cannot be called apart from its loaded model. Build on a part of that, such as "
            "keras.Model(model.input, model.layers[-2].output)."
        )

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

    def set_weights(self, weights: Iterable[Any]) -> None:
        assign_all(self.weights, weights, self.name)

    @property
    def trainable(self) -> bool:
        return self._layer.trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        LayerHandle(self._layer).trainable = value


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


class LoadedModel(Compiling, _Strict):
    is_spliced = False  # it is a part that a model in code starts with, and whose layers that lists
    _thaws_graph = True

    def __init__(
        self, open_model: Callable[..., core.Model], whole: "LoadedModel | None" = None, **options: Any
    ) -> None:
        self._open, self._whole, self._options = open_model, whole or self, options

    @cached_property
    def _model(self) -> core.Model:
        """A part has the weights of the whole, and is frozen where that is."""
        model = self._open(**self._options)
        if self._whole is not self and (saved := core.network_of(model).saved):
            core.executables_of(model).leave_store()
            for own, original in zip(saved[0].walk(), self._whole.saved[0].walk(), strict=True):
                own.variables, own.made_by = original.variables, original
        return model

    def _model_for(self, first_inputs: Callable[[], Any]) -> core.Model:
        self._before_change()
        return self._model

    def _before_change(self) -> None:
        core.executables_of(self._whole._model).leave_store()

    def as_layer(self) -> "Loaded":
        """The script shares one. Each run makes its own."""
        return Loaded(self) if RUN.get() else self._layer

    @cached_property
    def _layer(self) -> "Loaded":
        return Loaded(self)

    def save(self, filepath: Any, overwrite: bool = True) -> None:
        check_may_write(filepath, overwrite)
        self._as_it_is().save(filepath)

    def save_weights(self, filepath: Any, overwrite: bool = True) -> None:
        self._check_is_whole()
        write_weights(of_loaded(self.saved[0]), self.saved[1], filepath, overwrite)

    def _check_is_whole(self) -> None:
        if self._whole is not self:
            raise UnsupportedError(
                "a part of a model has no file of weights. Ask the whole one, or `save` it."
            )

    def _as_model(self) -> core.Model:
        """For `export`."""
        return self._model

    def _as_it_is(self) -> core.Model:
        for layer in root_of(core.network_of(self._model)).walk():
            layer.trainable = (layer.made_by or layer).trainable
        return self._model

    @property
    def _is_graph(self) -> bool:
        return core.network_of(self._model).saved is None

    @property
    def trainable(self) -> bool:
        return self._thaws_graph if self._is_graph else self._whole.saved[0].trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        if self._is_graph:
            self._thaws_graph = value
        elif self._whole is self:
            self._model.trainable = value
        else:
            self._whole.saved[0].trainable |= bool(value)
            for layer in self.layers:
                layer.trainable = value

    def weights_in(self, layer: Layer) -> list[Weight]:
        """Only a trace shows which weights a class of the user's trains."""
        (root, version), network = self._whole.saved, core.network_of(self._whole._model)
        with passing(Pass()) as done:
            note_model(root, version)
            if any(is_opaque(x) and x.weights for x in layer.walk()):
                trace_at_any_size(network)
        paths = {variable: path for path, variable in network.variables.items()}
        found = {}
        for inner, name in places_in_order(layer, version):
            variable = inner.variables.get(name) or Variable(f"{inner.name}/{name}", inner.weights[name])
            role = done.roles.get(variable) or role_in(inner, name, done.owners[inner])
            found[variable] = Weight(paths.get(variable, variable.name), variable, role, self._before_change)
        return list(found.values())

    def set_weights(self, weights: Iterable[Any]) -> None:
        assign_all(self.weights, weights, self.name)

    def opened(self) -> "LoadedModel":
        self._model  # noqa: B018  # so that a fault shows now
        return self

    def cut(self, inputs: list[str] | None, outputs: list[str]) -> "LoadedModel":
        return LoadedModel(
            self._open, self._whole, **self._options | {"inputs": inputs, "outputs": _one_or_all(outputs)}
        )

    def load_weights(self, filepath: Any, *, trained_with: str | None = None) -> None:
        """An architecture is opened anew, as its weights show which Keras it is for."""
        self._check_is_whole()
        if "_model" in vars(self) and "weights" not in self._options:
            return self._replace_weights(filepath)
        options = self._options | {"weights": filepath, "trained_with": trained_with}
        flags = [x.trainable for x in self.saved[0].walk()] if "_model" in vars(self) else []
        self._model, self._options = self._open(**options), options
        for layer, flag in zip(self.saved[0].walk() if flags else (), flags, strict=False):
            layer.trainable = flag
        Record.edits += 1  # for the models that are built on it
        return None

    def _replace_weights(self, filepath: Any) -> None:
        (root, version), file = self.saved, File(Path(filepath))
        if Path(filepath).suffix == ".keras" and not version.saves_keras_3_config:
            raise UnsupportedError(
                f"weights of Keras {version.release} may be converted in a .keras file. Use load_model."
            )
        with blame_file(f"cannot read {file.label}"):
            ways = with_weights(_bare(root), version, read_weights(file, file))
        if len(ways) > 1:
            raise undecided(root)
        twins = dict(zip(root.walk(), ways[0].walk(), strict=True))
        for layer, twin in twins.items():
            if layer.weights.keys() != twin.weights.keys():
                raise UnsupportedError(
                    f"the file names the weights of {layer.name!r} in another way. Use load_model."
                )
        places = {x: (twins[layer], name) for layer in twins for name, x in layer.variables.items()}
        weights = [x for x in self.weights if x.variable in places]
        assign_all(weights, [Layer.array(*places[x.variable]) for x in weights], self.name)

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
        return self._with_bytes(self._model.predict(conformed(x, self._model.inputs), size))

    def predict_on_batch(self, x: Any) -> Any:
        return self._with_bytes(self._model.predict(conformed(x, self._model.inputs)))

    def _with_bytes(self, results: Any) -> Any:
        """For strings, as in Keras."""
        if isinstance(results, tuple):
            return Outputs(
                list(map(self._with_bytes, results)), core.network_of(self._model).output_names, {}
            )
        return encoded(results) if results.dtype == object else results

    def __call__(self, x: Any, training: bool | None = None) -> Any:
        if symbols_in(x) or RUN.get():
            return self.as_layer()(x, **{} if training is None else {"training": training})
        if training:
            self._before_change()
        if CONTEXT.get().trace is not None:
            return self._model(conformed(x, self._model.inputs), training)
        if training:
            tensors = flatten(self._model(conformed(x, self._model.inputs), training=True))
            results = tuple(map(np.array, tensors)) if len(tensors) > 1 else np.array(tensors[0])
        else:
            results = self.predict_on_batch(x)
        if isinstance(results, tuple):
            return Outputs([y.view(Result) for y in results], tuple(x.name for x in self._model.outputs), {})
        return results.view(Result)

    def traced(self, x: Any) -> Any:
        """As a part of a model that is built in code."""
        if PASS.get():
            self._before_change()
        if is_training() and self._is_graph and self.trainable:
            raise UnsupportedError(
                f"{self.name!r} is a graph, which cannot be trained. Set its `trainable` to False."
            )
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
        listed, root = _members(self._whole, self._whole.saved[0], ""), self._whole.saved[0]
        if self._whole is self:
            return listed
        assert root.wiring
        inputs, outputs = (tuple(flatten(self._options[key] or [])) for key in ("inputs", "outputs"))
        wiring, starts, _ = select(root.wiring, Options(inputs=inputs or None, outputs=outputs))
        needed = {*(call.layer.name for call in wiring.calls), *(tap.path[0][0] for tap in starts.values())}
        return [
            x for x in listed if x.name in needed and (x._layer.kind == "InputLayer" or x.name not in inputs)
        ]

    def get_layer(self, name: str | None = None, index: int | None = None) -> LoadedLayer:
        return chosen(self.layers, name, index)

    def get_weights(self) -> list[np.ndarray[Any, Any]]:
        return weights_in_order(*self.saved) if self._whole is self else [x.numpy() for x in self.weights]

    def count_params(self) -> int:
        if self._whole is self:
            return core.network_of(self._model).root.parameters
        return sum(array.size for array in self.get_weights())


def _weights_of(model: LoadedModel) -> list[Weight]:
    if model._whole is model:
        return [] if model._is_graph else model.weights_in(model.saved[0])
    return [x for layer in model.layers for x in layer.weights]


list_weights(LoadedModel, _weights_of)
list_weights(LoadedLayer, lambda layer: layer._model.weights_in(layer._layer))


class Loaded(layers.Layer):
    """A loaded model as a layer of one that is built in code. It keeps its own weights."""

    def __init__(self, model: LoadedModel) -> None:
        name = re.sub("[/:]", "_", model._options["outputs"]) if model.is_spliced else model.name
        vars(self).update(model=model, name=name)
        self._kernlet.may_be_renamed = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.model, name, value) if name == "trainable" else super().__setattr__(name, value)

    trainable = property(lambda self: self.model.trainable)

    def call(self, inputs: Any) -> Any:
        return self.model.traced(inputs)
