"""Dask arrays and `--scheduler`, on a real cluster of processes that listens only on 127.0.0.1."""

import gc
import json
import os
import pickle
import signal
import socket
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, as_completed
from PIL import Image

import kernlet as kl
from benchmarks.cluster import local_cluster
from kernlet.support import cluster
from tests.cli.conftest import kernlet  # noqa: F401
from tests.model.test_server import DIGITS, EXPECTED, PIXELS, TINY
from tests.tasks import stand_ins

LOCAL = {"scheduler": "threads"}
NUMBERS = np.arange(3000, dtype=np.float32).reshape(-1, 3)


@pytest.fixture(scope="module")
def workers():
    with local_cluster(2, threads=2, env={"OMP_NUM_THREADS": "8"}) as started:
        yield started


@pytest.fixture
def client(workers):
    with Client(workers) as connected:
        connected.wait_for_workers(2)
        yield connected


def pids(client):
    return list(client.run(os.getpid).values())


def helper_threads(client):
    names = client.run(lambda: [thread.name for thread in sys.modules["threading"].enumerate()])
    return [name for found in names.values() for name in found if name.startswith("kernlet-")]


@pytest.mark.parametrize("chunks", [50, 7, (16, 3, 5, 1), ((0, 49, 0, 1), -1, -1, -1)], ids=str)
def test_a_dask_array_gives_a_lazy_one(chunks):
    read = []
    x = da.from_array(PIXELS, chunks).map_blocks(lambda block: read.append(1) or block, meta=PIXELS)
    y = kl.load(DIGITS).predict(x)
    assert (type(y), y.shape, y.dtype, y.chunks[0], read) == (da.Array, (50, 10), np.float32, x.chunks[0], [])
    np.testing.assert_allclose(y.compute(**LOCAL), EXPECTED, atol=1e-5)
    np.testing.assert_allclose(y[20:30].argmax(1).compute(**LOCAL), EXPECTED[20:30].argmax(1))


def test_several_inputs_and_outputs():
    model, left = kl.load(TINY / "pair.keras"), da.from_array(NUMBERS, (300, 2))
    for right in NUMBERS + 1, da.from_array(NUMBERS + 1, 170):
        outputs = model.predict({"right": right, "left": left})
        assert np.array_equal(outputs["total"].compute(**LOCAL), 2 * NUMBERS + 1)
        assert np.array_equal(outputs[1].compute(**LOCAL), NUMBERS * (NUMBERS + 1))
    with pytest.raises(kl.InputError, match="same number of samples"):
        model.predict([left, NUMBERS[:5]])


def test_chunks_of_unknown_length_and_no_samples():
    model, x = kl.load(TINY / "double_in_fours.keras"), da.from_array(NUMBERS, 300)
    assert np.array_equal(model.predict(x[x[:, 0] > 1000]).compute(**LOCAL), 2 * NUMBERS[334:])
    assert model.predict(x[:0]).compute(**LOCAL).shape == (0, 3)


def test_two_models_on_one_array_are_kept_apart():
    x, path = da.from_array(NUMBERS, 300), TINY / "lambda_then_double.keras"
    one, other = (kl.load(path, custom={"mine": lambda x, k=k: x + k}).predict(x) for k in (1, 5))
    assert np.array_equal((other - one).compute(**LOCAL), np.full_like(NUMBERS, 8))


def test_a_graph_model_is_cut_only_on_request(tmp_path):
    model = kl.load(stand_ins.face_detector(tmp_path))
    x = np.random.default_rng(0).random((3, 128, 128, 3), np.float32)
    with pytest.raises(kl.InputError, match="pass batch_size"):
        model.predict(da.from_array(x, 2))
    lazy = model.predict(da.from_array(x, 2), batch_size=1)
    assert np.array_equal(lazy.compute(**LOCAL), model.predict(x, batch_size=1))


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [
        ("running_total", np.zeros((2, 5, 1)), "stateful"),
        ("double_in_fours", np.zeros((8, 4)), r"needs shape \(batch, 3\), got \(8, 4\)"),
        ("double_in_fours", np.zeros((8, 3), str), "real numbers"),
        ("double_in_fours", np.zeros(()), "no axes"),
    ],
)
def test_what_cannot_run_is_refused_at_once(name, x, message):
    with pytest.raises(kl.InputError, match=message):
        kl.load(TINY / f"{name}.keras").predict(da.from_array(x, 4))


