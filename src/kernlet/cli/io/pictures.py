"""The pictures among the inputs of `kernlet run` and `check`: their recipes, and their frames."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from kernlet.cli.io.inputs import Given, InputFile, Preparation
from kernlet.cli.io.results import Result
from kernlet.formats.network import Network
from kernlet.graph.core import Array
from kernlet.pictures.choosing import unknown_scaling
from kernlet.pictures.labels import Labels
from kernlet.pictures.reading import NotPictureError, PictureFile, numbered_frames
from kernlet.pictures.recipe import PictureOptions, Recipe, choose_recipe
from kernlet.pictures.scaling import Scaling
from kernlet.support.errors import InputError

Sample: TypeAlias = Sequence[tuple[Array, Preparation]]  # one for each input
Predict: TypeAlias = Callable[[dict[str, Array]], Sequence[Array]]


@dataclass(frozen=True)
class Pictures:
    names: Sequence[str]  # of all the model's inputs
    recipes: Mapping[str, Recipe]  # of those that are given a picture
    labels: Labels

    @classmethod
    def of(
        cls,
        network: Network,
        groups: Sequence[Sequence[InputFile]],
        labels: Labels,
        picture_options: PictureOptions,
    ) -> Self:
        recipes = {
            spec.name: choose_recipe(network, spec, labels, picture_options)
            for spec, *files in zip(network.inputs, *groups, strict=True)
            if any(file.is_picture for file in files)
        }
        return cls([spec.name for spec in network.inputs], recipes, labels)

    @property
    def are_known(self) -> bool:
        return all(recipe.scaling for recipe in self.recipes.values())

    def run(
        self, given: Sequence[Given], start: Callable[[], Predict]
    ) -> tuple[list[Preparation], list[Array]]:
        """Each frame is a call, and a sample of the outputs. `start` gives a model in fresh state."""
        predict, calls = start(), []
        for sample in self.samples(given):
            self._refuse_unknown_scaling(sample, start)
            calls.append(predict(self.scaled(sample)))
            preparations = [how for _, how in sample]
        if len(calls) == 1:
            return preparations, list(calls[0])
        outputs = [_joined(arrays, preparations[0].file) for arrays in zip(*calls, strict=True)]
        return [replace(how, frames=len(calls)) for how in preparations], outputs

    def samples(self, given: Sequence[Given]) -> Iterator[Sample]:
        """One for each frame. Pixels are not scaled yet."""
        for sample in itertools.zip_longest(*map(self._frames, given, self.names)):
            if any(item is None for item in sample):
                longer = next(filter(None, sample))[1].file
                raise InputError(
                    f"{longer} has more frames or pages than the files of the other inputs. "
                    "Give each input a picture with as many, or save the frames apart."
                )
            yield sample

    def scaled(self, sample: Sample, trial: Scaling | None = None) -> dict[str, Array]:
        """`trial` stands in for a scaling that is unknown."""
        arrays = {how.input: array for array, how in sample}
        for name, recipe in self._recipes_in(sample).items():
            scaling = recipe.scaling or trial
            assert scaling is not None
            arrays[name] = recipe.scaled(arrays[name], scaling)
        return arrays

    def _frames(self, given: Given, name: str) -> Iterator[tuple[Array, Preparation]]:
        if not isinstance(given, PictureFile):
            yield given
            return
        recipe = self.recipes[name]
        try:
            for _, image in numbered_frames(given):
                pixels, resize = recipe.pixels(image)
                yield (
                    pixels,
                    Preparation(str(given), name, recipe.scaling or "unknown", recipe.reason, resize),
                )
        except NotPictureError as problem:
            raise InputError(f"{problem} Other files must end in .npy, .npz, .json or .csv.") from problem

    def _recipes_in(self, sample: Sample) -> dict[str, Recipe]:
        return {how.input: self.recipes[how.input] for _, how in sample if how.resize}

    def _refuse_unknown_scaling(self, sample: Sample, start: Callable[[], Predict]) -> None:
        unknown = {name: x.layout.scalings for name, x in self._recipes_in(sample).items() if not x.scaling}
        if unknown:
            answers = {
                scaling: Result("", start()(self.scaled(sample, scaling))[0], self.labels, 1).gist()
                for scaling in min(unknown.values(), key=len)
            }
            raise unknown_scaling(answers, next(how.file for _, how in sample if how.input in unknown))


def _joined(arrays: Sequence[Array], file: str) -> Array:
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise InputError(
            f"the frames of {file} give outputs of different shapes, such as {shapes.pop()} and "
            f"{shapes.pop()}. Bring them to one size with --size, or save the frames apart."
        )
    return np.concatenate(arrays) if arrays[0].shape[:1] == (1,) else np.stack(arrays)
