"""`load` and `Model`, as a program uses them."""

import importlib.metadata
import pickle
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.backends.reference import ReferenceBackend
from kernlet.graph.extents import text_of
from kernlet.model import executables
from kernlet.runtime.model import batching
from tests.compiler.harness import on_gpu
from tests.tiny_models import DIGITS, edited, tiny

MODEL = DIGITS / "digits.keras"
with np.load(DIGITS / "held_out.npz") as recording:
    PIXELS, KERAS_OUTPUTS = recording["pixels"], recording["outputs"]


@pytest.fixture(scope="module")
def digits():
    return kl.load(MODEL)


@pytest.fixture
def compiled(monkeypatch):
    """The first input's shape, for each graph that the reference backend compiles."""
    shapes = []
    original = ReferenceBackend.compile

    def noting(backend, graph, threads):
        shapes.append(graph.inputs[0].shape)
        return original(backend, graph, threads)

    monkeypatch.setattr(ReferenceBackend, "compile", noting)
    return shapes


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_like_keras(got, expected):
    assert got.dtype == np.float32
    assert_allclose(got, expected, rtol=2e-4)


def refused(text, error=kl.InputError):
    return pytest.raises(error, match=re.escape(text))


@pytest.mark.parametrize("source", [MODEL, str(MODEL), MODEL.read_bytes()], ids=["path", "text", "bytes"])
@pytest.mark.parametrize("backend", ["cpu", "wasm", "reference", on_gpu("webgpu"), on_gpu("cuda")])
def test_matches_keras(source, backend):
    assert_like_keras(kl.load(source, backend=backend, threads=1).predict(PIXELS), KERAS_OUTPUTS)


def test_missing_file(tmp_path):
    with refused("absent.keras", kl.ModelFormatError):
        kl.load(tmp_path / "absent.keras")


@pytest.mark.parametrize("kept", [0, 3, 1000, -1])
def test_cut_off_file(kept):
    with pytest.raises(kl.ModelFormatError):
        kl.load(MODEL.read_bytes()[:kept])


def test_unsupported_layer():
    with refused("Teleport", kl.UnsupportedError):
        kl.load(edited(MODEL, '"MaxPooling2D"', '"Teleport"'))


def test_layers_that_do_not_fit_fail_in_load():
    with refused("digit", kl.ModelFormatError):
        kl.load(edited(MODEL, "[null, 8, 8, 1]", "[null, 12, 12, 1]"))


def test_bad_arguments(digits):
    with refused("source must be a path, a URL or the bytes of a file, got int"):
        kl.load(3)
    with refused("reference", kl.BackendUnavailableError):
        kl.load(MODEL, backend="abacus")
    for count in 0, -1, 1.5, "2", True:
        with refused("threads must be a whole number"):
            kl.load(MODEL, threads=count)
        with refused("batch_size must be a whole number"):
            digits.predict(PIXELS, batch_size=count)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("pair", [(None, 3), (None, 3)], [(None, 3), (None, 3)]),
        ("double_in_fours", [(None, 3)], [(None, 3)]),
        ("halve_any_size", [(None, None, None, 3)], [(None, None, None, 3)]),
        ("triples", [(None, None)], [(None, None, 3)]),
    ],
)
def test_free_extents(name, inputs, outputs):
    model = kl.load(tiny(name))
    assert [spec.shape for spec in model.inputs] == inputs
    assert [spec.shape for spec in model.outputs] == outputs


def test_names_and_dtypes(digits):
    assert [(spec.name, spec.dtype) for spec in digits.inputs] == [("image", np.float32)]
    assert [(spec.name, spec.dtype) for spec in digits.outputs] == [("digit", np.float32)]


@pytest.mark.parametrize(
    "form",
    [
        *(lambda x, dtype=dtype: x.astype(dtype) for dtype in ("f2", "f4", "f8", ">f4", "i8")),
        np.ndarray.tolist,
        list,
        lambda x: {"image": x},
        lambda x: np.asfortranarray(x, np.float32),
        lambda x: x[::-1].astype(np.float32)[::-1],
    ],
)
def test_forms_of_one_input(digits, form):
    for _ in range(2):  # the second call may take the short way
        assert_like_keras(digits.predict(form(PIXELS)), KERAS_OUTPUTS)


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        ((8, 8, 1), " The batch axis is missing: try x[None]."),
        ((2, 8, 8), " The last axis is missing: try x[..., None]."),
        ((8, 8), " The batch axis and the last are missing: try x[None, ..., None]."),
        ((1, 2, 8, 8, 1), " There is one axis too many: try x[0]."),
        ((2, 1, 8, 8), " Channels go last: try x.transpose(0, 2, 3, 1)."),
        ((2, 9, 8, 1), ""),
        ((), ""),
    ],
)
def test_wrong_shape(digits, shape, advice):
    with pytest.raises(kl.InputError) as caught:
        digits.predict(np.zeros(shape, np.float32))
    assert str(caught.value) == f"input 'image' needs shape (batch, 8, 8, 1), got {shape}.{advice}"


@pytest.mark.parametrize(
    "x", ["digit.png", None, [[1, 2], [3]], PIXELS.astype(str), PIXELS.astype(complex), PIXELS.astype(object)]
)
def test_wrong_type(digits, x):
    digits.predict(PIXELS)  # a shape that is known must not let a wrong type through
    with pytest.raises(kl.InputError, match=r"input 'image' .* numbers"):
        digits.predict(x)


