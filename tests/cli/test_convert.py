"""`kernlet convert`."""

import tarfile
from pathlib import Path

import pytest

from tests.keras.built import X
from tests.keras.checkpoints import ARCHIVE
from tests.keras.files import assert_predicts, load, recorded
from tests.keras.test_built import check


@pytest.fixture
def old(tmp_path):
    (folder := tmp_path / "old").mkdir()
    (folder / "model.h5").write_bytes(recorded("2", "sequential.h5"))
    (folder / "labels.txt").write_text("0 cat\n1 dog\n")
    return folder


def test_the_labels_go_with_the_model(kernlet, old):
    assert "Copied labels.txt" in kernlet("convert", old, "new.keras").out
    assert Path("labels.txt").read_text() == "0 cat\n1 dog\n"
    assert_predicts(load("new.keras"), "2", "sequential")
    assert "Copied" not in kernlet("convert", old / "model.h5", old / "new.keras").out


@pytest.mark.parametrize("has_its_own", [True, False])
def test_other_labels_are_neither_replaced_nor_taken_for_the_models(kernlet, old, has_its_own):
    if not has_its_own:
        (old / "labels.txt").unlink()
    Path("labels.txt").write_text("yes\nno\n")
    assert "Choose another folder" in kernlet("convert", old, "new.keras", status=1).err
    assert Path("labels.txt").read_text() == "yes\nno\n"
    assert not Path("new.keras").exists()


def test_a_saved_model_is_read_as_its_layers(kernlet, tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    kernlet("convert", "untraced", "new.keras")
    check([load("new.keras").predict(X)], tmp_path / "small.npz")
