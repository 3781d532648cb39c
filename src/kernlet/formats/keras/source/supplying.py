"""The classes and functions of the user's file, as `custom` takes them."""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import copying_constants, watch
from kernlet.formats.agreement import are_same
from kernlet.formats.custom import blaming_function
from kernlet.formats.keras import structure
from kernlet.formats.keras.custom_objects import SuppliedClass, function_key, global_key
from kernlet.formats.keras.lambdas.supplied import UserFunction
from kernlet.formats.keras.source.built_in import BuiltIn, state_sizes_of
from kernlet.formats.keras.source.importing import Kind, Source
from kernlet.formats.keras.source.layers import Layer, takes_any_keyword
from kernlet.formats.keras.source.modules import StandIn, looked_up
from kernlet.formats.keras.source.runs import Run, running
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.formats.keras.source.weights import Names, assigned, names_in, role_of, slots_as_made
from kernlet.formats.keras.training import PASS, Pass, rehearsing
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import mask_of, with_mask
from kernlet.graph.core import Node
from kernlet.support.errors import InputError, KernletError, UnsupportedError

OWN_LOOP = "train_step", "test_step", "compute_loss", "compute_metrics"


def custom_from(path: Path) -> Any:
    source = Source(path)
    if isinstance(given := source.custom(), Mapping):
        return given
    if not source.kinds():
        raise InputError(
            f'{path} must define layers, or a dict such as custom = {{"scale": lambda x: x / 255}}.'
        )
    return _supplied(source)


class _Given(NamedTuple):
    objects: Mapping[str, Any]

    def kinds(self) -> dict[str, Kind]:
        items = self.objects.items()
        return {
            name: "class" if isinstance(x, type) else "function" if callable(x) else "value"
            for name, x in items
        }

    def value(self, name: str) -> Any:
        return self.objects[name]

    def is_own(self, function: Any) -> bool:
        return any(function is x for x in self.objects.values())


