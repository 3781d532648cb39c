"""The wheel and the sdist hold the package's committed files, and nothing else."""

import subprocess
import tarfile
import zipfile
from email import message_from_bytes

import pytest

from kernlet import __version__

pytestmark = pytest.mark.packaging

RELEASE = f"kernlet-{__version__}"


@pytest.fixture(scope="module")
def sources(request):
    listed = subprocess.check_output(["git", "ls-files", "src"], cwd=request.config.rootpath, text=True)
    return set(listed.splitlines())


def test_the_wheel(wheel, sources):
    assert wheel.name == f"{RELEASE}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    records = "METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"
    package = {name.removeprefix("src/") for name in sources}
    assert names == package | {f"{RELEASE}.dist-info/{name}" for name in records}
    static = "index.html", "loader/kernlet.d.mts", "loader/kernlet.mjs", "page/main.mjs"
    assert names > {"kernlet/py.typed", *(f"kernlet/exporters/web/static/{name}" for name in static)}


def test_the_sdist(built, sources):
    with tarfile.open(built / f"{RELEASE}.tar.gz") as archive:
        names = {name.removeprefix(f"{RELEASE}/") for name in archive.getnames()}
    assert names == sources | {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


def test_the_metadata(wheel, request):
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(f"{RELEASE}.dist-info/METADATA"))
        licence = archive.read(f"{RELEASE}.dist-info/licenses/LICENSE").decode()
    assert metadata["License-Expression"] == "MIT" and licence.startswith("MIT License")
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert metadata.get_payload().startswith("# Kernlet")
    assert set(metadata.get_all("Provides-Extra")) == {"cuda", "dask", "test", "wasm", "webgpu"}
    classifiers = metadata.get_all("Classifier")
    assert "Typing :: Typed" in classifiers
    pythons = [name.rpartition(" ")[2] for name in classifiers if ":: Python :: 3." in name]
    assert metadata["Requires-Python"] == ">=" + min(pythons, key=lambda version: int(version[2:]))
