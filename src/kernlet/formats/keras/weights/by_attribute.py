"""Weights filed by attribute, as in .keras and .weights.h5: layers/lstm_1/cell/vars/0.

The layers of a list are filed by their class and a counter, not by their names.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.keras.registry import all_definitions, traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight
from kernlet.graph.core import Array, DType
from kernlet.support.errors import UnsupportedError

TRAINING_STATE = {"optimizer", "metrics", "compiled_metrics", "compile_metrics", "seed_generator"}
MEMBER_LISTS = ("layers", "pipeline_layers", "preprocessors")  # of a model, a Pipeline and a FeatureSpace

Tree: TypeAlias = dict[str, Any]  # groups by name, down to arrays


@dataclass
class WeightsByAttribute(StoredWeights):
    arrays: dict[str, Array]  # by path
    release: str = ""
    names_layers: bool = False

    def load(self, model: Layer, version: KerasVersion) -> list[Layer]:
        root: Tree = {}
        for path in filter(is_weight, self.arrays):
            *groups, leaf = _parts(path)
            tree = root
            for group in groups:
                tree = tree.setdefault(group, {})
            tree[leaf] = self.arrays[path]
        _Loader(version).load(model, root)
        return [model]


def as_tree(weights: dict[str, Array]) -> Tree:
    """An opaque layer's, as they were filed."""
    root: Tree = {}
    for name, array in weights.items():
        *groups, leaf = name.split("/")
        reduce(lambda tree, group: tree.setdefault(group, {}), [*groups, "vars"], root)[leaf] = array
    return root


def load_tree(layer: Layer, tree: Tree, version: KerasVersion) -> None:
    _Loader(version).load(layer, tree)


def is_weight(path: str) -> bool:
    *groups, leaf = _parts(path)
    return groups[-1:] == ["vars"] and leaf != "vars" and TRAINING_STATE.isdisjoint(groups)


def vocabulary_dtype(path: str) -> DType | None:
    """Of the layer at that path, if its class has a vocabulary."""
    key, _ = numbered(path)
    definitions = all_definitions(with_operations=False).items()
    dtypes = (item.vocabulary_dtype for kind, item in definitions if key.endswith(class_key(kind)))
    return next(filter(None, dtypes), None)


def _parts(path: str) -> list[str]:
    """As the latest Keras names them. Keras 2 wrote private names, and backslashes on Windows."""
    public = path.replace("_layer_checkpoint_dependencies", "layers")
    return [part.lstrip("_") for part in re.split(r"[/\\]", public)]


class _Loader:
    """Visits layers in the order in which Keras saved them. A shared one is stored only where first met."""

    def __init__(self, version: KerasVersion) -> None:
        self._version = version
        self._loaded: defaultdict[tuple[str, str], list[Layer]] = defaultdict(list)

    def load(self, layer: Layer, tree: Tree) -> None:
        attributes = {slot.partition("/")[0] for slot in layer.wrapped}
        _load_own(layer, {key: group for key, group in tree.items() if key not in attributes}, self._version)
        for slot, inner in layer.wrapped.items():
            if slot in tree:
                self.load(inner, tree[slot])
            elif "/" not in slot and _has_weights(inner):
                self._share(inner)
        if cells := [inner for slot, inner in layer.wrapped.items() if slot.startswith("cells/")]:
            self._load_list(cells, tree.get("cells", {}))
        if layer.wiring:
            lists = (tree[name] for name in MEMBER_LISTS if name in tree)
            self._load_list(layer.members, next(lists, {}))
        self._loaded[layer.kind, layer.name].append(layer)

    def _load_list(self, layers: list[Layer], tree: Tree) -> None:
        # Versions differ in which numbers they skip, but all count upwards.
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(tree, key=numbered, reverse=True):
            groups[numbered(name)[0]].append(name)
        weighted = self._weighted(layers, tree)
        shared = Counter(key for _, key in weighted) - Counter({key: len(groups[key]) for key in groups})

        for layer, key in weighted:
            if (shared[key] and self._loaded[layer.kind, layer.name]) or not groups[key]:
                self._share(layer)
            else:
                self.load(layer, tree[groups[key].pop()])
        if unused := [name for names in groups.values() for name in names]:
            raise damaged(f"no layer takes the weights of {unused[0]!r}")

    def _weighted(self, layers: list[Layer], tree: Tree) -> list[tuple[Layer, str]]:
        """The layers that have weights, with their classes' keys. An opaque one has if the file says so."""
        filed = set(map(numbered, tree))
        counts: Counter[str] = Counter()
        weighted = []
        for layer in layers:
            key = class_key(layer.kind)
            if _has_weights(layer) or (
                any(map(_may_have_arrays, layer.walk()))
                and ((key, counts[key]) in filed or self._is_shared(layer))
            ):
                weighted.append((layer, key))
            counts[key] += 1
        return weighted

    def _is_shared(self, layer: Layer) -> bool:
        return any(inner.weights for twin in self._loaded[layer.kind, layer.name] for inner in twin.walk())

    def _share(self, layer: Layer) -> None:
        twins = self._loaded[layer.kind, layer.name]
        if not twins:
            raise damaged(f"it has no weights for layer {layer.name!r}")
        if len(twins) > 1:
            raise UnsupportedError(
                f"a shared layer is one of several named {layer.name!r}. Give them different names."
            )
        for inner, twin in zip(layer.walk(), twins[0].walk(), strict=True):
            inner.weights, inner.weights_in_order = twin.weights, twin.weights_in_order


