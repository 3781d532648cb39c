"""The refusal of a model whose scaling is unknown, with what the user needs to choose one."""

from collections.abc import Mapping

from kernlet.pictures.scaling import USUAL, Scaling
from kernlet.support.errors import InputError
from kernlet.support.text import printable


def unknown_scaling(answers: Mapping[Scaling, str], picture: str) -> InputError:
    """`answers` are the model's for `picture`, in a few words each."""
    shown = {scaling: printable(words) for scaling, words in answers.items()}
    width = max(map(len, shown.values()))
    rows = "".join(f"\n  {x:<6}  {words:<{width}}  if trained with {USUAL[x]}" for x, words in shown.items())
    return InputError(
        "the model's file does not say how pixels were scaled in training, and a wrong scaling gives wrong "
        f"answers. Name it with --scale, or scale= in Python. For {picture}, the usual ones give:{rows}\n"
        "The surest need not be the right one: look in the training code, or try pictures that you know."
    )
