"""The forms that a SavedModel comes in, its signatures and state, and files that are damaged."""

import copy
import io
import json
import pickle
import random
import shutil
import tarfile
import time
import tracemalloc

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.containers.sorted_table import _unsnappied
from kernlet.formats.tensorflow.files.messages import parse
from tests.cli.conftest import kernlet  # noqa: F401
from tests.tensorflow.cases.files import X
from tests.tensorflow.recording import unpack
from tests.tensorflow.test_recordings import check


@pytest.fixture
def saved(tmp_path):
    return unpack("files/signatures", tmp_path / "case")


def edit(folder, change):
    message = parse("SavedModel", (path := folder / "saved_model.pb").read_bytes())
    change(message.meta_graphs[0])
    path.write_bytes(message.SerializeToString())


@pytest.mark.parametrize("form", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("inner", [".", "model"])
def test_an_archive(saved, tmp_path, form, inner):
    folder, calls = saved
    path = shutil.make_archive(tmp_path / "packed", form, folder if inner == "." else folder.parent, inner)
    check(kl.load(path), calls)
    check(kl.load((tmp_path / path).read_bytes()), calls)


def test_the_newest_of_several_versions(saved, tmp_path):
    folder, calls = saved
    shutil.copytree(unpack("files/state", tmp_path)[0], tmp_path / "served/9")
    shutil.copytree(folder, tmp_path / "served/10")
    check(kl.load(tmp_path / "served"), calls)
    check(kl.load(tmp_path / "served/10/saved_model.pb"), calls)
    shutil.copytree(folder, tmp_path / "served/best")
    with pytest.raises(kl.ModelFormatError, match=r"several SavedModels: \['10', '9', 'best'\]"):
        kl.load(tmp_path / "served")


@pytest.mark.parametrize(
    ("case", "name", "kind"), [("signatures", "saved_model", "SavedModel"), ("frozen", "frozen", "Graph")]
)
def test_as_text(tmp_path, case, name, kind):
    folder, calls = unpack(f"files/{case}", tmp_path)
    (folder / f"{name}.pbtxt").write_text(str(parse(kind, (folder / f"{name}.pb").read_bytes())), "utf-8")
    (folder / f"{name}.pb").unlink()
    check(kl.load(folder), calls)


def test_signatures(saved, kernlet):  # noqa: F811
    folder, _ = saved
    assert np.array_equal(kl.load(folder, signature="double").predict(X), 2 * X)
    with pytest.raises(kl.InputError, match=r"no signature 'half'. It has \['double', 'serving_default'\]"):
        kl.load(folder, signature="half")

    def rename(graph):
        graph.signature_def["other"].CopyFrom(graph.signature_def["serving_default"])
        del graph.signature_def["serving_default"]

    edit(folder, rename)
    with pytest.raises(kl.UnsupportedError, match=r"the signatures \['double', 'other'\]. Choose one"):
        kl.load(folder)
    described = json.loads(kernlet("info", folder, "--json").out)["signatures"]
    assert described["other"]["outputs"] == [{"name": "y", "shape": [None, 2], "dtype": "float32"}]
    assert "double" in kernlet("info", folder, "--signature", "other").out
    edit(folder, lambda graph: graph.signature_def.pop("other"))
    assert np.array_equal(kl.load(folder).predict(X), 2 * X)


def test_weights_and_inner_nodes(saved):
    model = kl.load(saved[0], outputs="hidden")
    np.testing.assert_allclose(model.predict(X), np.maximum(X @ model.weights["w"], 0), 1e-5)
    assert np.array_equal(kl.load(saved[0], inputs="hidden").predict(X[:, :2]), 2 * X[:, :2])


def test_state_starts_as_it_was_saved(tmp_path):
    folder, calls = unpack("files/state", tmp_path)
    for _ in "cold", "warm":
        model = kl.load(folder)
        assert model.state.keys() == {"total", "count", "decay"} and model.state["count"] == 5
        check(model, calls[:1])
        for twin in copy.copy(model), pickle.loads(pickle.dumps(model)):
            check(twin, calls[1:])
        model.reset_state()
        check(model, calls)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("ReadFile", "uses files"),
        ("WriteFile", "uses files"),
        ("EagerPyFunc", "runs Python"),
        ("SaveV2", "uses files"),
    ],
)
def test_an_op_that_reaches_out_is_refused_only_if_it_is_needed(saved, op, message):
    folder, _ = saved

    def change(graph):
        for node in (x for function in graph.graph_def.library.function for x in function.node_def):
            node.op = op if node.op == "Relu" else node.op

    edit(folder, change)
    with pytest.raises(kl.UnsupportedError, match=f"{op} {message}"):
        kl.load(folder)
    assert np.array_equal(kl.load(folder, signature="double").predict(X), 2 * X)


