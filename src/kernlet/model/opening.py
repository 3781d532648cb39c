"""A model's files, known by their content. Those that the cache has met are not parsed again.

Its *identity* is a hash of all that was read, of the options, and of Kernlet itself.
"""

import hashlib
import json
import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernlet.runtime.model.interface import Interface
from kernlet.support.cache import Entry
from kernlet.support.errors import ModelFormatError
from kernlet.support.fingerprint import fingerprint
from kernlet.support.locks import Lock
from kernlet.support.mapped import PART, Mapped, open_mapped, write_mapped
from kernlet.support.observations import Look, Observations, answer, contents, note, observing
from kernlet.support.write_behind import finish_writing, write_behind

if TYPE_CHECKING:
    from kernlet.formats.network import Network

MOST_NAMESAKES = 8  # models whose files have the same names and sizes


class Opened:
    """A Network, which is made only when something needs it. Without an identity, it is not for the cache."""

    def __init__(
        self, interface: Interface, make: Callable[[], "Network"], identity: str | None = None
    ) -> None:
        self.interface, self.identity, self._make = interface, identity, make
        self.is_known = False  # to the cache, and so to be a model that can run
        self._network: Network | None = None
        self._lock = Lock()
        self._remember: Callable[[], None] | None = None

    @staticmethod
    def of(network: "Network", identity: str | None = None) -> "Opened":
        return Opened(network.interface, lambda: network, identity)

    @property
    def network(self) -> "Network":
        with self._lock:
            self._network = self._network or self._make()
            return self._network

    def remember(self) -> None:
        """Once it is to run, and while its weights are still those of the file."""
        remember, self._remember = self._remember, None
        if remember:
            remember()


def opened_by(
    read: Callable[[], "Network"],
    sources: Sequence[Path | bytes],
    options: Sequence[Any],
    *,
    is_plain: bool,
    is_local: bool = True,
) -> Opened:
    """A plain model has no code of the user's. A local one's files are these, or lie beside them."""
    limits = sorted(item for item in os.environ.items() if item[0].startswith("KERNLET_MAX_"))
    given = [hashlib.sha256(x).hexdigest() if isinstance(x, bytes) else x.name for x in sources]
    request = json.dumps([fingerprint(), limits, options, given])
    paths = [source.absolute() for source in sources if isinstance(source, Path)]
    namesakes = Entry(f"{request} {list(map(_size, paths))}", PART)

    def read_afresh() -> tuple["Network", Observations, str | None]:
        with observing() as seen:
            network = read()
        if not _holds(seen, {}):  # a file changed meanwhile
            return network, seen, None
        identity = hashlib.sha256(json.dumps([request, contents(seen)]).encode()).hexdigest()
        for name, variable in network.variables.items():
            variable.content.origin = f"{identity} {name}"
        return network, seen, identity

    def restored(identity: str, copy: Mapped) -> "Network":
        if copy.is_intact(range(len(copy.blocks))):
            return pickle.loads(copy.blocks[0].data, buffers=copy.blocks[1:])  # type: ignore[no-any-return]
        network, _, now = read_afresh()
        if now != identity:
            raise ModelFormatError(
                "the cache's copy of the model is damaged, and its files have changed. Load it again."
            )
        _keep_copy(identity, network)
        return network

    finish_writing()
    answers: Observations = {}
    for identity, looks in json.loads((is_plain and is_local and namesakes.read()) or "[]"):
        seen = {
            Look(method, _beside(paths[base], parts), pattern): x for method, base, parts, pattern, x in looks
        }
        if _holds(seen, answers) and (copy := open_mapped(identity)):
            note(seen)
            opened = Opened(Interface.from_json(copy.header), partial(restored, identity, copy), identity)
            opened.is_known = True
            return opened

    network, seen, identity = read_afresh()
    opened = Opened.of(network, identity if is_plain else None)

    def add_namesake(looks: list[Any]) -> None:
        others = [x for x in json.loads(namesakes.read() or "[]") if x != [identity, looks]]
        namesakes.write(json.dumps([[identity, looks], *others][:MOST_NAMESAKES]).encode())

    def remember() -> None:
        if identity and (looks := _relative(seen, paths)) is not None:
            _keep_copy(identity, network, then=partial(add_namesake, looks))

    opened._remember = remember if is_local else None
    return opened


def _size(path: Path) -> int | None:
    with suppress(OSError, ValueError):
        return path.stat().st_size if path.is_file() else None
    return None


def _holds(seen: Observations, answers: Observations) -> bool:
    """`answers` has the looks that have just been taken, and gets more."""
    with suppress(OSError):
        for look in sorted(seen, key=lambda look: look.method == "content"):  # the slow ones last
            if look not in answers:
                answers[look] = answer(look)
            if answers[look] != seen[look]:
                return False
        return True
    return False


def _beside(source: Path, parts: Sequence[str]) -> Path:
    return source.parent.joinpath(*parts)


def _relative(seen: Observations, paths: Sequence[Path]) -> list[Any] | None:
    """So that the model may be moved. None if a file lay elsewhere."""
    looks = []
    for (method, path, pattern), found in seen.items():
        if method == "glance" and Look("content", path) in seen:
            continue
        bases = [base for base, source in enumerate(paths) if path.is_relative_to(source.parent)]
        if not bases:
            return None
        looks += [[method, x, list(path.relative_to(paths[x].parent).parts), pattern, found] for x in bases]
    return looks


def _keep_copy(identity: str, network: "Network", then: Callable[[], None] = lambda: None) -> None:
    """The files may be gone by the time that a later process needs more than its compiled code."""
    import cloudpickle  # which, unlike pickle, takes lambdas

    arrays: list[pickle.PickleBuffer] = []
    content = cloudpickle.dumps(network, protocol=5, buffer_callback=arrays.append)
    header, blocks = network.interface.as_json(), [memoryview(content), *(x.raw() for x in arrays)]

    def write() -> None:
        if write_mapped(identity, header, blocks):
            then()

    if not network.assignments:
        write_behind(write, sum(block.nbytes for block in blocks))
