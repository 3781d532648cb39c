"""A model's files are one set: the weights and the labels that a call uses were on the server together."""

import itertools
import json
import pkgutil
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.files import File
from kernlet.support.cache import cache_folder
from tests.formats.writing import tfjs_files
from tests.full_disk import PLACES, bytes_before, room_for

PAGE = b"<!DOCTYPE html><title>My app</title>"
LAYERS = [
    ("InputLayer", {"name": "x", "batch_input_shape": [None, 1, 1, 3]}),
    ("Flatten", {"name": "flat"}),
    ("Dense", {"name": "scores", "units": 3, "use_bias": False, "activation": "softmax"}),
]
CONFIG = {
    "keras_version": "2.2.4",
    "class_name": "Sequential",
    "config": {"name": "colours", "layers": [{"class_name": kind, "config": it} for kind, it in LAYERS]},
}


def release(number, label_file="metadata.json"):
    """Each release has its classes in another order, so only its own labels call a red picture red."""
    names = np.roll([f"red {number}", "green", "blue"], number).tolist()
    labels = json.dumps({"labels": names}) if label_file == "metadata.json" else "\n".join(names)
    kernel = np.roll(np.eye(3, dtype=np.float32), number, axis=1)
    return tfjs_files(CONFIG, {"scores/kernel": kernel}, shard_size=12) | {label_file: labels.encode()}


def answer(server, folder="/"):
    classifier = kl.tasks.ImageClassifier(server.url + folder, scale="0..1", backend="reference")
    best = classifier(np.uint8([[[255, 0, 0]]]))[0]
    assert best.score == pytest.approx(np.e / (np.e + 2))  # which mixed shards would not give
    return best.label


@pytest.fixture(autouse=True)
def first_release(server):
    server.files = release(0)


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("folder", ["/", "/moved/"])
def test_a_new_release_is_seen_though_its_model_json_is_the_same(server, validator, folder):
    server.validator = validator
    assert release(0)["model.json"] == release(1)["model.json"]
    for number, modified in (0, 1_600_000_000), (1, 1_700_000_000), (2, 1_500_000_000):  # the last is older
        server.files, server.modified = release(number), modified
        assert answer(server, folder) == f"red {number}"
    server.sent.clear()
    assert answer(server, folder) == "red 2"
    assert bool(server.sent) == (validator is None)


def test_a_change_within_the_second_of_last_modified(server):
    server.validator, server.modified = "Last-Modified", time.time() + 60
    for number in 0, 1:
        server.files = release(number)
        assert answer(server) == f"red {number}"


def test_labels_that_come_and_go(server):
    for label_file in "labels.txt", "metadata.json", "labels.txt":
        server.files = release(1, label_file)
        assert answer(server) == "red 1"
        del server.files[label_file]
        assert answer(server) == "1"


@pytest.mark.parametrize("validator", ["ETag", None])
@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("moment", [1, 3, 4])
def test_a_release_between_any_two_requests(server, validator, is_cached, moment):
    server.validator = validator
    if is_cached:
        answer(server)
    requests = itertools.count()
    server.before = lambda _: next(requests) == moment and server.files.update(release(1))
    assert answer(server) in ("red 0", "red 1")
    server.stop()
    assert answer(server) in ("red 0", "red 1")


def test_files_that_never_hold_still(server):
    requests = itertools.count()
    server.before = lambda _: server.files.update(release(next(requests)))
    with pytest.raises(kl.ModelFormatError, match="kept changing"):
        answer(server)


@pytest.mark.parametrize("status", [503, 429, 401, 403, PAGE, "silence"])
def test_a_failure_is_not_a_missing_file(server, monkeypatch, status):
    if status == "silence":
        monkeypatch.setattr("kernlet.support.download.sets.TIMEOUT_SECONDS", 0.3)
    server.statuses["metadata.json"] = status
    with pytest.raises(kl.ModelFormatError, match=r"labels and scaling.*metadata\.json"):
        answer(server)
    assert kl.load(f"{server.url}/").inputs[0].shape == (None, 1, 1, 3)  # which needs no labels
    server.statuses.clear()
    assert answer(server) == "red 0"


@pytest.mark.parametrize("missing", [404, 410, 403, PAGE])
def test_the_server_s_own_way_to_say_that_a_file_is_missing(server, missing):
    server.files, server.missing = release(1, "labels.txt"), missing
    assert answer(server) == "red 1"
    server.stop()
    assert answer(server) == "red 1"


@pytest.mark.parametrize("name", ["model.json", "metadata.json"])
@pytest.mark.parametrize("status", [503, "silence"])
def test_the_cached_set_stands_in_for_a_server_that_fails(server, monkeypatch, name, status):
    kl.load(f"{server.url}/")
    if status == "silence":
        monkeypatch.setattr("kernlet.support.download.sets.BRIEF_TIMEOUTS", (0.3, 0.3))
    server.statuses[name] = status
    server.asked.clear()
    assert answer(server) == "red 0"
    assert server.asked.index(f"/{name}") == len(server.asked) - 1, "it gives up at the first failure"


def test_half_an_update_is_refused_and_leaves_the_old_set_whole(server):
    answer(server)
    server.files, server.statuses["metadata.json"] = release(1), 503
    with pytest.raises(kl.ModelFormatError, match="503"):
        answer(server)
    server.stop()
    assert answer(server) == "red 0"


def test_a_model_that_was_taken_down(server):
    answer(server)
    server.files = {}
    with pytest.raises(kl.ModelFormatError, match="404"):
        answer(server)


def test_a_set_that_has_lost_a_file_does_not_stand_in(server):
    answer(server)
    next(cache_folder().rglob("metadata.json")).unlink()
    server.stop()
    with pytest.raises(kl.ModelFormatError, match="cannot download"):
        answer(server)


def test_a_cache_that_is_cleared_while_it_is_read(server, monkeypatch):
    answer(server)
    start, calls = File.start, itertools.count()
    monkeypatch.setattr(
        File, "start", lambda it: (next(calls) or shutil.rmtree(cache_folder()), start(it))[1]
    )
    assert answer(server) == "red 0"


def test_readers_that_share_the_cache_during_releases(server):
    lock, requests = threading.Lock(), itertools.count()

    def publish(_):
        with lock:
            if (count := next(requests)) in (10, 60):
                server.files = release(1 if count == 10 else 2)

    server.before = publish
    with ThreadPoolExecutor(4) as pool:
        assert {*pool.map(answer, [server] * 6)} <= {"red 0", "red 1", "red 2"}


@pytest.mark.parametrize("place", PLACES)
def test_no_room_for_a_download(server, place):
    answer(server)
    server.files = release(1)
    server.files["model.json"] += b" "
    room = room_for(bytes_before(place, len(server.files["model.json"])))
    with pytest.raises(kl.ModelFormatError, match="Make room"), room:
        kl.load(f"{server.url}/")
    server.stop()
    assert answer(server) == "red 0"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("writer", ["shutil.copyfile", "pathlib.Path.write_bytes"])  # a body, the record
def test_no_room_in_the_cache(server, monkeypatch, place, writer):
    def limited(target, content):
        is_copy = isinstance(content, Path)
        with room_for(bytes_before(place, target.stat().st_size if is_copy else len(content))):
            write(target, content)

    answer(server)
    server.files, write = release(1), pkgutil.resolve_name(writer)
    with monkeypatch.context() as patch:
        patch.setattr(writer, limited)
        assert answer(server) == "red 1"
    server.stop()
    assert answer(server) == "red 0"


def test_a_cache_that_cannot_be_written(server):
    cache_folder().touch()
    assert answer(server) == "red 0"