def test_missing_and_altered_variables(saved):
    folder, _ = saved
    content = (shard := next(folder.glob("variables/*.data-*"))).read_bytes()
    for altered, message in (
        (b"?" + content[1:], "checksum"),
        (content[:5], "ends before"),
        (b"version https://git-lfs", "LFS"),
    ):
        shard.write_bytes(altered)
        with pytest.raises(kl.ModelFormatError, match=message):
            kl.load(folder)
    shutil.rmtree(folder / "variables")
    with pytest.raises(kl.ModelFormatError, match=r"'variables/variables\.index' is missing"):
        kl.load(folder)


def test_a_link_in_an_archive_is_not_followed(saved):
    folder, _ = saved
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(folder / "saved_model.pb", "saved_model.pb")
        link = tarfile.TarInfo("variables/variables.index")
        link.type, link.linkname = tarfile.SYMTYPE, str(folder / link.name)
        archive.addfile(link)
    with pytest.raises(kl.ModelFormatError, match="is missing from the archive"):
        kl.load(packed.getvalue())


def test_snappy():
    """A literal, a copy that overlaps itself, and one with an offset of two bytes."""
    assert _unsnappied(b"\x0e\x0cabcd\x0d\x02\x0a\x0b\x00") == b"abcd" + b"cdcdcdc" + b"abc"


def damage(folder, seed):
    """Changes one file, and gives what puts it back."""
    chance = random.Random(seed)
    path = chance.choice(sorted(path for path in folder.rglob("*") if path.is_file()))
    content = bytearray(original := path.read_bytes())
    for _ in range(chance.choice([1, 1, 5])):
        content[chance.randrange(len(content))] = chance.choice([0, 127, 255, chance.randrange(256)])
    path.write_bytes(content[: chance.randrange(len(content))] if chance.random() < 0.2 else content)
    return lambda: path.write_bytes(original)


@pytest.mark.parametrize("case", ["state", "tensorflow_1", "frozen"])
def test_damaged_files_give_kernlet_errors_quickly(tmp_path, case):
    folder, calls = unpack(f"files/{case}", tmp_path)
    check(kl.load(folder, backend="reference"), calls)
    refused = 0
    tracemalloc.start()
    try:
        for seed in range(30):
            restore, start = damage(folder, seed), time.process_time()
            try:
                kl.load(folder, backend="reference").predict(X)
            except kl.KernletError:
                refused += 1
            assert time.process_time() - start < 1, seed
            restore()
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
    assert refused > 10


def test_a_recurrent_layer_is_one_loop_with_one_product(tmp_path):
    folder, ((inputs, _),) = unpack("files/keras_layers", tmp_path)
    steps = kl.load(folder).profile(inputs).steps
    assert [step.calls for step in steps if step.name.startswith("matmul")] == [1, 6]
    assert not any(step.on_host for step in steps)


@pytest.mark.javascript
def test_a_bundle_starts_from_the_saved_state(tmp_path):
    from tests.web.runtimes import in_node, predictions

    folder, calls = unpack("files/state", tmp_path)
    kl.export(kl.load(folder, outputs=["after", "before"]), tmp_path / "bundle", {"x": X})
    results, _ = predictions(in_node, tmp_path / "bundle", [X], [-X])
    for outputs, (_, expected) in zip(results, calls, strict=False):
        np.testing.assert_allclose(outputs["after"], expected["after"], 1e-5)


def test_inputs_that_could_be_swapped_need_their_names(saved, kernlet, tmp_path):  # noqa: F811
    folder, _ = saved

    def add_input(graph):
        inputs = graph.signature_def["double"].inputs
        inputs["other"].CopyFrom(graph.signature_def["serving_default"].inputs["x"])

    edit(folder, add_input)
    model = kl.load(folder, signature="double")
    assert np.array_equal(model.predict({"x": X, "other": -X}), 2 * X)
    with pytest.raises(kl.InputError, match="'other' could be taken for 'x'"):
        model.predict([X, -X])
    np.save(path := tmp_path / "x.npy", X)
    assert "could be taken for" in kernlet("run", folder, path, path, "--signature", "double", status=1).err


def test_a_long_text_that_is_cut_off_is_refused_at_once():
    text, start = b'node {\n  name: "x"\n  op: "Abs"\n}\n' * 400_000, time.process_time()
    with pytest.raises(kl.ModelFormatError, match="ends inside a message"):
        kl.load(text[:-9])
    assert time.process_time() - start < 1
