"""Models at URLs."""

import socket

import pytest

import kernlet as kl
from tests.formats.samples import CASE, SAMPLES, WHOLE
from tests.keras.files import assert_predicts


def cached(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def check(url, **options):
    assert_predicts(kl.load(url, backend="reference", **options), *CASE)


@pytest.mark.parametrize("kind", ["hdf5", "zipped", "keras-js message", "keras-js buffer", "tfjs layers"])
def test_a_model_is_downloaded_once_with_its_shards(server, kind):
    server.files = SAMPLES[kind]
    url = f"{server.url}/{next(iter(server.files))}?format=file"
    check(url)
    assert {f"/{name}?format=file" for name in server.files} <= set(server.asked)
    server.sent.clear()
    check(url)
    assert server.sent == []


def test_a_folder_behind_a_redirect(server):
    server.files = SAMPLES["tfjs layers"]
    check(f"{server.url}/moved/")


def test_weights_at_a_url(server):
    server.files = SAMPLES["listed weights"]
    check(server.files["model.json"], weights=f"{server.url}/weights.h5")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.h5", "404"),
        ("cut/model.h5", "ended before the file did"),
        ("silent/model.h5", "silent for 0.5 seconds"),
        ("page.h5", r"page\.h5.* is an HTML web page"),
        ("model.json", "404"),  # for its last shard
    ],
)
def test_a_failure_is_named_and_leaves_nothing_in_the_cache(server, monkeypatch, tmp_path, path, message):
    if "silent" in path:
        monkeypatch.setattr("kernlet.support.download.sets.TIMEOUT_SECONDS", 0.5)
    server.files |= {"page.h5": b"<!DOCTYPE html><p>Sign in", **dict([*SAMPLES["tfjs layers"].items()][:-1])}
    with pytest.raises(kl.ModelFormatError, match=message):
        kl.load(f"{server.url}/{path}")
    assert cached(tmp_path) == []


def test_a_port_that_does_not_listen(server):
    with socket.socket() as unused, pytest.raises(kl.ModelFormatError, match="cannot download"):
        unused.bind(("127.0.0.1", 0))
        kl.load(f"http://127.0.0.1:{unused.getsockname()[1]}/model.h5")


def test_a_damaged_copy_is_downloaded_again(server, tmp_path):
    check(f"{server.url}/model.h5")
    next(tmp_path.rglob("model.h5")).write_bytes(WHOLE[:-1] + b"?")
    check(f"{server.url}/model.h5")
    assert len(server.sent) == 2


def test_a_file_past_the_limit_is_refused_before_its_body_is_read(server, monkeypatch):
    monkeypatch.setenv("KERNLET_MAX_FILE_BYTES", str(len(WHOLE) - 1))
    with pytest.raises(kl.UnsupportedError, match="KERNLET_MAX_FILE_BYTES"):
        check(f"{server.url}/cut/model.h5")
