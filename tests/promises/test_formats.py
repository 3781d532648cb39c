"""A file of every format version is kept. tests/web and tests/tasks open them, and check their answers."""

import json
import zipfile
from pathlib import Path

import kernlet as kl
from tests.tiny_models import tiny

TESTS = Path(__file__).parents[1]


def version_in(archive, member):
    with zipfile.ZipFile(archive) as opened:
        return json.loads(opened.read(member))["version"]


def assert_all_are_kept(newest, pattern, member):
    kept = {path.stem: version_in(path, member) for path in TESTS.glob(pattern)}
    expected = {str(version): version for version in range(1, newest + 1)}
    assert kept == expected, f"keep a file of each version as tests/{pattern}, and never write it again"


def test_a_bundle_of_every_version_is_kept(tmp_path):
    kl.export(kl.load(tiny("mean_colour")), tmp_path)
    written = json.loads((tmp_path / "manifest.json").read_bytes())["version"]
    assert_all_are_kept(written, "web/formats/*.zip", "manifest.json")
    assert_all_are_kept(written, "web/formats/webgpu/*.zip", "manifest.json")


def test_a_classifier_of_every_version_is_kept(tmp_path):
    kl.tasks.KNNClassifier().save(tmp_path / "new.knn")
    assert_all_are_kept(version_in(tmp_path / "new.knn", "header.json"), "tasks/formats/*.knn", "header.json")
    assert all(kl.tasks.KNNClassifier.load(path).count() for path in TESTS.glob("tasks/formats/*.knn"))