def test_casts_keep_values():
    model = kl.load(tiny("squares"))
    assert_array_equal(model.predict([[2.0, 4.0]]), [[[4], [16]]])
    for value in 1.5, np.nan, np.inf, 2**32 + 1, np.uint32(2**32 - 1):
        with refused("input 'ids' needs int32, which cannot hold"):
            model.predict(np.full((1, 2), value))
    for value in 2**24 + 1, 2**53 + 1:
        with refused(f"cannot hold the int64 value {value}"):
            kl.load(tiny("triples")).predict([[0, 0, value]])


@pytest.mark.parametrize("bad", [-1, 5])
def test_embedding_id_out_of_range(bad):
    with refused("out of range"):
        kl.load(tiny("squares")).predict([[0, bad]])


def test_free_axes_take_what_the_layers_can():
    model = kl.load(tiny("triples"))
    for length in 3, 12:
        assert_array_equal(model.predict(numbers(2, length)), numbers(2, length // 3, 3))
    with refused("cannot take shape (2, 4)"):
        model.predict(numbers(2, 4))
    with refused("Only the batch axis may be empty"):
        model.predict(numbers(2, 0))


def test_several_inputs_and_outputs():
    model = kl.load(tiny("pair"))
    left, right = numbers(5, 3), numbers(5, 3) + 1
    for result in model.predict([left, right]), model.predict({"right": right, "left": left}, batch_size=2):
        for outputs in result, pickle.loads(pickle.dumps(result)):
            assert isinstance(outputs, tuple)
            assert_array_equal(outputs, [left + right, left * right])
            assert outputs["total"] is outputs[0]
            assert outputs["product"] is outputs[-1]
    with refused("['total', 'product']", KeyError):
        result["sum"]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (numbers(2, 3), "needs 2 inputs, ['left', 'right'], got one ndarray"),
        ([numbers(2, 3)], "needs 2 inputs, ['left', 'right'], got 1"),
        ({"left": numbers(2, 3), "wrong": numbers(2, 3)}, "got ['left', 'wrong']"),
        ([numbers(2, 3), numbers(1, 3)], "same number of samples, got 2 for 'left', 1 for 'right'"),
    ],
)
def test_inputs_that_do_not_pair_up(x, message):
    with refused(message):
        kl.load(tiny("pair")).predict(x)


@pytest.mark.parametrize(("count", "batch_size"), [(0, None), (0, 3), (1, None), (7, 1), (7, 3), (3, 100)])
def test_any_batch_size(digits, count, batch_size):
    result = digits.predict(PIXELS[:count], batch_size=batch_size)
    assert result.shape == (count, 10)
    assert_like_keras(result, KERAS_OUTPUTS[:count])


def test_a_batch_size_in_the_file_does_not_bind():
    model = kl.load(tiny("double_in_fours"))
    for count in 0, 1, 4, 11:
        assert_array_equal(model.predict(numbers(count, 3)), 2 * numbers(count, 3))


def test_a_large_input_runs_in_bounded_memory(monkeypatch, compiled):
    monkeypatch.setattr(batching, "BATCH_ELEMENTS", 48 * 300)
    model = kl.load(tiny("mean_colour"), backend="reference")
    shades = (np.arange(50_001) % 256).astype(np.uint8)
    x = np.broadcast_to(shades[:, None, None, None], (len(shades), 4, 4, 3))
    tracemalloc.start()
    result = model.predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(result, x[:, 0, 0], rtol=1e-6)
    assert compiled == [(256, 4, 4, 3)]
    assert peak < x.size  # a quarter of x as float32


def test_the_least_recently_used_shape_is_dropped(monkeypatch, compiled):
    monkeypatch.setattr(executables, "CAPACITY", 2)
    model = kl.load(tiny("triples"), backend="reference")
    for count in 1, 2, 1, 3, 1, 2:
        model.predict(numbers(count, 3))
    assert [shape[0] for shape in compiled] == [1, 2, 3, 2]


def test_results_belong_to_the_caller():
    model = kl.load(tiny("triples"))
    x = numbers(1, 3)
    first = model.predict(x)
    x += 10
    model.predict(x)[:] = -1
    assert_array_equal(first, [[[0, 1, 2]]])
    assert_array_equal(x, [[10, 11, 12]])


def test_threads_share_a_model():
    model = kl.load(MODEL)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.predict, PIXELS.astype(np.float32)[:, None]))
    assert_like_keras(np.concatenate(results), KERAS_OUTPUTS)


def test_summary(digits, capsys):
    assert digits.summary() is None
    text = capsys.readouterr().out
    assert re.search(rf"edges +Conv2D +{3 * 3 * 16 + 16}\n", text)
    assert re.search(r"Output +digit +\(None, 10\) +float32", text)
    assert f"Total parameters: {(9 + 1) * 16 + (9 * 16 + 1) * 32 + (4 * 4 * 32 + 1) * 10:,}" in text


def test_profile(digits):
    profile = digits.profile(PIXELS[:1])
    assert profile.seconds > 0
    assert profile.host_steps == ()
    assert "strokes" in str(profile)
    on_host = kl.load(MODEL, backend="reference").profile(PIXELS[:1])
    assert on_host.host_steps == on_host.steps != ()
    with refused("at least one sample"):
        digits.profile(PIXELS[:0])


def test_import_is_light():
    script = "import sys, kernlet; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"llvmlite", "h5py", "PIL", "typer", "rich"} & set(loaded)


def test_version_is_the_package_s():
    assert kl.__version__ == importlib.metadata.version("kernlet")


def test_free_extents_go_through_a_model_by_name():
    (output,) = kl.load(tiny("halve_any_size"))._probe._general.graph.outputs
    assert list(map(text_of, output.shape)) == ["batch", "height // 2", "width // 2", "3"]
