"""A subclass of one of Keras's layers. It is a custom layer, whose `super()` is a hidden one of those."""

import inspect
import re
from types import CodeType
from typing import Any, ClassVar

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras.activations import find_activation
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.source.layers import LABELS, Layer, masks_of
from kernlet.formats.keras.source.records import Variable
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.formats.keras.training import rehearsing
from kernlet.formats.keras.weights.names import weight_names
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError

WEIGHTS = ("kernel", "bias", "embeddings", "gamma", "beta")
# The methods that Kernlet calls itself, or that no prediction needs.
FOLLOWED = re.compile(r"__\w+__|build|call|compute_mask|(get|from)_config|(compute|get)_output_s\w+")
# Those that Keras's `call` is known to use.
HOOKS = ("convolution_op", "get_initial_state", "inner_loop", "step", *WEIGHTS)
SEQUENCE_LAYERS = r"(RNN|LSTM(\dD)?|GRU|Bidirectional|TimeDistributed)$"
# The layers whose masks `supports_masking` does not change.
OWN_MASK_RULES = f"{SEQUENCE_LAYERS}|Embedding|GlobalAveragePooling1D"


class Derived(Layer):
    parent: ClassVar[Any]  # the class that the user named

    def __init__(
        self, *arguments: Any, name: str | None = None, trainable: bool = True, **keywords: Any
    ) -> None:
        super().__init__(name=name, trainable=trainable)
        self._kernlet.base = self.parent(*arguments, name=self.name, **keywords)
        for key in self._kernlet.base.get_config().keys() - set(LABELS):  # Keras sets these
            vars(self).pop(key, None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (base := self._kernlet.base) is None:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if name in WEIGHTS:
            return self._weight(name)
        if isinstance(value := getattr(base, name), str | None) and name.endswith("activation"):
            activation = find_activation(value or "linear", self._kernlet.run.version)
            return activation and (lambda x: for_user(activation(from_user(x))))
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        """The hidden layer would not see the change."""
        if (base := self._kernlet.base) is not None and name not in LABELS:
            settings = base.get_config()
            if (name in settings and settings[name] != value) or (
                name in WEIGHTS and not isinstance(value, Variable | None)
            ):
                raise UnsupportedError(
                    f"setting the attribute {name!r} of {base.public_name} is not implemented."
                )
        super().__setattr__(name, value)

    def _weight(self, name: str) -> Any:
        base = self._kernlet.base
        if not base.built and (shape := self._kernlet.built_for) is not None:
            with rehearsing():
                base(zeros(shape, floatx()))
        if not base.built:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r} before it is built")
        return for_user(base.described.weight(name)) if name in weight_names(base.described) else None

    def get_config(self) -> dict[str, Any]:
        return {**self._kernlet.base.get_config(), "trainable": self.trainable}

    def _build(self, first: Any, given: dict[str, Any]) -> None:
        if isinstance(first, Tensor):
            self._kernlet.built_for = tuple(first.shape)
        super()._build(first, given)

    def _apply(self, /, *arguments: Any, **keywords: Any) -> Any:
        if type(self).call is not Derived.call:
            return super()._apply(*arguments, **keywords)
        first = arguments[0] if arguments else next(iter(keywords.values()))
        if not self.built:
            self._build(first, keywords)
        result = self._checked_base()(*arguments, **keywords)
        if type(self).compute_mask is Derived.compute_mask and not self.supports_masking:
            return result
        return self._masked(_unmasked(result), first, keywords.get("mask", masks_of(first)))

    def _checked_base(self) -> Any:
        """A method that the subclass does not call itself is probably one that Keras's `call` does."""
        kinds = type(self).__mro__[: type(self).__mro__.index(Derived)]
        methods: dict[str, Any] = {
            name: getattr(x, "fget", x)
            for kind in kinds
            for name, x in vars(kind).items()
            if inspect.isfunction(x) or isinstance(x, property)
        }
        used = {
            other
            for name, x in methods.items()
            for other in _names_in(inspect.unwrap(x).__code__)
            if other != name
        }
        for name in methods:
            if name in HOOKS or not (name in used or FOLLOWED.fullmatch(name)):
                raise UnsupportedError(
                    f"overriding {name!r} of {self.parent.public_name} is not implemented."
                )
        return self._kernlet.base

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        """As a method, it gets only the masks that it is given, and leaves the result's to `compute_mask`."""
        base = self._checked_base()
        while len(arguments) > 1 and isinstance(arguments[-1], bool | None):  # `training`, or no mask
            keywords["training"], arguments = keywords.get("training") or arguments[-1], arguments[:-1]
        if len(arguments) > 1 and traits_of(type(base).__name__).recurrent:
            raise UnsupportedError(
                f"give the mask and the state to the call of {base.public_name} by keyword."
            )
        keywords = {key: x for key, x in keywords.items() if x is not None}
        return _unmasked(base(*_unmasked(arguments), **_unmasked(keywords)))

    def _masked(self, result: Any, inputs: Any, masks: Any) -> Any:
        drops = not self._kernlet.run.version.sequence_layers_pass_masks and not self.supports_masking
        if drops and re.search(SEQUENCE_LAYERS, self.parent.__name__):
            return result
        return super()._masked(result, inputs, masks)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        base = self._kernlet.base
        kind = type(base).__name__
        if mask is None and kind not in ("Embedding", "Masking"):
            return None
        found, has_rule = base.compute_mask(inputs, mask), re.search(OWN_MASK_RULES, kind)
        return mask if found is None and self.supports_masking and not has_rule else found


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(x) for x in code.co_consts if isinstance(x, CodeType)))


def _unmasked(nested: Any) -> Any:
    return for_user(map_leaves(lambda x: Tensor(x.node) if isinstance(x, Tensor) else x, nested))