def test_a_bad_value_fails_when_it_is_computed(client):
    lazy = kl.load(TINY / "squares.keras").predict(da.from_array(np.array([[1, 2], [3, 9]]), 1))
    with pytest.raises(kl.InputError, match="out of range"):
        lazy.compute()


def test_a_worker_compiles_once_and_starts_no_threads(client, tmp_path):
    def noted(x):
        with (tmp_path / f"{os.getpid()}-{x.shape[0]}").open("a") as log:
            log.write("traced\n")
        return x

    # Dask's threads draw from `random`, and a function is traced again if that happens while it runs.
    client.run(lambda: setattr(sys.modules["random"], "random", lambda: 0.5))
    model = kl.load(TINY / "lambda_then_double.keras", custom={"mine": noted})
    jobs = [(model.predict(da.from_array(x, 33)), 2 * x) for x in (NUMBERS, -NUMBERS)]
    del model
    for lazy, expected in jobs:
        assert np.array_equal(lazy.compute(), expected)
        while max(map(len, client.who_has().values())) > 1:
            client.amm.run_once()  # drops spare copies, as an idle cluster does
        client.run(gc.collect)
    assert [path.read_text() for pid in pids(client) for path in tmp_path.glob(f"{pid}-33")] == [
        "traced\ntraced\n"  # with a free batch, and again once it has used the number
    ] * 2

    large = da.random.default_rng(0).random((16, 512, 512, 3), np.float32, chunks=(2, -1, -1, -1))
    kl.load(TINY / "halve_any_size.keras").predict(large).sum().compute()
    assert helper_threads(client) == []


def test_a_command_starts_no_threads_on_workers(kernlet, client):  # noqa: F811
    np.save("large.npy", np.ones((2, 512, 512, 3), np.float32))
    kernlet("run", TINY / "halve_any_size.keras", "large.npy", "--scheduler", client.scheduler.address)
    assert helper_threads(client) == []


def test_a_large_model_is_sent_without_dasks_warning(client):
    table = np.ones((4_000_000,), np.float32)
    model = kl.load(TINY / "lambda_then_double.keras", custom={"mine": lambda x: x * float(table[-1])})
    assert np.array_equal(model.predict(da.from_array(NUMBERS, 100)).compute(), 2 * NUMBERS)


def test_every_row_comes_once_and_in_order_when_a_worker_is_killed(client):
    model, x = kl.load(DIGITS), np.random.default_rng(0).uniform(0, 255, (20_000, 8, 8, 1)).astype(np.float32)
    lazy = client.persist(model.predict(da.from_array(x, (50, -1, -1, -1))))
    victim, done = min(pids(client)), as_completed(client.futures_of(lazy))
    for _ in range(40):
        next(done)
    assert not all(future.done() for future in client.futures_of(lazy))
    os.kill(victim, signal.SIGKILL)
    assert np.array_equal(lazy.compute(), model.predict(x, batch_size=50))


