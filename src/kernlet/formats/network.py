"""What every format is read into: a function on Tensors, with a description of itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.options import DEFAULTS, Options
from kernlet.graph.core import BOOL, Array
from kernlet.graph.parameters import Variable
from kernlet.runtime.model.interface import Interface, TensorSpec
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import ModelFormatError, UnsupportedError

LABEL_FILES = "metadata.json", "labels.txt"


@dataclass(frozen=True)
class LayerInfo:
    name: str
    kind: str  # the class name in the file
    parameters: int  # with those of the layers inside it
    layers: tuple["LayerInfo", ...] = ()  # of a nested model
    formula: str = ""  # what a Lambda computes


class Signature(NamedTuple):
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


class Measure(NamedTuple):
    """How to find an extent that depends on an input's values. See widths.py."""

    input: int
    width: Callable[[Array], int]


@dataclass(frozen=True)
class Network:
    format: str  # for people: "Keras 2.4.0 HDF5"
    root: LayerInfo  # the model itself
    inputs: tuple[TensorSpec, ...]
    output_names: tuple[str, ...]
    function: Callable[..., Sequence[Tensor]]  # one Tensor for each input, to one for each output
    variables: Mapping[str, Variable] = field(default_factory=dict)  # its weights, by name
    # A stateful model's arrays, which `function` takes after the inputs. It returns their next values after
    # the outputs.
    state: tuple[TensorSpec, ...] = ()
    first_state: tuple[Array, ...] = ()  # or else zeros
    measures: tuple[Measure, ...] = ()  # `function` takes a ruler for each, after the state
    # Whether samples along the first axis are known to be independent, so that a batch may be split unasked.
    independent_samples: bool = True
    # Other names by which an input or output may be called, to its own name.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # What the file says of its outputs, by name. It stands in for a traced output whose dtype is UNKNOWN.
    declared_outputs: Mapping[str, TensorSpec] = field(default_factory=dict)
    # Those of LABEL_FILES that lay beside it on its server, or for each why that could not be told.
    label_files: Mapping[str, bytes | ModelFormatError] = field(default_factory=dict)
    signatures: Mapping[str, Signature] = field(default_factory=dict)  # all those of a SavedModel
    saved: Any = None  # of a Keras model, its Layer and the KerasVersion
    options: Options = DEFAULTS  # of a Keras model, where it is cut, and its `custom` functions
    loss: str | None = None  # the name of the one that it was compiled with, as the file has it
    # Everything in the model that cannot run. If set, the model can be described, but `function` is useless.
    refusal: UnsupportedError | None = None

    @property
    def assignments(self) -> int:
        """To its weights, so far."""
        return sum(variable.assignments for variable in self.variables.values())

    @property
    def takes_text(self) -> bool:
        return any(map(is_text, self.inputs))

    def rulers(self, arrays: Sequence[Array]) -> list[Array]:
        return [np.zeros(measure.width(arrays[measure.input]), BOOL) for measure in self.measures]

    @property
    def interface(self) -> Interface:
        return Interface(
            self.root.name,
            self.format,
            self.inputs,
            self.output_names,
            self.state,
            self.independent_samples,
            self.aliases,
            self.first_state,
            not self.signatures,  # whose inputs have only names
        )
