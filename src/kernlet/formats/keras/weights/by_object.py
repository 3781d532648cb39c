"""Weights in a TensorFlow checkpoint, which is a graph of Python's objects, joined by their attributes.

A model that is made of layers has those with weights as "layer_with_weights-0" and so on, and all of them as
"layer-0" and so on. A layer that is shared is one object, which several paths lead to.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, takewhile

from kernlet.formats.keras.registry import all_definitions, is_operation, traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.by_attribute import class_key, numbered
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight
from kernlet.graph.core import Array
from kernlet.support.errors import ModelFormatError, UnsupportedError

WEIGHTED = "layer_with_weights"
# What only training reads is known by its attributes: optimizers, random generators, and a lookup's counts.
TRAINING_STATE = (
    {"iter", "learning_rate"},
    {"_iterations"},
    {"_state_var"},
    {"lookup_table", "token_counts"},
    {"lookup_table", "idf_weights"},
)
METRIC = {"total", "count"}
LISTINGS = ("variables", "trainable_variables", "non_trainable_variables", "keras_api")  # a SavedModel's


@dataclass(eq=False, repr=False)
class Tracked:
    """A variable, or an object that may lead to some."""

    children: dict[str, "Tracked"] = field(default_factory=dict)
    name: str = ""  # a variable's own, as in "dense_1/kernel"
    read: Callable[[], Array] | None = None
    has_slots: bool = False

    @cached_property
    def array(self) -> Array:
        assert self.read
        return as_weight(self.read())

    @property
    def own(self) -> dict[str, "Tracked"]:
        return {name: x for name, x in self.children.items() if x.read}

    @property
    def is_for_training(self) -> bool:
        has_marks = any(marks <= self.children.keys() for marks in TRAINING_STATE)
        return self.has_slots or has_marks or self.own.keys() == METRIC

    def at(self, path: str) -> "Tracked | None":
        """Keras's layers keep some attributes private."""
        first, _, rest = path.partition("/")
        child = self.children.get(first) or self.children.get(f"_{first}")
        return child.at(rest) if child and rest else child

    def listed(self, stem: str) -> list["Tracked"]:
        names = takewhile(self.children.__contains__, (f"{stem}-{number}" for number in count()))
        return [self.children[name] for name in names]

    def weighted_layers(self) -> list["Tracked"]:
        return [x for x in self.listed(WEIGHTED) if x.has_weights()]

    def has_weights(self) -> bool:
        return any(x.read for _, x in self.walk())

    def walk(
        self, enters: Callable[["Tracked"], bool] = lambda item: True
    ) -> Iterator[tuple[str, "Tracked"]]:
        """Each object once, with the shortest path to it, but for those of training."""
        queue, seen = [("", self)], {self}
        for path, item in queue:
            if item.is_for_training:
                continue
            yield path, item
            for name, child in item.children.items() if enters(item) else ():
                if child not in seen and name not in LISTINGS:
                    seen.add(child)
                    queue.append((f"{path}/{name}" if path else name, child))


@dataclass
class WeightsByObject(StoredWeights):
    root: Tracked
    releases: Sequence[str] = ()

    def load(self, model: Layer, version: KerasVersion) -> list[Layer]:
        if is_opaque(model):  # only its code can tell which object it is
            _load_opaque(model, self.root)
            model.weights_by_member = True
        else:
            load_object(model, self._object_of(model))
        return [model]

    def _object_of(self, model: Layer) -> Tracked:
        """`tf.train.Checkpoint` has models as its attributes, under any names."""
        reached = self.root.walk(lambda item: not item.listed(WEIGHTED))
        models = {path: x for path, x in reached if x.listed(WEIGHTED)}
        if not models and any("_operations" in x.children for _, x in self.root.walk()):
            raise UnsupportedError("the checkpoint is of a Keras 3 model. Save its weights as .weights.h5.")
        if not models:
            raise misfit("it holds no Sequential or functional model")
        if len(models) == 1:
            return next(iter(models.values()))
        fitting = []
        for path, item in models.items():
            with suppress(ModelFormatError):
                load_object(deepcopy(model), item)
                fitting.append(path)
        if len(fitting) > 1:
            raise several(fitting)
        if not fitting:
            raise misfit(f"none of its models {list(models)} has such layers")
        return models[fitting[0]]


