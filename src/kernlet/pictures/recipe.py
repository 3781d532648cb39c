"""How a model wants its pictures: as the user says, or else as its file proves. Nothing is guessed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self, TypeVar

from kernlet.engine.tracing import trace
from kernlet.formats.network import Network
from kernlet.graph.core import Array, DType, Graph
from kernlet.graph.nested import expand_composites
from kernlet.pictures.labels import Labels
from kernlet.pictures.layout import Layout
from kernlet.pictures.notes import Notes
from kernlet.pictures.preprocessing import Preprocessing
from kernlet.pictures.presets import TEACHABLE_MACHINE, Preset, application, is_teachable_machine, task_model
from kernlet.pictures.reading import Picture, as_bytes, values_of
from kernlet.pictures.resizing import Interpolation, Resize, Resizer, Size
from kernlet.pictures.scaling import Scaling, scale
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError, KernletError

CHOSEN = "chosen with --scale"
_BYTE_HOLDERS = ("uint8", "int32", "int64")  # 16 bits are more likely meant for deeper pixels
_SIDES = (224, 384, 768)  # at which a model that takes any size is traced

Choice = TypeVar("Choice", bound=StrEnum)


@dataclass(frozen=True)
class PictureOptions:
    """What the user named."""

    scaling: Scaling | None = None
    resize: Resize | None = None
    interpolation: Interpolation | None = None
    size: Size | None = None  # where the model leaves it free

    @classmethod
    def named(cls, scale: str | None, resize: str | None, interpolation: str | None) -> Self:
        """From the arguments of a call in Python."""
        return cls(
            choice("scale", Scaling, scale),
            choice("resize", Resize, resize),
            choice("interpolation", Interpolation, interpolation),
        )


def choice(name: str, kind: type[Choice], value: str | None) -> Choice | None:
    if value is not None and value not in list(kind):
        raise InputError(f"{name} must be one of {', '.join(kind)}, got {value!r}.")
    return None if value is None else kind(value)


@dataclass(frozen=True)
class Recipe:
    layout: Layout
    dtype: DType
    scaling: Scaling | None  # None if nothing proves one
    reason: str
    resizer: Resizer
    size: Size | None  # None leaves the picture's own, where the model does not fix it
    resizes_itself: bool = False  # it takes any size, and brings that to a fixed one
    crops_itself: bool = False

    def size_for(self, own: Size) -> Size:
        width, height = self.size or own
        return self.layout.width or width, self.layout.height or height

    def pixels(self, picture: Picture) -> tuple[Array, str]:
        """A batch of one from 0 to 255, and how it was resized, in words."""
        values = values_of(picture, self.layout.channels)
        own = values.shape[1], values.shape[0]
        size = self.size_for(own)
        return self.layout.batch(self.resizer(values, size)), self.resizer.describe(own, size)

    def scaled(self, pixels: Array, scaling: Scaling) -> Array:
        if self.dtype.kind != "f" and scaling is Scaling.RAW:
            return as_bytes(pixels)
        return scale(pixels, scaling, self.layout.channel_axis)


def choose_recipe(network: Network, spec: TensorSpec, labels: Labels, options: PictureOptions) -> Recipe:
    """For the input `spec`."""
    layout = Layout.of(spec, may_lack_batch=not network.independent_samples)
    _check_size(layout, options.size)
    if spec.dtype.name in _BYTE_HOLDERS:
        found = Recipe(layout, spec.dtype, Scaling.RAW, "the model takes whole numbers", Resizer(), None)
    else:
        found = _proven(network, spec, layout, labels)
    if (notes := Notes.of(network)) and not network.options.inputs:
        found = replace(found, scaling=Scaling.RAW, reason="kernlet train noted it", resizer=notes.resizer)
    resizer = found.resizer
    if options.interpolation not in (None, resizer.interpolation):
        resizer = Resizer(resizer.fit, options.interpolation)
    found = replace(
        found, resizer=replace(resizer, fit=options.resize or resizer.fit), size=options.size or found.size
    )
    return replace(found, scaling=options.scaling, reason=CHOSEN) if options.scaling else found


def _check_size(layout: Layout, asked: Size | None) -> None:
    if asked and (size := (layout.width or asked[0], layout.height or asked[1])) != asked:
        raise InputError(
            "the model takes pictures of {}x{}, not {}x{}. Leave out --size.".format(*size, *asked)
        )


def _proven(network: Network, spec: TensorSpec, layout: Layout, labels: Labels) -> Recipe:
    recipe = Recipe(layout, spec.dtype, None, "the file does not say", Resizer(), None)
    graphs = (graph for side in _SIDES if (graph := _traced(network, spec, side)))
    if graph := next(graphs, None):
        place = [other.name for other in network.inputs].index(spec.name)
        own = Preprocessing.of(graph, graph.inputs[place], layout.channels)
        if None in (layout.width, layout.height) and (larger := next(graphs, None)):
            shapes = Preprocessing.of(larger, larger.inputs[place], layout.channels).shapes
            recipe = replace(recipe, resizes_itself=shapes == own.shapes)
        preset = (application(graph, network.root) or task_model(graph)) if layout.channels == 3 else None
        size = preset.size if preset and not recipe.resizes_itself else None
        recipe = replace(recipe, size=size, crops_itself=own.crops)
        if own.scaling:
            return replace(recipe, scaling=own.scaling, reason="the model rescales pixels itself")
        if preset and own.keeps_values:
            return _with_preset(preset, recipe)
    if is_teachable_machine(network.root) or (labels.teachable and _suit(labels, graph)):
        return _with_preset(TEACHABLE_MACHINE, recipe)
    return recipe


def _with_preset(preset: Preset, recipe: Recipe) -> Recipe:
    return replace(recipe, scaling=preset.scaling, reason=preset.name, resizer=preset.resizer)


def _suit(labels: Labels, graph: Graph | None) -> bool:
    """Metadata may be that of another model in the same folder."""
    return not (graph and labels.names) or (len(labels.names),) in [x.shape[-1:] for x in graph.outputs]


def _traced(network: Network, picture: TensorSpec, side: int) -> Graph | None:
    """With `side` for every free extent but the batch, or None if the model does not take that."""
    inputs = []
    for spec in (*network.inputs, *network.state):
        shape = (1, side, side, 3) if spec.shape is None and spec.name == picture.name else spec.shape
        if shape is None:
            return None
        inputs.append((tuple(x or (side if axis else 1) for axis, x in enumerate(shape)), spec.dtype))
    with suppress(KernletError):  # which the run itself reports, if it holds for the real size too
        graph = expand_composites(trace(network.function, inputs))
        graph.check_size()
        return graph
    return None
