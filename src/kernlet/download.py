"""Files from http(s) URLs, kept in the cache once they have proved to be readable."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from kernlet.cache import cache_folder, note_growth, note_use
from kernlet.errors import InputError, ModelFormatError, UnsupportedError
from kernlet.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

TIMEOUT_SECONDS = 30.0  # of silence from the server, not for the whole file
CHUNK_BYTES = 1 << 16


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


@contextmanager
def downloads() -> Iterator["Downloads"]:
    """Read the files inside this block. If that finds fault with them, nothing new enters the cache."""
    with ExitStack() as cleanup:
        files = Downloads(cleanup)
        try:
            yield files
        except (InputError, UnsupportedError):
            files.keep()  # the caller will be back with other options
            raise
        except ModelFormatError as problem:
            problem.args = (files.with_urls(str(problem)),)
            raise
        files.keep()


class Downloads:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._paths: dict[str, Path] = {}
        self._new: dict[str, str] = {}  # each URL that was downloaded, to the one where its redirects ended

    def fetch(self, url: str) -> Path:
        return self._fetch(url, [url], refresh=False)

    def fetch_beside(self, url: str, name: str) -> Path:
        """As in TF.js, `name` is relative to the URL as it was given. Failing that, to where it led."""
        if name.startswith("/") or ".." in re.split(r"[/\\]", name):
            raise ModelFormatError(f"the model names the file {name!r}, which is outside its folder.")
        places = [_beside(base, name) for base in dict.fromkeys([url, self._new.get(url, url)])]
        # A model that is new may have new weights under the old names.
        return self._fetch(places[0], places, refresh=url in self._new)

    def keep(self) -> None:
        for url in self._new:
            entry = _entry(url)
            with suppress(OSError):  # an unwritable cache costs only the download
                entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
                    Path(shutil.move(self._paths[url], folder)).replace(entry)
                _checksum_file(entry).write_bytes(_checksum(entry))
                note_growth(entry.stat().st_size)

    def with_urls(self, message: str) -> str:
        """A message that names the URLs in place of their local copies."""
        for url, path in self._paths.items():
            message = message.replace(repr(str(path)), repr(url)).replace(str(path), printable(url))
        return message

    def _fetch(self, url: str, places: list[str], *, refresh: bool) -> Path:
        if url not in self._paths:
            note_use((path := _entry(url)).parent)
            if refresh or not _is_intact(path):
                staging = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kernlet-"))
                path = Path(staging, path.name)
                self._new[url] = _download_first(places, path)
            self._paths[url] = path
        return self._paths[url]


def in_folder(url: str, name: str) -> str:
    """The file `name`, if the URL is that of a folder. Otherwise the URL itself."""
    return _beside(url, name) if url.partition("?")[0].endswith("/") else url


def _beside(url: str, name: str) -> str:
    """Keeps the query, in which TF Hub wants ?tfjs-format=file."""
    address, mark, query = url.partition("#")[0].partition("?")
    return f"{address.rpartition('/')[0]}/{quote(name)}{mark}{query}"


def _entry(url: str) -> Path:
    """The file keeps its name, as far as every file system can hold it."""
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
        key = hashlib.sha256(url.encode()).hexdigest()
    except ValueError as problem:
        raise ModelFormatError(f"{url!r} is not a valid URL: {problem}.") from problem
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-100:].strip(".")
    return cache_folder() / "downloads" / key / (plain or "model")


def _checksum_file(entry: Path) -> Path:
    return entry.with_name(".sha256")  # the entry's own name never starts with a dot


def _checksum(path: Path) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest().encode()


def _is_intact(entry: Path) -> bool:
    try:
        return _checksum_file(entry).read_bytes() == _checksum(entry)
    except OSError:
        return False


def _download_first(places: list[str], path: Path) -> str:
    for url in places[:-1]:
        with suppress(ModelFormatError):
            return _download(url, path)
    return _download(places[-1], path)


def _download(url: str, path: Path) -> str:
    """Gives the URL where the redirects ended."""
    import pooch
    from rich import progress
    from rich.console import Console

    responses: list[Any] = []
    console = Console(stderr=True)
    columns = "{task.description}", progress.BarColumn(), progress.DownloadColumn()
    display = progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    downloader = pooch.HTTPDownloader(
        _Bar(display, path.name),
        CHUNK_BYTES,
        timeout=TIMEOUT_SECONDS,
        hooks={"response": lambda response, **_: responses.append(response)},
    )
    try:
        with display:
            downloader(url, path, None)
    except (OSError, ValueError) as problem:
        raise ModelFormatError(f"cannot download {url!r}: {printable(_cause(problem))}") from problem
    finally:
        for response in responses:
            response.close()
    return str(responses[-1].url)


def _cause(problem: BaseException) -> str:
    """The library's own messages are nests of exceptions."""
    import requests

    if isinstance(problem, requests.HTTPError) and (response := problem.response) is not None:
        return f"the server answered {response.status_code} {response.reason}. Check the URL."
    if isinstance(problem, requests.exceptions.ChunkedEncodingError):
        return "the connection ended before the file did. Try again."
    while problem.__context__ is not None and not isinstance(problem, TimeoutError):
        problem = problem.__context__
    if isinstance(problem, TimeoutError):
        return f"the server was silent for {TIMEOUT_SECONDS:g} seconds. Try again."
    return f"{getattr(problem, 'strerror', None) or problem}. Check the URL and the connection."


class _Bar:
    """A Rich progress bar, with the members of tqdm's that pooch uses."""

    total = 0

    def __init__(self, display: "Progress", name: str) -> None:
        self._display, self._task = display, display.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._display.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._display.reset(self._task)

    def close(self) -> None:
        self._display.remove_task(self._task)
