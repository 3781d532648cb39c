"""Backends, kernels, the movement and lifetime of data, and measuring."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.backends.registry import start_backend
from kernlet.engine import shortcuts
from kernlet.engine.compiled import placed
from tests.fixtures import Boxes
from tests.samples import KERAS_OUTPUTS, PIXELS
from tests.tiny_models import DIGITS, tiny

ROOT = DIGITS.parents[1]


@pytest.fixture
def backend_name():
    yield "mine"
    kl.remove_backend("mine")


@pytest.mark.parametrize("method", ["write", "read", "dispose", "time"])
def test_a_missing_method_fails_by_name(method):
    with pytest.raises(kl.UnsupportedError, match=f"no `{method}` method"):
        getattr(kl.Backend(), method)(None)


def test_epsilon_follows_the_precision():
    half = type("Half", (kl.Backend,), {"float_precision": lambda self: 16})
    assert half().epsilon() == 1e-4
    with pytest.raises(NotImplementedError, match="float_precision"):
        kl.Backend().epsilon()


def test_a_backend_starts_at_its_first_use_and_says_why_it_cannot(backend_name):
    starts = []

    def factory():
        starts.append(1)
        import a_driver_that_is_absent  # noqa: F401

    kl.register_backend(backend_name, factory, priority=99)
    assert (kl.list_backends()[0], starts) == (backend_name, [])
    with pytest.raises(kl.BackendUnavailableError, match=r"cannot start.*Install.*a_driver_that_is_absent"):
        kl.set_backend(backend_name)
    kl.set_backend("auto")
    chosen = kl.get_backend()
    kl.set_backend("cpu")
    assert chosen in ("cuda", "webgpu", "cpu")
    with pytest.raises(kl.InputError, match="already"):
        kl.register_backend(backend_name, factory)


def test_data_moves_when_it_is_used_and_goes_with_its_last_tensor(boxes):
    there, here = kl.asarray([1.0, 2.0], device="boxes"), kl.asarray([3.0, 4.0])
    twin = kl.reshape(here, (2, 1))
    assert (here + there).tolist() == [4, 6]
    assert (here.device, twin.device, len(boxes.held)) == ("boxes", "boxes", 2)
    assert (there.to_device("cpu").device, there.device) == ("cpu", "boxes")
    here.dispose()
    assert twin.tolist() == [[3], [4]]
    del twin, there
    assert boxes.held == {}


@pytest.fixture
def snatch():
    """Has another thread move a tensor to a second device, whose data look like those of `boxes`."""
    kl.register_backend("crates", Boxes)

    def move(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(placed, x, start_backend("crates")).result()

    yield move
    kl.remove_backend("crates")


@pytest.mark.parametrize("moment", ["compile", "run"])
@pytest.mark.parametrize("function", [kl.negative, kl.jit(kl.negative)], ids=["eager", "jit"])
def test_an_op_survives_a_move_by_another_thread(boxes, snatch, monkeypatch, function, moment):
    x, method = kl.asarray([1.0, 2.0], device="boxes"), getattr(boxes, moment)
    monkeypatch.setattr(boxes, moment, lambda *given: snatch(x) or method(*given))
    assert function(x).tolist() == [-1, -2]
    x.dispose()
    assert boxes.held == {}


def test_a_shortcut_survives_a_move_by_another_thread(snatch):
    x = kl.asarray([1.0, 2.0])
    kl.negative(x)
    *_, (compiled,) = shortcuts.EAGER_OPS._entries.values()
    shortcut = compiled.shortcut
    snatch(x)  # as if between finding the shortcut and calling it
    assert shortcut([x]).tolist() == [-1, -2]


def test_an_operator_that_has_run_before_still_sees_everything(boxes):
    x, column = kl.asarray([1.0, 3e38]), kl.asarray([[1.0], [2.0]])
    for _ in range(3):
        assert (x + x).tolist() == [2, np.inf]
    assert (x + kl.reshape(column, (2,))).tolist() == [2, np.float32(3e38)]
    assert (x + kl.asarray([1.0, 0.0], device="boxes")).device == "boxes"

    x = kl.asarray([1.0, 2.0])
    gc.collect()
    before, kept = kl.memory(), [x + x for _ in range(3)]
    assert (kl.memory().tensors - before.tensors, kl.memory().bytes - before.bytes) == (3, 24)
    assert [op.name for op in kl.profile(lambda: x + x).ops] == ["add"]
    with kl.tidy():
        made = x + x
    assert "disposed" in repr(made)
    with pytest.raises(kl.InputError, match="disposed"):
        kept[0] + made


def test_a_kernel_survives_a_move_by_another_thread(boxes, snatch):
    x = kl.asarray([1.0, 2.0], device="boxes")
    kl.register_kernel("negative", "boxes", lambda given: snatch(x) or -boxes.held[given.backend_data])
    assert (-x).tolist() == [-1, -2]


def test_tidy_keep_and_dispose():
    outside = kl.ones(2)
    with kl.tidy():
        dropped, kept = outside + 1, kl.keep(outside + 2)
        inner = []
        returned = kl.tidy(lambda: inner.append(outside + 3) or {"sum": inner[0] + 1})["sum"]
        assert returned.tolist() == [5, 5]
    with pytest.raises(ZeroDivisionError), kl.tidy():
        failed = outside + 1
        raise ZeroDivisionError
    assert (outside.tolist(), kept.tolist()) == ([1, 1], [3, 3])
    kl.dispose([kept, {"again": kept}])
    for x in dropped, inner[0], returned, failed, kept:
        assert repr(x) == "Tensor(disposed, shape=(2,), dtype=float32)"
        for use in (np.asarray, lambda x: outside + x, kl.jit(kl.exp)):
            with pytest.raises(kl.InputError, match="was disposed"):
                use(x)


@pytest.mark.parametrize("is_tidy", [False, True])
def test_memory_is_back_where_it_began(is_tidy):
    gc.collect()
    before, held = kl.memory(), []

    def work(number):
        x = kl.asarray([number, 1.0])
        held[:] = x, kl.reshape(x * 2 + x, (2, 1))

    for number in range(10_000):
        kl.tidy(lambda number=number: work(number)) if is_tidy else work(number)
    after = kl.memory()
    assert (after.tensors - before.tensors, after.bytes - before.bytes) == ((0, 0) if is_tidy else (2, 16))
    held.clear()
    assert kl.memory() == before


@pytest.fixture
def doubled_relu():
    """A kernel that wraps the op itself, with the backends that its setup saw."""
    setups = []
    model = kl.load(tiny("lambda_then_double"), custom={"mine": kl.nn.relu})
    rectify = kl.jit(lambda x: kl.nn.relu(x) + 1)
    uses = [kl.nn.relu, rectify, model, lambda x: model.predict(np.asarray(x))]

    def results(device):
        return [float(use(kl.ones((1, 3), device=device))[0, 0]) for use in uses]

    assert results("cpu") == [1, 2, 2, 2]
    kl.register_kernel(
        "relu", "cpu", lambda x: 2 * kl.nn.relu(x), setup=lambda backend: setups.append(backend.name)
    )
    yield results, setups
    kl.unregister_kernel("relu", "cpu")
    assert results("cpu") == [1, 2, 2, 2]


def test_a_kernel_overrides_one_backend_in_eager_code_jit_and_models(doubled_relu):
    results, setups = doubled_relu
    assert results("cpu") == results("cpu") == [2, 3, 4, 4]
    assert results("reference")[:2] == [1, 2]
    assert setups == ["cpu"]


@pytest.mark.parametrize("op", ["conv2d", "matmul", "softmax", "max_pool2d"])
def test_a_models_layers_reach_the_named_ops(boxes, op):
    calls = []
    function = getattr(kl, op, None) or getattr(kl.nn, op)
    kl.register_kernel(
        op, "boxes", lambda *given, **settings: calls.append(op) or function(*given, **settings)
    )
    assert_allclose(
        kl.load(DIGITS / "digits.keras", backend="boxes").predict(PIXELS), KERAS_OUTPUTS, rtol=2e-4
    )
    assert calls


def test_data_stays_on_the_device_between_kernels(boxes):
    def negate(x):
        return kl.Tensor.from_backend_data(boxes.write(-boxes.held[x.backend_data]), x.shape, x.dtype)

    kl.register_kernel("negative", "boxes", negate)
    x = kl.asarray([1.0], device="boxes")
    result = kl.negative(kl.negative(-x))
    assert (boxes.reads, result.tolist()) == (0, [-1])


def test_a_kernel_for_no_op_is_refused(boxes):
    with pytest.raises(kl.InputError, match=r"no op 'Conv2D'.*'conv2d'"):
        kl.register_kernel("Conv2D", "boxes", print)


@pytest.mark.parametrize("function", [kl.exp, kl.jit(kl.exp)], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("result", "spelled"),
    [
        (np.zeros(3, "float32"), "float32 (3,)"),
        (np.zeros(2), "float64 (2,)"),
        ([np.zeros(2, "float32")] * 2, "float32 (2,), float32 (2,)"),
    ],
)
def test_a_kernel_must_give_what_its_op_gives(boxes, function, result, spelled):
    kl.register_kernel("exp", "boxes", lambda x: result)
    message = f"kernel for exp must return float32 (2,), but gave {spelled}."
    for _ in range(2):  # the second time from the caches
        with pytest.raises(kl.InputError, match=re.escape(message)):
            function(kl.ones(2, device="boxes"))


def test_a_kernel_whose_shapes_follow_the_data_is_held_to_its_dtypes(boxes):
    kl.register_kernel("unique_values", "boxes", lambda x: np.unique(np.float32(x)))
    for values in [1.0, 1.0], [1.0, 2.0]:
        assert kl.unique_values(kl.asarray(values, device="boxes")).tolist() == sorted(set(values))
    with pytest.raises(kl.InputError, match=r"must return int32 \(None,\), but gave float32 \(1,\)"):
        kl.unique_values(kl.asarray([1, 1], device="boxes"))


def test_a_kernel_cannot_change_its_callers_tensor(boxes):
    def double(x):
        x *= 2
        return x

    kl.register_kernel("exp", "boxes", double)
    x = kl.asarray([1.0], device="boxes")
    assert (kl.exp(x).tolist(), x.tolist()) == ([2], [1])


def test_the_backend_of_the_docs_runs_a_model(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/backends.md").read_text("utf-8"), re.DOTALL)
    names = {}
    try:
        exec(source, names)
    finally:
        kl.remove_backend("shelves")
    assert_allclose(names["scores"], KERAS_OUTPUTS, rtol=2e-4)
    assert set(re.findall(r"kernel for (\w+)", capsys.readouterr().out)) == {"matmul", "add", "relu"}


def test_time_and_profile():
    x, model = kl.ones((200, 200)), kl.load(tiny("double_in_fours"))
    model.predict(np.ones((1, 3), "float32"))
    timing = kl.time(lambda: x @ x)
    assert 0 < timing.kernel_seconds < timing.wall_seconds
    assert timing.result[0, 0] == 200

    before = kl.memory().bytes
    profile = kl.profile(lambda: (kl.sum(x + x), model.predict(np.ones((1, 3), "float32"))))
    assert [(op.name, op.output_shapes) for op in profile.ops[:2]] == [("add", ((200, 200),)), ("sum", ((),))]
    assert profile.ops[2].input_shapes == ((1, 3),)
    assert (profile.new_tensors, profile.new_bytes, profile.peak_bytes - before) == (1, 4, 160_004)
    assert "add on cpu: (200, 200), (200, 200) -> (200, 200)" in str(profile)


def test_the_first_op_to_make_a_nan_is_named(anywhere):
    def formula(x):
        return kl.exp(kl.log(x - 2) + 1)

    x, model = kl.ones((1, 3)), kl.load(tiny("lambda_then_double"), custom={"mine": formula})
    uses = {formula: "log made", kl.jit(formula): "log made", model.predict: "log, in layer 'mine', made"}
    assert all(np.isnan(np.asarray(use(x))).all() for use in uses)
    kl.set_check_nans(True)
    try:
        for use, message in uses.items():
            with pytest.raises(kl.KernletError, match=f"^{message} a NaN"):
                use(x)
            assert np.isfinite(np.asarray(use(x + 2))).all()
    finally:
        kl.set_check_nans(False)


def test_set_threads_reaches_what_is_compiled(boxes, monkeypatch):
    seen = []
    monkeypatch.setattr(
        boxes, "compile", lambda graph, threads: seen.append(threads) or kl.Backend().compile(graph)
    )
    x = kl.asarray([1.0], device="boxes")
    for count in 1, None:
        kl.set_threads(count)
        x + x
    assert seen == [1, None]
    with pytest.raises(kl.InputError, match="from 1 up"):
        kl.set_threads(0)
