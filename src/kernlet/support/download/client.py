"""Asks a server for one file, unless it shows that a copy which we have is still current."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from kernlet.support.download.urls import file_name, without_query
from kernlet.support.errors import ModelFormatError
from kernlet.support.limits import FILE_BYTES
from kernlet.support.text import printable

if TYPE_CHECKING:
    from requests import Response, Session

CHUNK_BYTES = 1 << 16
SETTLED_SECONDS = 2  # Last-Modified counts whole seconds, so a file younger than this may change unseen
WEB_PAGE = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|\?xml|!--)")


class OutageError(ModelFormatError):
    """The network or the server failed, which says nothing about the file."""


@dataclass(frozen=True)
class Reply:
    status: int
    location: str  # where the redirects ended
    digest: str = ""  # the body's SHA-256
    is_page: bool = False  # a web page, which many servers send in place of a file that they lack
    etag: str = ""
    stamp: str = ""  # Last-Modified and Content-Length

    @property
    def has_body(self) -> bool:
        return self.status == HTTPStatus.OK

    def agrees_with(self, other: "Reply") -> bool:
        """A page may differ on every visit, and so may the signature in a query."""
        if (self.status, self.is_page) != (other.status, other.is_page):
            return False
        is_file = self.has_body and not self.is_page
        return not is_file or (self.digest == other.digest and _same_place(self.location, other.location))


class Client:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.staged: dict[tuple[str, str], Path] = {}  # the bodies that arrived, by digest and file name

    def ask(self, url: str, known: Reply | None, timeouts: tuple[float, float]) -> Reply:
        """`timeouts` are the seconds of silence while connecting, and afterwards."""
        name = file_name(url)
        if known and known.stamp:
            # If-Modified-Since would miss the return of an older file.
            response = self._request("HEAD", url, timeouts)
            if _has_stamp(response, known):
                return replace(known, location=response.url)
        response = self._request("GET", url, timeouts, known.etag if known else "")
        if known and (response.status_code == HTTPStatus.NOT_MODIFIED or _has_stamp(response, known)):
            response.close()
            if _same_place(response.url, known.location):
                return replace(known, location=response.url)
            response = self._request("GET", url, timeouts)  # two files may have one ETag
        if is_transient(response.status_code):
            raise OutageError(cannot_download(url, f"{answered(response.status_code)}. Try again later."))
        if response.status_code != HTTPStatus.OK:
            response.close()
            return Reply(response.status_code, response.url)
        try:
            digest, start = self._save(response, name)
        except OSError as problem:
            raise ModelFormatError(cannot_download(url, _cause(problem, timeouts[1]))) from problem
        return Reply(HTTPStatus.OK, response.url, digest, bool(WEB_PAGE.match(start)), *_validators(response))

    @cached_property
    def _session(self) -> "Session":
        import requests

        return self._cleanup.enter_context(requests.Session())

    def _request(self, method: str, url: str, timeouts: tuple[float, float], etag: str = "") -> "Response":
        headers = {"Cache-Control": "no-cache"} | ({"If-None-Match": etag} if etag else {})  # a proxy's too
        try:
            response = self._session.request(method, url, headers=headers, timeout=timeouts, stream=True)
            if method == "HEAD" or response.status_code == HTTPStatus.NOT_MODIFIED:
                _ = response.content  # it is empty, but reading it frees the connection for reuse
        except (OSError, ValueError) as problem:
            raise OutageError(cannot_download(url, _cause(problem, timeouts[1]))) from problem
        return self._cleanup.enter_context(response)

    def _save(self, response: "Response", name: str) -> tuple[str, bytes]:
        """Gives the body's digest and its first bytes."""
        # Not a TemporaryDirectory, which a forked child would remove as it exits.
        path = Path(tempfile.mkdtemp(prefix="kernlet-"), name)
        self._cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
        checksum, start = hashlib.sha256(), b""
        if (length := response.headers.get("Content-Length", "")).isdecimal():
            FILE_BYTES.check(float(length), f"{name!r} has")
        with path.open("wb") as stream, closing(_with_progress(response, name)) as chunks:
            for chunk in chunks:
                FILE_BYTES.check(stream.tell() + len(chunk), f"{name!r} has")
                stream.write(chunk)
                checksum.update(chunk)
                start = start or chunk
        self.staged.setdefault((checksum.hexdigest(), name), path)
        return checksum.hexdigest(), start


def is_transient(status: int) -> bool:
    return status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status // 100 == 5


def cannot_download(url: str, cause: str) -> str:
    return f"cannot download {url!r}: {printable(cause)}"


def answered(status: int) -> str:
    phrase = HTTPStatus(status).phrase if status in list(HTTPStatus) else ""
    return f"the server answered {status} {phrase}".rstrip()


def _same_place(url: str, other: str) -> bool:
    return without_query(url) == without_query(other)


def _stamp(response: "Response") -> str:
    return f"{response.headers.get('Last-Modified')}; {response.headers.get('Content-Length')}"


def _has_stamp(response: "Response", known: Reply) -> bool:
    is_ok = response.status_code == HTTPStatus.OK
    return is_ok and _stamp(response) == known.stamp and _same_place(response.url, known.location)


def _validators(response: "Response") -> tuple[str, str]:
    """The ETag, or else the stamp. With neither, only its content can show that a file is the same."""
    headers = response.headers
    if "Content-Length" not in headers and "Transfer-Encoding" not in headers:
        return "", ""  # nothing shows whether all of the body came
    if etag := headers.get("ETag"):
        return etag, ""
    with suppress(KeyError, TypeError, ValueError):
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(headers["Last-Modified"])
        if age.total_seconds() >= SETTLED_SECONDS:
            return "", _stamp(response)
    return "", ""


def _with_progress(response: "Response", name: str) -> Generator[bytes, None, None]:
    from rich import progress
    from rich.console import Console

    console, length = Console(stderr=True), response.headers.get("Content-Length", "")
    columns = "{task.description}", progress.BarColumn(), progress.DownloadColumn()
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as display:
        task = display.add_task(name, total=int(length) if length.isdecimal() else None)
        for chunk in response.iter_content(CHUNK_BYTES):
            yield chunk
            display.advance(task, len(chunk))


def _cause(problem: BaseException, timeout: float) -> str:
    """The library's own messages are nests of exceptions."""
    import requests

    if isinstance(problem, requests.exceptions.ChunkedEncodingError):
        return "the connection ended before the file did. Try again."
    if isinstance(problem, OSError) and not isinstance(problem, requests.RequestException):
        return f"{problem.strerror or problem}. Make room in the temporary folder, or set TMPDIR."
    while problem.__context__ is not None and not isinstance(problem, TimeoutError):
        problem = problem.__context__
    if isinstance(problem, TimeoutError):
        return f"the server was silent for {timeout:g} seconds. Try again."
    return f"{getattr(problem, 'strerror', None) or problem}. Check the URL and the connection."
