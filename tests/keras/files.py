"""The recordings, and ways to alter their files."""

import io
import json
import zipfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

import kernlet

# By Keras version, then by file name.
ARCHIVES = {
    folder.name: {
        member.name: member
        for path in sorted(folder.glob("*.zip"))
        for member in zipfile.Path(path).iterdir()
    }
    for folder in sorted(Path(__file__).with_name("recordings").iterdir())
}


def names(version):
    return list(ARCHIVES[version])


def recorded(version, name):
    return ARCHIVES[version][name].read_bytes()


def recorded_arrays(version, case, prefix=""):
    with np.load(io.BytesIO(recorded(version, f"{case}.npz"))) as arrays:
        return {key: arrays[key] for key in arrays if key.startswith(prefix)}


def load(source, **options):
    """On the backend that compiles nothing."""
    return kernlet.load(source, backend="reference", **options)


def assert_predicts(model, version, case):
    """Each output is within its own type's rounding of Keras's, relative to its largest finite value."""
    inputs = list(recorded_arrays(version, case, "in:").values())
    expected = recorded_arrays(version, case, "out:")
    results = model.predict(inputs if len(inputs) > 1 else inputs[0])
    for (key, want), got in zip(expected.items(), results if len(expected) > 1 else [results], strict=True):
        if want.dtype.kind == "S":
            assert got.tolist() == np.strings.decode(want).tolist(), key
        elif want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, err_msg=key, strict=True)
        else:
            # The order of the arithmetic decides between NaN and an infinity, so they count as one.
            got, want = (np.where(np.isfinite(x), x, np.nan) for x in (got, want))
            largest = np.abs(want[np.abs(want) < np.finfo(want.dtype).max]).max(initial=0)
            tolerance = (1e-12 if want.dtype == np.float64 else 1e-5) * largest
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=key, strict=True)


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return stream.getvalue()


class Altered:
    """A recorded .h5 file. Change it inside `with altered.file()` or `with altered.config()`."""

    def __init__(self, case, version="2"):
        self._stream = io.BytesIO(recorded(version, f"{case}.h5"))

    @property
    def data(self):
        return self._stream.getvalue()

    def file(self):
        return h5py.File(self._stream, "r+")

    @contextmanager
    def config(self):
        with self.file() as file:
            model = json.loads(file.attrs["model_config"])
            yield model
            file.attrs["model_config"] = json.dumps(model)

    @contextmanager
    def layer(self, name):
        with self.config() as model:
            yield next(layer for layer in model["config"]["layers"] if layer["config"]["name"] == name)