def misfit(problem: str) -> ModelFormatError:
    return ModelFormatError(
        f"the checkpoint does not fit the model: {problem}. Use the architecture that it was saved from."
    )


def several(paths: Sequence[str]) -> UnsupportedError:
    return UnsupportedError(
        f"the checkpoint holds several models that may be this one: {list(paths)}. "
        f"Name one after its path, as in 'ckpt-1#{paths[0]}'."
    )


def load_object(layer: Layer, item: Tracked) -> None:
    if is_opaque(layer):
        _load_opaque(layer, item)
    elif layer.wiring:
        _load_members(layer, item)
    elif not traits_of(layer.kind).vocabulary_dtype:  # whose tokens are never in a checkpoint
        _load_own(layer, item)
        for slot, inner in layer.wrapped.items():
            load_object(inner, item.at(slot) or Tracked())


def _load_opaque(layer: Layer, item: Tracked) -> None:
    layer.weights = {path: x.array for path, x in item.walk() if x.read}
    layer.weights_in_order, layer.tracked = len(layer.weights) < 2, item


def _load_own(layer: Layer, item: Tracked) -> None:
    traits, taken = traits_of(layer.kind), set()
    for name in weight_names(layer):
        paths = [name, f"cell/{name}", *(x for x, meant in traits.weight_aliases.items() if meant == name)]
        if not (found := next((x for x in map(item.at, paths) if x and x.read), None)):
            raise misfit(f"it has no {name} for layer {layer.name!r}")
        layer.weights[name] = found.array
        taken.add(found)
    if layer.wrapped:  # the rest may be theirs
        others = item.own
    else:
        others = {path: x for path, x in item.walk() if x.read and not path.startswith("states/")}
    if unused := [
        path for path, x in others.items() if x not in taken and path not in traits.repeated_weights
    ]:
        raise misfit(f"it has a {unused[0]} that layer {layer.name!r} does not take")


def _load_members(model: Layer, item: Tracked) -> None:
    members = [x for x in model.members if x.kind != "InputLayer"]
    firsts = {x.name: x for x in reversed(members)}  # a Sequential may hold one layer twice
    found = dict(_paired(model, [x for x in members if firsts[x.name] is x], item))
    for member in (x for x in members if firsts[x.name] in found):
        _check_class(member, found[firsts[member.name]])
        load_object(member, found[firsts[member.name]])


def _paired(model: Layer, members: list[Layer], item: Tracked) -> Iterator[tuple[Layer, Tracked]]:
    """By order, as in TensorFlow. Only the file shows which opaque layers have weights."""
    stored = item.weighted_layers()
    certain = [x for x in members if any(map(weight_names, x.walk()))]
    possible = [x for x in members if any(weight_names(y) or _may_have_weights(y) for y in x.walk())]
    for takers in (certain, possible):
        if len(takers) == len(stored):
            return zip(takers, stored, strict=True)
    # The places of all layers settle it. A Sequential may or may not count its input.
    places = item.listed("layer")
    for listed in (model.members, members):
        pairs = [(x, y) for x, y in zip(listed, places, strict=False) if y in stored]
        if len(listed) == len(places) and {*certain} <= {x for x, _ in pairs} <= {*possible}:
            return iter(pairs)
    raise misfit(f"{len(certain)} layers of {model.name!r} need weights, and it has them for {len(stored)}")


def _may_have_weights(layer: Layer) -> bool:
    return is_opaque(layer) and layer.kind != "Operation" and not is_operation(layer.kind)


def _check_class(layer: Layer, item: Tracked) -> None:
    """A kernel that fits may still be another kind of layer's, as its default name shows."""
    if "kernel" in weight_names(layer) and (kernel := item.at("kernel")):
        scope = kernel.name.rpartition("/")[0].rpartition("/")[2]
        if scope != layer.name and numbered(scope)[0] in _classes() - {class_key(layer.kind)}:
            raise misfit(f"it has {kernel.name!r} where the model has the {layer.kind} {layer.name!r}")


@cache
def _classes() -> set[str]:
    definitions = all_definitions(with_operations=False).items()
    return {class_key(kind) for kind, x in definitions if x.weights == ["kernel", "bias"]}