def custom_of(objects: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """From Keras's `custom_objects`."""
    return _supplied(_Given(objects))


def _supplied(source: Source | _Given) -> dict[str, Callable[..., Any]]:
    """Nothing of the source runs until the model asks for it."""
    found: dict[str, Callable[..., Any]] = {}
    for name, kind in source.kinds().items():
        saved_as = name.rpartition(">")[2]
        found[global_key(saved_as)] = _Global(source, name)
        if kind == "class":
            found[saved_as] = _Class(source, name)
        elif kind == "function":
            found[function_key(saved_as)] = _Function(source, name)
    return found


@dataclass(frozen=True)
class _Function:
    source: Source | _Given
    name: str

    def __call__(self, version: KerasVersion, /, *arguments: Any, **keywords: Any) -> Any:
        with as_user_code(self.name), running(Run(version)):
            return from_user(self.source.value(self.name)(*for_user(arguments), **for_user(keywords)))


@dataclass(frozen=True)
class _Global:
    """A value for Lambdas. Of the functions that a file imports, they get only those of the namespace."""

    source: Source | _Given
    name: str

    def __call__(self, version: KerasVersion) -> Any:
        item = self.source.value(self.name)
        with running(Run(version)), suppress(UnsupportedError):
            if (public := _public_name(item)) and (found := looked_up(public)) is not None:
                return found
        if not self._is_own_function(item):
            return item

        def call(*arguments: Any, **keywords: Any) -> Any:
            with as_user_code(self.name), running(Run(version)):
                return from_user(item(*for_user(arguments), **for_user(keywords)))

        return UserFunction(self.name, call, tuple(_parameters(item)))

    def _is_own_function(self, item: Any) -> bool:
        if not callable(item) or isinstance(item, type | StandIn | Layer):
            return False
        return isinstance(item, partial) or self.source.is_own(item)


def _public_name(item: Any) -> str:
    """If it may be one of the namespace's."""
    if isinstance(item, StandIn):
        return repr(item)
    if isinstance(item, type) and BuiltIn in item.__bases__:
        return f"keras.layers.{item.__name__}"
    if isinstance(item, ModuleType):
        return item.__name__.removeprefix("kernlet.")
    module = "numpy" if isinstance(item, np.ufunc) else getattr(item, "__module__", None)
    return f"{module}.{item.__name__}" if callable(item) and module in ("math", "numpy") else ""


def _parameters(function: Callable[..., Any]) -> Iterator[str]:
    with suppress(ValueError):  # some that are written in C have no signature
        yield from inspect.signature(function).parameters


class UserClass(SuppliedClass):
    """Makes its layer anew for each run."""

    @abstractmethod
    def _made(self, saved: structure.Layer) -> Layer: ...

    def _entry_point(self, layer: Layer, saved: structure.Layer) -> Callable[..., Any]:
        return layer

    def __call__(
        self, saved: structure.Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any
    ) -> Any:
        if version.predict_overrides_training:
            keywords.pop("training", None)

        def attempt(run: Run) -> tuple[Layer, Any]:
            with running(run):
                call = self._entry_point(layer := self._made(saved), saved)
                return layer, call(*for_user(arguments), **for_user(keywords))

        with as_user_code(saved.name):
            with rehearsing():
                blank, _ = attempt(Run(version))
            weights = assigned(blank, saved, names := names_in(blank, saved, version))
            if current := PASS.get():
                self._note_roles(current, blank, saved, names, version)
            results = structure.flatten(from_user(attempt(Run(version, weights))[1]))
            if not results or not all(isinstance(x, Tensor) for x in results):
                raise InputError(f"it must return tensors, got {results!r:.200}.")
        return [with_mask(x, mask_of(x)) for x in results]

    def _original(self, layer: Layer, saved: structure.Layer) -> Layer:
        """The one whose inner layers say what is frozen."""
        return layer

    def _note_roles(
        self, current: Pass, blank: Layer, saved: structure.Layer, names: Names, version: KerasVersion
    ) -> None:
        owners = current.owners.get(saved, ())
        check_trainable(blank, is_whole=len(owners) == 2 and getattr(owners[0], "kind", "") == saved.kind)
        for held in saved.variables.values():  # such as the totals of a metric
            current.roles.pop(held, None)
        slots, originals = slots_as_made(blank), slots_as_made(self._original(blank, saved))
        for slot, original in zip(slots, originals if len(originals) == len(slots) else slots, strict=True):
            if variable := saved.variables.get(names[id(slot.owner), slot.key]):
                current.roles[variable] = role_of(slot._replace(path=original.path), owners, version)

    def state_sizes(self, saved: structure.Layer, version: KerasVersion) -> list[Any]:
        with as_user_code(saved.name), running(Run(version)):
            return state_sizes_of(self._made(saved))


@dataclass(frozen=True)
class _Class(UserClass):
    source: Source | _Given
    name: str

    def __call__(
        self, saved: structure.Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any
    ) -> Any:
        """A notebook often defines a class again to load its model. That is harmless if both agree."""
        results = super().__call__(saved, version, *arguments, **keywords)
        for source, doubt in (
            self.source.rivals() if isinstance(self.source, Source) and not PASS.get() else ()
        ):
            try:
                others = UserClass.__call__(_Class(source, self.name), saved, version, *arguments, **keywords)
            except KernletError as problem:
                raise doubt from problem
            if not are_same(_nodes(results), _nodes(others)):
                raise doubt
        return results

    def _made(self, saved: structure.Layer) -> Layer:
        """What Keras adds to every config is left out for a constructor that cannot take it."""
        kind: type[Layer] = self.source.value(self.name)
        if not (isinstance(kind, type) and issubclass(kind, Layer)):
            raise UnsupportedError(f"{self.name} does not derive from a layer that is implemented.")
        config = {"name": saved.name, **copy.deepcopy(saved.settings)}
        if not takes_any_keyword(kind.__init__):
            unwanted = {"name", "trainable", "dtype"} - inspect.signature(kind.__init__).parameters.keys()
            config = {key: value for key, value in config.items() if key not in unwanted}
        return kind.from_config(config)


def check_trainable(layer: Layer, is_whole: bool) -> None:
    problem = layer._kernlet.untrainable
    if layer._kernlet.losses and not is_whole:
        problem = "`add_loss` on a model that is inside another is not implemented"
    if is_whole and (own := [name for name in OWN_LOOP if hasattr(type(layer), name)]):
        problem = f"a {own[0]} of the model's own is not implemented. Call add_loss in its `call`"
    if problem:
        raise UnsupportedError(f"cannot train {layer.name!r}: {problem}.")


def _nodes(results: list[Tensor]) -> list[Node]:
    return [x.node for x in (*results, *map(mask_of, results)) if x is not None]


@contextmanager
def as_user_code(name: str) -> Iterator[None]:
    """As in Keras's `predict`, what it reads is not watched. But the trace must know that it ran."""
    watch(id)
    with blaming_function(name), copying_constants():
        yield
