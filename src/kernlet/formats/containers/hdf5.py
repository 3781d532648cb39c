"""HDF5 from an untrusted source: nothing outside the file is read, and nothing huge is allocated."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import numpy as np

from kernlet.formats.containers.hdf5_strings import StringChecker
from kernlet.formats.damage import damaged
from kernlet.formats.limits import EXPANSION
from kernlet.graph.core import Array
from kernlet.support.errors import ModelFormatError
from kernlet.support.forks import import_with_hooks, unforked

_OPTIMIZER = re.compile(r"^optimizer\w*/")


class Hdf5:
    def __init__(self, file: Any, stream: IO[bytes], size: int) -> None:
        import h5py

        self._file = file
        self._strings = StringChecker(stream, size)
        self._size, self._bytes_read = size, 0
        links: dict[bytes, int] = {}
        file.id.links.visit(lambda path, link: links.update({path: link.type}), info=True)
        for path, kind in links.items():
            if kind != h5py.h5l.TYPE_HARD:
                raise _points_elsewhere(path.decode(errors="replace"))
        self.paths = dict.fromkeys(path.decode() for path in links)  # of groups and arrays
        # Arrays may stay in a file that is in memory, unless they would keep an optimizer's state there too.
        is_shared = isinstance(stream, io.BytesIO) and not any(map(_OPTIMIZER.search, self.paths))
        self._content = cast(io.BytesIO, stream).getvalue() if is_shared else b""

    def attribute(self, path: str, name: str) -> Any:
        """Text or numbers, or None if there is no such attribute. Other types can crash the library."""
        import h5py

        owner = self._file[path]
        if name not in owner.attrs:
            return None
        stored = owner.attrs.get_id(name)
        if stored.get_type().get_class() != h5py.h5t.STRING:
            _check_numbers(stored, name)
        elif stored.get_type().is_variable_str():
            self._strings.check(h5py.h5o.get_info(owner.id).addr, name, math.prod(stored.shape))
        return owner.attrs[name]

    def array(self, path: str) -> Array:
        """Through h5py's low-level calls, as its objects cost more than reading a small array does."""
        from h5py import h5d, h5s

        dataset = h5d.open(self._file.id, path.encode())
        settings, shape, dtype = dataset.get_create_plist(), dataset.shape, dataset.dtype
        if settings.get_external_count() or settings.get_layout() == h5d.VIRTUAL:
            raise _points_elsewhere(path)
        if dtype.kind not in "fiub":  # such as a vocabulary, whose layer will be refused by name
            return np.empty(0, object)
        _check_numbers(dataset, path)
        chunk = settings.get_chunk() if settings.get_layout() == h5d.CHUNKED else ()
        elements = max(math.prod(shape), math.prod(chunk))
        if math.prod(shape) and not dataset.get_storage_size():
            raise damaged(f"array {path!r} declares shape {shape}, which is more than the file holds")
        self._bytes_read += elements * dtype.itemsize
        EXPANSION.check(self._bytes_read / self._size, f"with {path!r}, the arrays take")
        start, size = dataset.get_offset() if self._content else None, elements * dtype.itemsize
        if start and not start % dtype.itemsize and size == dataset.get_storage_size():
            return np.frombuffer(self._content, dtype, elements, start).reshape(shape)
        array = np.zeros(shape, dtype)
        if array.size:
            dataset.read(h5s.ALL, h5s.ALL, array)
        return array


@contextmanager
def open_hdf5(stream: IO[bytes]) -> Iterator[Hdf5]:
    size = stream.seek(0, io.SEEK_END)
    # A child that inherited the open file would crash as it exits.
    with unforked(), import_with_hooks("h5py").File(stream, "r") as file:
        yield Hdf5(file, stream, size)


def _check_numbers(stored: Any, name: str) -> None:
    import h5py

    if stored.dtype.kind not in "fiub" or stored.get_type() != h5py.h5t.py_create(stored.dtype, logical=True):
        raise damaged(f"{name!r} has an impossible type")


def _points_elsewhere(path: str) -> ModelFormatError:
    return ModelFormatError(
        f"{path!r} in the model file links to data elsewhere, which Kernlet never follows. "
        "Use a file as Keras saved it."
    )
