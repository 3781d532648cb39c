"""Which hash a Keras layer's `salt` chooses."""

from collections.abc import Callable, Sequence
from functools import partial

from kernlet.ops.strings.farmhash import fingerprint
from kernlet.ops.strings.siphash import siphash


def hasher(salt: int | Sequence[int] | None) -> Callable[[bytes], int]:
    if salt is None:
        return fingerprint
    first, second = (salt, salt) if isinstance(salt, int) else salt
    return partial(siphash, (first, second))
