"""The addresses of a model's files."""

import re
from pathlib import PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from kernlet.support.errors import ModelFormatError


def in_folder(url: str, name: str) -> str:
    """The file `name`, if the URL is that of a folder. Otherwise the URL itself."""
    return sibling_url(url, name) if without_query(url).endswith("/") else url


def sibling_url(url: str, name: str) -> str:
    """Keeps the query, in which TF Hub wants ?tfjs-format=file."""
    if name.startswith("/") or ".." in re.split(r"[/\\]", name):
        raise ModelFormatError(f"the model names the file {name!r}, which is outside its folder.")
    address, mark, query = url.partition("#")[0].partition("?")
    return f"{address.rpartition('/')[0]}/{quote(name)}{mark}{query}"


def without_query(url: str) -> str:
    return url.partition("?")[0]


def file_name(url: str) -> str:
    """As far as every file system can hold it."""
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
    except ValueError as problem:
        raise ModelFormatError(f"{url!r} is not a valid URL: {problem}.") from problem
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-100:].strip(".") or "model"
