"""What changed between Keras's releases. No other file compares their numbers.

A model is computed as the Keras that saved it would. Code that depends on a change asks for it by name, as
in `version.merging_unites_masks`.
"""

import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TypeAlias

from kernlet.formats.damage import damaged
from kernlet.support.errors import InputError, UnsupportedError

Release: TypeAlias = tuple[int, int]  # major and minor

LAST_KERAS_2 = (2, 15)  # the last that added anything
UNRECORDED_IN_HDF5 = "1"  # Keras 1 noted its version only in whole models, and not at first

# In a later file, a class of such a name is the user's own, unless it has the setting that marks Keras's.
DISCONTINUED = ("Merge", "Highway", "MaxoutDense", "SReLU", "ParametricSoftplus", "Deconvolution2D")
KEPT_IN_KERAS_2 = {"Merge": "mode_type", "Highway": "init", "MaxoutDense": "init"}
RENAMED_IN_KERAS_2 = {
    **{f"Convolution{rank}D": f"Conv{rank}D" for rank in "123"},
    **{f"AtrousConvolution{rank}D": f"Conv{rank}D" for rank in "12"},
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
# Any other class in a Keras 1 file is the user's own, even if a later Keras has one of that name.
KERAS_1_CLASSES = {
    *DISCONTINUED,
    *RENAMED_IN_KERAS_2,
    *(f"{kind}{rank}D" for kind in ("ZeroPadding", "Cropping", "UpSampling") for rank in "123"),
    *("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
    *(f"{kind}Pooling{rank}D" for kind in ("Max", "Average", "GlobalMax", "GlobalAverage") for rank in "123"),
    *("Sequential", "Model", "InputLayer", "Lambda", "TimeDistributed", "Bidirectional", "Masking"),
    *("Dense", "Embedding", "Activation", "BatchNormalization", "ActivityRegularization"),
    *("Flatten", "Reshape", "Permute", "RepeatVector", "LocallyConnected1D", "LocallyConnected2D"),
    *("SimpleRNN", "GRU", "LSTM", "ConvLSTM2D"),
    *("LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "GaussianNoise", "Dropout", "GaussianDropout"),
}


@dataclass(frozen=True)
class Fact:
    """An attribute of KerasVersion that is true from the release `since`, and false again from `until`."""

    since: Release = (0, 0)
    until: Release = (sys.maxsize, 0)

    def __get__(self, version: "KerasVersion", owner: object) -> bool:
        return self.since <= version._minor < self.until


@dataclass(frozen=True)
class KerasVersion:
    """The Keras that saved a file, and the backend that it ran on."""

    _minor: Release = field(repr=False)
    backend: str  # empty if it is not known; "tfjs" if TF.js itself wrote the file
    release: str  # in full, for messages: "2.2.4-tf"

    # Files
    saves_keras_1_config = Fact(until=(2, 0))
    saves_keras_1_weights = Fact(until=(2, 0))
    saves_keras_3_config = Fact(since=(3, 0))
    saves_keras_ops = Fact(since=(3, 0))
    counts_nested_calls_from_zero = Fact(since=(3, 0))  # except in the list of a model's outputs
    lists_own_weights_first = Fact(since=(3, 0))  # and then those of each layer inside

    # The TensorFlow beneath
    may_be_tensorflow_1 = Fact(until=(2, 4))

    @property
    def is_tensorflow_1(self) -> bool:
        """tf.keras called itself 2.2.4-tf from TensorFlow 1.13 to 2.1, and Keras 2.3 ran on both."""
        return self._minor < ((2, 3) if self.is_multi_backend else (2, 2))

    # Masks
    passes_on_only_carried_masks = Fact(since=(3, 0), until=(3, 11))  # and not a call's `mask` argument
    lists_lose_masks = Fact(since=(3, 0), until=(3, 4))  # in any layer that takes a list of inputs
    lambda_gets_lists_of_no_masks = Fact(since=(3, 0))  # before, its function got None for [None, None]
    masks_calls_with_several_tensors = Fact(until=(3, 0))  # such as an LSTM's with initial states
    sequence_layers_pass_masks = Fact(until=(3, 16))  # recurrent ones, Bidirectional and TimeDistributed
    preprocessing_passes_masks = Fact(since=(3, 0))  # and so does Identity
    time_distributed_asks_inner_mask = Fact(until=(3, 0))
    merging_unites_masks = Fact(since=(3, 4))  # and leaves masked inputs out. Before, it intersected them
    group_norm_heeds_mask = Fact(since=(2, 14), until=(3, 0))
    softmax_replaces_masked = Fact(since=(3, 0))  # before, it added a large negative number
    softmax_zeroes_masked = Fact(since=(3, 10))  # before, a row that is all masked got equal shares

    # Attention
    attention_zeroes_masked = Fact(since=(3, 16))  # with one head
    multi_head_heeds_carried_masks = Fact(since=(2, 10))
    multi_head_is_fused = Fact(since=(3, 7))  # where it can be
    multi_head_erases_masks = Fact(since=(3, 8))
    multi_head_takes_negative_axes = Fact(since=(3, 12))  # before, it counted the heads' axis too
    multi_head_replaces_masked = Fact(since=(3, 13))

    # Recurrent layers
    kept_states_override_initial = Fact(since=(2, 4), until=(3, 0))  # unless they are all zero
    masked_stack_gives_first_state = Fact(until=(3, 0))
    bidirectional_zeroes_masked_steps = Fact(since=(3, 0))  # in tf.keras the inner layer's settings tell

    # Types
    casts_to_layer_dtype = Fact(since=(3, 0))  # before, `dtype` might only note that of an integer input
    resize_keeps_float_dtype = Fact(since=(3, 0))
    resize_rounds_integers = Fact(since=(3, 6))
    layer_norm_truncates_integers = Fact(since=(3, 0))
    global_pooling_truncates_integers = Fact(until=(3, 0))  # on TensorFlow
    discretization_gives_int64 = Fact(until=(3, 0))
    lookup_encodes_in_int64 = Fact(since=(3, 0))
    hashing_squeezes_twice = Fact(since=(3, 0))  # before its one_hot, where the last axes have extent 1

    # Formulas
    predict_overrides_training = Fact(since=(3, 0), until=(3, 16))  # whatever a call said
    relu_threshold_keeps_nan = Fact(until=(3, 15))
    epsilon_bounds_length = Fact(since=(3, 0))  # in L2 normalisation. Before, it bounded the square
    normalize_order_2_is_euclidean = Fact(since=(3, 6))  # even over two axes
    category_encoding_checks_ids = Fact(until=(3, 0))
    # What RandomCrop does outside training. At first it resized, and then took the middle.
    random_crop_resizes_middle = Fact(since=(2, 7), until=(3, 6))
    random_crop_starts_at_corner = Fact(since=(3, 6), until=(3, 8))  # of the middle part
    random_crop_does_nothing = Fact(since=(3, 8))

    @property
    def is_multi_backend(self) -> bool:
        """The Keras that lived outside TensorFlow, until 2.3."""
        return self._minor < (2, 4) and not self.release.endswith("-tf")

    @property
    def saves_standard_deviation(self) -> bool:
        """In place of a batch norm's variance. The first such releases did not record their numbers."""
        return self.release in ("1.0", *(f"1.0.{patch}" for patch in range(7)))

    @property
    def average_pooling_counts_padding(self) -> bool:
        """In one and two dimensions."""
        return self.backend == "theano" and (2, 0, 4) <= self._numbers < (2, 1, 5)

    @property
    def masked_step_repeats_state(self) -> bool:
        """In a loop that is not unrolled. Otherwise it repeats the output, which starts as zero."""
        is_early = self._numbers <= (2, 2, 4) and not self._is_tf_2_2_4
        return self.backend in ("jax", "numpy") or (is_early and self.backend not in ("theano", "cntk"))

    @property
    def bidirectional_may_zero_last_step(self) -> bool:
        """If it is masked. TensorFlow 1.13 did, and noted that in the inner layer."""
        return self._is_tf_2_2_4

    @property
    def lists_last_cell_first(self) -> bool:
        """Among the states of stacked cells."""
        if self.release == "2.1.6-tf":
            raise UnsupportedError(
                "the versions of tf.keras that call themselves 2.1.6-tf list the states of stacked cells in "
                "different orders. Load the model in the TensorFlow that you use, and save it from a later "
                "one."
            )
        return self.backend == "tfjs" or self._numbers < (2, 2, 3)

    @property
    def recurrent_defaults(self) -> dict[str, str | bool]:
        """Of the constructors before TensorFlow 2, as far as the release shows them."""
        if not (self.is_multi_backend or self.is_tensorflow_1):
            return {}
        return {
            "recurrent_activation": "hard_sigmoid" if self._minor < (2, 3) else "sigmoid",
            "reset_after": False,
        }

    def has_activations_of(self, release: Release) -> bool:
        return release <= self._minor

    def has_classes_of(self, release: Release) -> bool:
        """Those that tf.keras added never came to the multi-backend Keras of the same number."""
        return release <= self._minor and not self.is_multi_backend

    def lacks_class(self, kind: str) -> bool:
        """Whether a class of this name can only be the user's, unless the file has it in Keras 1's form."""
        return self.saves_keras_1_config or kind in DISCONTINUED

    def successor_of_keras_1_class(self, kind: str, settings: Collection[str]) -> str | None:
        """Its later name, if this Keras saves the class in Keras 1's form."""
        if self.saves_keras_1_config:
            return RENAMED_IN_KERAS_2.get(kind, kind) if kind in KERAS_1_CLASSES else None
        return kind if self.is_multi_backend and KEPT_IN_KERAS_2.get(kind) in settings else None

    def agrees_with(self, other: "KerasVersion") -> bool:
        """Either may leave out its last numbers."""
        return all(ours == theirs for ours, theirs in zip(self._numbers, other._numbers, strict=False))

    @property
    def major(self) -> str:
        """For messages."""
        return str(self._minor[0])

    @property
    def _numbers(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,4}", self.release)))

    @property
    def _is_tf_2_2_4(self) -> bool:
        """TensorFlow 1.13 was the first to call its Keras that."""
        return self.release == "2.2.4-tf"

    @classmethod
    def parse(cls, release: str, backend: str = "") -> "KerasVersion":
        if release.startswith("tfjs-layers"):
            return cls(LAST_KERAS_2, "tfjs", release)
        if not (match := re.match(r"(\d{1,4})(?:\.(\d{1,4})|$)", release)):
            raise damaged(f"{release!r} is not a Keras version")
        if match[1] not in ("1", "2", "3"):
            raise UnsupportedError(
                f"the model was saved by Keras {match[0]}, and Kernlet reads the files of Keras 1, 2 and 3. "
                "Load it in one of those and save it again."
            )
        return cls((int(match[1]), int(match[2] or 0)), backend, release)


# A release for each set of rules that KerasVersion tells apart in Keras 2.
TF_KERAS = ("2.15", "2.13", "2.12", "2.11", "2.10", "2.7", "2.6", "2.4")
EARLY_TF_KERAS = ("2.3.0-tf", "2.2.4-tf")
MULTI_BACKEND = ("2.3.1", "2.2.5", "2.2.4", "2.2.2", "2.1.6", "2.1.2", "2.0.8", "2.0.2")
# The minor versions of Keras 3 that write a key or a class, and none of those above it.
KERAS_3 = {"optional": range(13, 17), "ragged": range(9, 13), "DTypePolicy": range(4, 9), "": range(4)}
# Those that write .weights.h5, by whether the file has the names of its layers.
NAMING_LAYERS = tuple(f"3.{minor}" for minor in range(16, 5, -1))
NOT_NAMING_LAYERS = (*(f"3.{minor}" for minor in range(5, -1, -1)), *TF_KERAS[:2])
# Those that write checkpoints: by whether one marks the objects that have values, and else by whether a
# recurrent cell has a part in the names of its variables.
MARKING_VALUES = TF_KERAS[:6]
NAMING_CELLS = TF_KERAS[5:]
NOT_NAMING_CELLS = EARLY_TF_KERAS[1:]


def possible_releases(words: set[str], told: str, of_weights: str) -> list[str]:
    """For an architecture that does not say, as those of Keras 3 and of the earliest Keras 1 do not.

    `words` are its keys and classes. `told` is the user's word and `of_weights` that of the weights' file.
    """
    if words & {"batch_shape", "keras_history"}:
        minors = next(minors for word, minors in KERAS_3.items() if not word or word in words)
        releases = [f"3.{minor}" for minor in reversed(minors)]
    elif words & {"input_dtype", "W_regularizer", "dim_ordering"}:
        releases, of_weights = ["1.0"], ""  # later ones did say
    elif "module" in words:
        releases = list(TF_KERAS[:2])
    elif "Functional" in words:
        releases = list(TF_KERAS)
    else:
        releases = [*TF_KERAS, *EARLY_TF_KERAS, *(() if words & {"ragged", "time_major"} else MULTI_BACKEND)]
    major = releases[0][0]
    if told:
        if told[0] != major:
            raise contradiction(f"by Keras {major}")
        return [release for release in releases if f"{release}.".startswith(f"{told}.")] or [told]
    return [of_weights] if of_weights.startswith(major) else releases


def contradiction(saved: str) -> InputError:
    return InputError(f"trained_with= contradicts the file, which was saved {saved}. Leave it out.")


NEWEST = KerasVersion.parse("3.16")
KERAS_2 = KerasVersion.parse(TF_KERAS[0])
