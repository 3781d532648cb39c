"""`Model` and `Sequential`, with what a script does to them: `load_weights`, `predict` and the rest."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.trees import map_leaves
from kernlet.formats.damage import blame_code, blame_file
from kernlet.formats.files import File
from kernlet.formats.keras.files.architecture import read_weights
from kernlet.formats.keras.source import built, models
from kernlet.formats.keras.source.configs import leaves_of
from kernlet.formats.keras.source.layers import Lambda, Layer
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.symbolic import Input, Symbolic, substituted, symbols_in
from kernlet.formats.keras.source.weights import has_weights
from kernlet.formats.keras.structure import flatten
from kernlet.formats.options import Options, parse_trained_with
from kernlet.graph.core import Array
from kernlet.keras.loaded import LoadedModel, Symbol
from kernlet.model import core
from kernlet.model.opening import Opened
from kernlet.support.errors import InputError, UnsupportedError

MOST_SHAPES = 8  # for which a model that declares no input stays compiled


# It is added here because it needs all the other stand-ins, and only a script may call it.
Layer.set_weights = built.set_weights  # type: ignore[attr-defined]


class _Runnable(NamedTuple):
    model: LoadedModel
    outputs: Any

    def nested(self, results: Any) -> Any:
        """As the model's code gives them."""
        flat = results if isinstance(results, tuple) else [results]
        return substituted(self.outputs, dict(zip(symbols_in(self.outputs), flat, strict=True)).__getitem__)


class Model(models.Model):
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

    def reset_states(self) -> None:
        for runnable in self._kernlet.compiled[1].values():
            runnable.model.reset_states()

    def get_weights(self) -> list[Array]:
        return [array for x in leaves_of(self) if has_weights(x) for array in Layer.get_weights(x)]

    def count_params(self) -> int:
        return sum(array.size for array in self.get_weights())

    def summary(self, *arguments: Any, **keywords: Any) -> None:
        print(f"Model {self.name!r}")
        for layer in getattr(self, "layers", ()):
            print(f"  {layer.name:32} {type(layer).__name__:28} {getattr(layer, 'output_shape', '')}")

    inputs = property(lambda self: flatten(self.input))
    outputs = property(lambda self: flatten(self.output))

    def _runnable(self, x: Any) -> _Runnable:
        record = self._kernlet
        is_whole = record.graph and models.is_connected(self)
        key = None if is_whole else repr(map_leaves(_signature, _as_arrays(x)))
        if record.compiled[0] != Record.edits or key not in record.compiled[1]:
            whole = self if is_whole else Model(inputs := _inputs_like(x), self(inputs), name=self.name)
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
        return super().add(Lambda(layer.traced, name=layer.name))


@blame_code()
def _compiled(model: Model) -> core.Model:
    return core.Model(Opened.of(built.network_of(model, Options())))


def _input_and_mode(inputs: Any, training: bool | None = False, **others: Any) -> tuple[Any, bool | None]:
    if given := [key for key, value in others.items() if value is not None]:
        raise UnsupportedError(f"a model is called with the argument {given[0]!r}, which is not implemented.")
    return inputs, training


def _as_arrays(x: Any) -> Any:
    """A list of numbers or strings is one array."""
    if isinstance(x, dict):
        return {key: np.asarray(item) for key, item in x.items()}
    is_several = isinstance(x, list | tuple) and all(hasattr(item, "shape") for item in x)
    return type(x)(map(np.asarray, x)) if is_several else np.asarray(x)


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
