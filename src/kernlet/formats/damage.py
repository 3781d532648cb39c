"""Turns whatever a malformed file provokes into one kind of error."""

from collections.abc import Iterator
from contextlib import contextmanager

from kernlet.graph.core import origin
from kernlet.support.errors import InputError, KernletError, ModelFormatError, UnsupportedError
from kernlet.support.resources import refused
from kernlet.support.text import printable

_BEFORE, _AFTER = "the model file is damaged or cut off: ", ". Download or save it again."


def damaged(cause: str) -> ModelFormatError:
    return ModelFormatError(f"{_BEFORE}{printable(cause)}{_AFTER}")


@contextmanager
def blame_code() -> Iterator[None]:
    """For weights that go into an architecture in code, which is more likely to be wrong than they are."""
    try:
        yield
    except ModelFormatError as error:
        if not str(error).startswith(_BEFORE):
            raise
        cause = str(error).removeprefix(_BEFORE).removesuffix(_AFTER)
        raise ModelFormatError(
            f"the weights do not fit the model: {cause}. Use the code that trained them."
        ) from error


@contextmanager
def blame_file(what: str) -> Iterator[None]:
    """For code that trusts a file's structure. Bad bytes make its parsers raise almost anything."""
    try:
        yield
    except (KernletError, Warning):  # a warning is raised where the user has asked for that
        raise
    except MemoryError as error:
        raise refused(error) from error
    except Exception as error:
        raise damaged(f"{what} ({type(error).__name__}: {str(error)[:200]})") from error


@contextmanager
def inside(name: str, label: str, parts: str) -> Iterator[None]:
    """While a layer or a node runs: its kernels get its `name`, and its errors its `label`."""
    with origin(name), blame_file(f"{label} has impossible {parts}"):
        try:
            yield
        except (InputError, UnsupportedError) as error:
            raise type(error)(f"{label}: {error}") from error.__cause__
