"""A model's files at http(s) URLs, which are checked, used and cached as one set.

A set is the server's reply for each URL, so a file's absence is a part of it. The cache keeps each body under
its digest, and the replies in one entry that is written last. So a set is replaced whole, with no lock.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from kernlet.support.cache import Entry, find_download, keep_download
from kernlet.support.download.client import Client, OutageError, Reply, answered, cannot_download
from kernlet.support.download.urls import file_name, sibling_url
from kernlet.support.errors import InputError, KernletError, ModelFormatError, UnsupportedError
from kernlet.support.text import printable

Result = TypeVar("Result")

TIMEOUT_SECONDS = 30.0  # of silence from the server, not for the whole file
BRIEF_TIMEOUTS = 2.0, 8.0  # while connecting and afterwards, where there is a set to fall back on
ATTEMPTS = 5  # at reading files that change meanwhile
NO_SUCH_FILE = "no-such-file.kernlet"


def read_downloads(urls: Sequence[str], read: Callable[["Downloads"], Result]) -> Result:
    """What `read` makes of files that were all on the server at one time. `urls` name the set.

    If it finds fault with them, nothing new enters the cache.
    """
    with ExitStack() as cleanup:
        files = Downloads(Client(cleanup), Entry(json.dumps(["set 1", *urls]), "downloads"))
        files.open()
        for _ in range(ATTEMPTS):
            files.begin()
            try:
                result = read(files)
            except KernletError as problem:
                if files.outage is not None:  # which a reader may have taken for a missing file
                    raise files.outage from None
                if not files.held_still():
                    continue
                if isinstance(problem, InputError | UnsupportedError):
                    files.keep(is_complete=False)  # the caller will be back with other options
                problem.args = (files.with_urls(str(problem)),)
                raise
            if files.outage is not None:
                raise files.outage
            if files.held_still():
                files.keep(is_complete=True)
                return result
    raise ModelFormatError(
        f"the files of {urls[0]!r} kept changing while they were downloaded. Try again when the upload is "
        "over, or save them in a folder and load that."
    )


class Downloads:
    def __init__(self, client: Client, record: Entry) -> None:
        self._client, self._record = client, record
        stored = json.loads(record.read() or "{}")
        self._kept = {url: Reply(**fields) for url, fields in stored.items()}
        self._replies: dict[str, Reply] = {}
        self._cached: dict[tuple[str, str], Path | None] = {}  # by digest and file name
        self._wanted: set[str] = set()  # by the reader
        self._used: dict[str, None] = {}  # those of them that have a reply, in order
        self._has_news = False  # since all the replies were last seen to agree with the server
        self._offline: OutageError | None = None  # why the kept set stands in for the server
        self.outage: OutageError | None = None  # that kept a file from the reader

    def fetch(self, url: str) -> Path:
        return self._fetch([url])

    def fetch_sibling(self, url: str, name: str) -> Path:
        return self._fetch(self._places(url, name))

    def read_optional(self, url: str, name: str) -> bytes | ModelFormatError | None:
        """A file beside `url`, or None if there is none, or else why that cannot be told."""
        try:
            for place in (places := self._places(url, name)):
                if (reply := self._reply(place)).has_body and not reply.is_page:
                    return self._body(place).read_bytes()
            self._check_absent(places[0])
        except ModelFormatError as problem:
            return ModelFormatError(str(problem))
        except OSError as problem:
            return ModelFormatError(
                cannot_download(sibling_url(url, name), f"{problem.strerror}. Try again.")
            )
        return None

    def open(self) -> None:
        """Ask about the kept set, up to its first change. Without a server, it stands as it is."""
        if not all(self._path(url, reply) for url, reply in self._kept.items() if reply.has_body):
            return
        try:
            for url in self._kept:
                self._ask(url, BRIEF_TIMEOUTS)
                if self._has_news:
                    break
        except OutageError as problem:
            self._replies, self._offline = dict(self._kept), problem

    def begin(self) -> None:
        """A model that has changed may name other files."""
        self._wanted.clear()
        self._used.clear()

    def held_still(self) -> bool:
        """Whether the replies belong together, as they do if none has changed since the last one came."""
        is_cleared = any(path and not path.exists() for path in self._cached.values())
        if is_cleared:
            self._cached.clear()
        elif not self._has_news:
            return True
        self._has_news = is_cleared
        self._replies = {url: self._replies[url] for url in self._used}
        for url in self._used:
            self._ask(url)
        return not self._has_news

    def keep(self, *, is_complete: bool) -> None:
        """A kept set does not give way to one that lacks some of its replies."""
        if self._kept and (not is_complete or (self._kept.keys() - self._replies.keys()) & self._wanted):
            return
        replies = {url: self._replies[url] for url in self._used}
        with suppress(OSError):  # an unwritable cache costs only the download
            for url, reply in replies.items():
                if reply.has_body and not self._cached.get(key := (reply.digest, file_name(url))):
                    keep_download(*key, self._body(url))
            if replies != self._kept:
                self._record.write(json.dumps({url: vars(reply) for url, reply in replies.items()}).encode())

    def with_urls(self, message: str) -> str:
        """A message that names the URLs in place of their local copies."""
        for url in self._used:
            if path := self._path(url, self._replies[url]):
                message = message.replace(repr(str(path)), repr(url)).replace(str(path), printable(url))
        return message

    def _places(self, url: str, name: str) -> list[str]:
        """As in TF.js, `name` is relative to the URL as it was given. Failing that, to where it led."""
        return list(dict.fromkeys([sibling_url(url, name), sibling_url(self._reply(url).location, name)]))

    def _fetch(self, places: Sequence[str]) -> Path:
        try:
            for url in places:
                if (reply := self._reply(url)).has_body:
                    return self._body(url)
        except OutageError as problem:
            self.outage = problem
            raise
        raise ModelFormatError(cannot_download(url, f"{answered(reply.status)}. Check the URL."))

    def _check_absent(self, url: str) -> None:
        """A bucket that may not be listed answers 403 for a file that it lacks, and a web app its front page.

        Either may also hide a file that is there. A name that no file has tells the two apart.
        """
        reply = self._reply(url)
        if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            return
        may_be_absent = reply.is_page or reply.status == HTTPStatus.FORBIDDEN
        if not (may_be_absent and reply.agrees_with(self._reply(sibling_url(url, NO_SUCH_FILE)))):
            cause = "the server sent a web page" if reply.is_page else answered(reply.status)
            advice = "Get access to it, or save the model's files in a folder and load that."
            raise ModelFormatError(cannot_download(url, f"{cause}. {advice}"))

    def _reply(self, url: str) -> Reply:
        self._wanted.add(url)
        if url not in self._replies:
            if self._offline is not None:
                raise OutageError(f"{url!r} is not in the cache, and Kernlet {self._offline}")
            self._ask(url)
        self._used[url] = None
        return self._replies[url]

    def _ask(self, url: str, timeouts: tuple[float, float] | None = None) -> None:
        before = self._replies.get(url) or self._kept.get(url)
        known = before if before and self._path(url, before) else None
        self._replies[url] = now = self._client.ask(url, known, timeouts or (TIMEOUT_SECONDS,) * 2)
        self._has_news |= before is None or not now.agrees_with(before)

    def _path(self, url: str, reply: Reply) -> Path | None:
        if not reply.has_body:
            return None
        if (key := (reply.digest, file_name(url))) not in self._cached:
            self._cached[key] = find_download(*key)
        return self._cached[key] or self._client.staged.get(key)

    def _body(self, url: str) -> Path:
        if (path := self._path(url, self._replies[url])) is None:
            raise ModelFormatError(cannot_download(url, "its copy has left the cache. Try again."))
        return path
