"""What a layer can declare about itself, as keywords of `@layer`. Most layers need only the first few."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion, Release
from kernlet.graph.core import DType

Settings: TypeAlias = dict[str, Any]  # a layer's config


@dataclass(frozen=True, kw_only=True)
class Traits:
    # --- Weights
    # In the order in which Keras creates them. "cell/bias" is the bias of the layer's attribute `cell`.
    # A "bias", "gamma" or "beta" is left out where `use_bias`, `scale` or `center` is false.
    weights: Sequence[str] | Callable[[Settings], Sequence[str]] = ()
    non_trainable: Collection[str] = ()  # those that gradients never change, which Keras lists last
    weight_aliases: Mapping[str, str] = field(default_factory=dict)  # from Keras's name, where that differs
    repeated_weights: Sequence[str] = ()  # an inner layer's, which a .keras file has again before its own
    # If set, an adapted vocabulary is saved with the weights. It arrives as the setting `vocabulary`:
    # an array of integers, or for strings the bytes of its file. Adapted `idf_weights` arrive likewise.
    vocabulary_dtype: DType | None = None

    # --- Settings
    ignores: Collection[str] = ()  # those that cannot change a prediction
    only: Mapping[str, Any] = field(default_factory=dict)  # those of which one value is implemented
    # Those that may be a function of the user's on Python's values, each with the values that Keras has.
    functions: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    problems: Callable[[Settings], Iterable[str]] | None = None  # finds whatever else is not implemented
    code_problems: Callable[[Settings, KerasVersion], Iterable[str]] | None = None  # in code that it holds
    formula: Callable[[Settings], str] | None = None  # what that code computes, for people
    forwards: Sequence[Callable[..., Any]] = ()  # functions whose keyword-only parameters `**settings` takes
    # Removes the layers that it wraps, and returns them by attribute. A parameter that is annotated
    # BoundLayer needs none of this if its setting holds one layer.
    take_sublayers: Callable[[Settings], dict[str, Any]] | None = None

    # --- Calls
    call_keywords: Collection[str] = ()  # keyword-only parameters that come from the call, not the config
    mask_is_for_training: bool = False  # so a call's `mask` argument is accepted, and only passed on
    uses_training: bool = False  # it computes something else in training, so `training=True` is refused
    penalizes_activity: bool = False  # by its settings `l1` and `l2`

    # --- Masks
    supports_masking: bool | Callable[[KerasVersion], bool] = False  # its result has its input's mask
    # From an input and its mask, whether the `mask` parameter gets it. By default it does.
    mask_fits: Callable[[Tensor, Tensor], bool] | None = None

    # --- Types
    autocast: bool = True  # Keras casts float inputs to the layer's dtype. False where they are ids
    dtype_from_weights: bool = False  # without autocast, its inputs have no say in its float type
    takes_strings: Callable[[Settings], bool] | None = None  # whatever dtype its model's input was saved with
    casts_integers: bool = False  # to its `dtype` setting, which in Keras 2 few layers did

    # --- Its input's shape, for files that do not give it. A name that ends in "2D" tells the rank too
    keeps_shape: bool = False
    added_axes: int | None = None  # of a layer that takes any rank
    recurrent: bool = False  # its input has an axis of steps
    kernel_input_axis: int | None = -2  # that of its first kernel which counts the input's channels
    input_extents: Callable[[Layer, int], Mapping[int, int]] | None = None  # by axis, given the input's rank

    # --- Its name. Old files do not record a class's module, and people's own classes may share a name
    aliases: Collection[str] = ()  # other names under which it was saved
    since: Release | None = None  # the Keras that added it, if people had written their own before
    always_saves: str | None = None  # a setting that someone's class of the same name is unlikely to have
    from_applications: bool = False  # it is Keras's only if it has exactly the settings that it declares

    # --- Other writers than Keras 2 and 3
    from_tfjs_config: Callable[[Settings], Settings] | None = None
    from_keras1_config: Callable[[Layer], None] | None = None  # after its settings got Keras 2's names
    from_keras1_weights: Callable[[Layer, KerasVersion], None] | None = None
    # Keras 1 kept each gate's weights apart: the gates' letters in its order, and in that of Keras 2.
    keras1_gates: tuple[str, str] | None = None
    theano_flips_kernels: bool = False  # it convolves, where the other backends correlate

    def passes_mask(self, version: KerasVersion) -> bool:
        return self.supports_masking(version) if callable(self.supports_masking) else self.supports_masking
