"""The activation that makes probabilities of a classifier's logits."""

import re
from enum import StrEnum

import numpy as np

from kernlet.graph.core import Array
from kernlet.support.errors import InputError
from kernlet.tasks.models import sigmoid

# Among the names of Keras's and TF.js's losses.
_FOR_EACH_CLASS = re.compile(r"binary|bce|sigmoid", re.IGNORECASE)
_FOR_ONE_CLASS = re.compile(r"(categorical|softmax).*cross_?entropy", re.IGNORECASE)
_FOR_QUANTITIES = re.compile(
    r"^m(s|a|ap|sl)e$|^mean_?(squared|absolute)|huber|log_?cosh|poisson", re.IGNORECASE
)
_WAY_ON = (
    "`kernlet run` gives the outputs as they are. If they are logits, name their activation with "
    "--activation, or activation= in Python."
)


class Activation(StrEnum):
    SOFTMAX = "softmax"  # a picture is of one class
    SIGMOID = "sigmoid"  # it may be of several

    def __call__(self, logits: Array) -> Array:
        if len(logits) == 1 or self is Activation.SIGMOID:  # one logit is class 1's less class 0's
            return sigmoid(logits)
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits)))


def activation_for(loss: str | None, *, is_lone_number: bool) -> Activation:
    """The one that the loss applied in training. A lone number is a single output without labels."""
    if not loss:
        if is_lone_number:
            raise InputError(
                "the model gives one unbounded number, and has neither a loss nor labels, so that may be "
                f"a quantity and not a class's score. {_WAY_ON}"
            )
        return Activation.SOFTMAX
    if _FOR_EACH_CLASS.search(loss):
        return Activation.SIGMOID
    if _FOR_ONE_CLASS.search(loss):
        return Activation.SOFTMAX
    meaning = (
        "it gives quantities, not classes"
        if _FOR_QUANTITIES.search(loss)
        else "it is not known what makes probabilities of its scores"
    )
    raise InputError(f"the model was trained with the loss {loss!r}, so {meaning}. {_WAY_ON}")