def _load_own(layer: Layer, tree: Tree, version: KerasVersion) -> None:
    traits = traits_of(layer.kind)
    if is_opaque(layer):
        layer.weights = {name: as_weight(array) for name, array in _arrays(tree).items()}
        layer.weights_in_order = _shows_order(tree, version)
    elif traits.vocabulary_dtype:
        stored = _arrays(tree)
        if (vocabulary := stored.get("0")) is not None:
            layer.settings["vocabulary"] = vocabulary if vocabulary.ndim else vocabulary.item()
        if "idf_weights" in stored:
            layer.settings["idf_weights"] = stored["idf_weights"]
    elif not layer.wiring:
        names = [*traits.repeated_weights, *weight_names(layer)]
        if (count := len(_arrays(tree))) != len(names):
            raise damaged(f"layer {layer.name!r} needs {len(names)} weights, but the file has {count}")
        taken: Counter[str] = Counter()
        for name in names:
            owner = name.rpartition("/")[0]
            layer.weights[name] = as_weight((tree[owner] if owner else tree)["vars"][str(taken[owner])])
            taken[owner] += 1


def _arrays(tree: Tree, prefix: str = "") -> dict[str, Array]:
    """A layer's own by their numbers, then those of its attributes: "0", "1", "query/0"."""
    arrays: dict[str, Array] = {}
    for key in sorted(tree, key=lambda key: (key != "vars", numbered(key))):
        if isinstance(tree[key], dict):
            arrays |= _arrays(tree[key], prefix if key == "vars" else f"{prefix}{key}/")
        else:
            arrays[prefix + key] = tree[key]
    return arrays


def _shows_order(tree: Tree, version: KerasVersion) -> bool:
    """Attributes are filed in no order. Only Keras 3 always lists a layer's own weights before theirs."""
    attributes = [group for key, group in tree.items() if key != "vars"]
    if len(attributes) > 1 or (attributes and "vars" in tree and not version.lists_own_weights_first):
        return False
    return all(_shows_order(group, version) for group in attributes)


def _may_have_arrays(layer: Layer) -> bool:
    """A lookup's vocabulary is saved only if it was adapted."""
    return is_opaque(layer) or bool(traits_of(layer.kind).vocabulary_dtype)


def _has_weights(layer: Layer) -> bool:
    return any(map(weight_names, layer.walk()))


def numbered(name: str) -> tuple[str, int]:
    stem, _, number = name.rpartition("_")
    return (class_key(stem), int(number)) if number.isdecimal() else (class_key(name), 0)


def class_key(name: str) -> str:
    """The same for a class and its groups: PReLU and p_re_lu. A registered class has a package before ">"."""
    return name.rpartition(">")[2].replace("_", "").lower()
