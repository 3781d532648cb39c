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
        self,
        interface: Interface,
        make: Callable[[], "Network"],
        identity: str | None = None,
        remember: Callable[[], None] | None = None,
        is_known: bool = False,
    ) -> None:
        self.interface, self.identity, self._make, self._remember = interface, identity, make, remember
        self.is_known = is_known  # to the cache, and so to be a model that can run
        self._network: Network | None = None
        self._lock = Lock()

    @staticmethod
    def of(
        network: "Network", identity: str | None = None, remember: Callable[[], None] | None = None
    ) -> "Opened":
        return Opened(network.interface, lambda: network, identity, remember)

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
    request = _Request(read, sources, options)
    may_remember = is_plain and is_local
    if may_remember and (known := request.known()):
        return known
    network, seen, identity = request.read()
    remember = partial(request.remember, network, seen, identity) if may_remember and identity else None
    return Opened.of(network, identity if is_plain else None, remember)


class _Request:
    """One call of `load`. Its *namesakes* are the models that the cache has met by these names and sizes."""

    def __init__(
        self, read: Callable[[], "Network"], sources: Sequence[Path | bytes], options: Sequence[Any]
    ) -> None:
        limits = sorted(item for item in os.environ.items() if item[0].startswith("KERNLET_MAX_"))
        given = [
            hashlib.sha256(x).hexdigest() if isinstance(x, bytes) else x.absolute().name for x in sources
        ]
        self._read, self._key = read, json.dumps([fingerprint(), limits, options, given])
        self._paths = [source.absolute() for source in sources if isinstance(source, Path)]
        self._entry = Entry(f"{self._key} {list(map(_size, self._paths))}", PART)

    def _namesakes(self) -> list[Any]:
        """Each one's identity, and the looks that were taken at its files."""
        return list(json.loads(self._entry.read() or "[]"))

    def known(self) -> Opened | None:
        finish_writing()
        answers: Observations = {}
        for identity, looks in self._namesakes():
            seen = {
                Look(method, self._paths[base].parent.joinpath(*parts), pattern): found
                for method, base, parts, pattern, found in looks
            }
            if _holds(seen, answers) and (copy := open_mapped(identity)):
                note(seen)
                restored = partial(self._restored, identity, copy)
                return Opened(Interface.from_json(copy.header), restored, identity, is_known=True)
        return None

    def read(self) -> tuple["Network", Observations, str | None]:
        with observing() as seen:
            network = self._read()
        if not _holds(seen, {}):  # a file changed meanwhile
            return network, seen, None
        identity = hashlib.sha256(json.dumps([self._key, contents(seen)]).encode()).hexdigest()
        for name, variable in network.variables.items():
            variable.content.origin = f"{identity} {name}"
        return network, seen, identity

    def remember(self, network: "Network", seen: Observations, identity: str) -> None:
        if (looks := _relative(seen, self._paths)) is not None:
            _keep_copy(identity, network, then=partial(self._add_namesake, [identity, looks]))

    def _add_namesake(self, namesake: list[Any]) -> None:
        others = [x for x in self._namesakes() if x != namesake]
        self._entry.write(json.dumps([namesake, *others][:MOST_NAMESAKES]).encode())

    def _restored(self, identity: str, copy: Mapped) -> "Network":
        if copy.is_intact(range(len(copy.blocks))):
            return pickle.loads(copy.blocks[0].data, buffers=copy.blocks[1:])  # type: ignore[no-any-return]
        network, _, now = self.read()
        if now != identity:
            raise ModelFormatError(
                "the cache's copy of the model is damaged, and its files have changed. Load it again."
            )
        _keep_copy(identity, network)
        return network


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