def test_run_on_a_cluster_that_loses_a_worker(kernlet, client, tmp_path):  # noqa: F811
    Path("custom.py").write_text(f"""
import os, signal
def mine(x):
    if os.getpid() == {min(pids(client))} and x.shape[0] == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return x + 1
custom = {{"mine": mine}}
""")
    np.save("a.npy", NUMBERS)
    np.savetxt("b.csv", NUMBERS[:7], delimiter=",")
    before = set(pids(client))
    command = "run", TINY / "lambda_then_double.keras", "a.npy", "b.csv", "--custom", "custom.py"
    there = kernlet(*command, "--batch-size", 5, "-o", "there.npy", "--scheduler", client.scheduler.address)
    assert np.array_equal(np.load("there.npy"), 2 * np.concatenate([NUMBERS, NUMBERS[:7]]) + 2)
    assert there.out == kernlet(*command).out
    assert min(before) not in pids(client)


def test_pictures_travel_to_workers_that_are_in_another_folder(kernlet, client):  # noqa: F811
    Path("digit.png").write_bytes(DIGITS.with_name("digit.png").read_bytes())
    command, address = ("run", DIGITS, "digit.png", "digit.png"), ("--scheduler", client.scheduler.address)
    assert kernlet(*command, "--json", *address) == kernlet(*command, "--json")
    for missing in "missing.png", "missing.npy":
        assert kernlet(*command, missing, *address, status=1) == kernlet(*command, missing, status=1)


def test_a_stateful_model_starts_afresh_for_each_file(kernlet, client):  # noqa: F811
    np.save("steps.npy", np.ones((2, 50, 1)))
    arguments = *["steps.npy"] * 60, "-o", "out.npy", "--scheduler", client.scheduler.address
    kernlet("run", TINY / "running_total.keras", *arguments)
    assert np.array_equal(np.load("out.npy"), np.full((120, 1), 50))


@pytest.mark.parametrize(
    ("task", "model", "detector"),
    [
        ("classify", "classifier", None),
        ("faces", "face_detector", None),
        ("landmarks", "face_mesh", "face_detector"),
        ("hands", "hand_skeleton", "palm_detector"),
        ("objects", "coco_ssd", None),
        ("segment", "body_pix", None),
    ],
)
def test_a_task_gives_the_same_on_a_cluster(kernlet, client, tmp_path, task, model, detector):  # noqa: F811
    Path("in").mkdir()
    for number in range(5):
        box = 8 * number, 8 * number + 32, 40, 72, stand_ins.RED
        Image.fromarray(stand_ins.painted(128, 128, box)).save(f"in/{number}.png")
    Image.fromarray(stand_ins.plain(stand_ins.RED)).save("in/0.png")
    Path("in/2.png").write_text("no picture")
    command = [task, getattr(stand_ins, model)(tmp_path / "model"), "in"]
    command += ["--detector", getattr(stand_ins, detector)(tmp_path / "detector")] if detector else []
    command += ["--scale=0..1"] if task == "classify" else []
    here = kernlet(*command, "--draw", "here", "-o", "here.json", status=1)
    address = "--scheduler", client.scheduler.address
    assert kernlet(*command, "--draw", "there", "-o", "there.json", *address, status=1) == here
    records = json.loads(Path("there.json").read_text())
    assert records == json.loads(Path("here.json").read_text())
    assert any(record.get("results") for record in records)
    drawn = [[path.read_bytes() for path in sorted(Path(name).iterdir())] for name in ("here", "there")]
    assert len(drawn[0]) == 4
    assert drawn[0] == drawn[1]


def test_a_scheduler_that_is_not_there(kernlet, monkeypatch):  # noqa: F811
    command = "run", DIGITS, DIGITS.with_name("digit.png"), "--scheduler"
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        for address in f"127.0.0.1:{closed.getsockname()[1]}", "nonsense://":
            assert "cannot reach a Dask scheduler" in kernlet(*command, address, status=1).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask]" in kernlet(*command, "nonsense://", status=1).err


def test_a_worker_of_another_version_refuses(monkeypatch):
    payload = pickle.loads(pickle.dumps(cluster.Payload("model")))
    monkeypatch.setattr(cluster, "__version__", "0.0.0")
    with pytest.raises(kl.KernletError, match=f"Install {kl.__version__} on all"):
        payload.open()
