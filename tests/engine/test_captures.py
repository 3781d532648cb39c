"""A jitted function gives what plain Python gives, whatever happens to the things that it reads.

Each case is a small program, run as a module of its own: once with `jit`, and once on NumPy without it.
"""

import sys
from types import ModuleType

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from kernlet.engine.captures import checks, search
from kernlet.engine.context import resolve_device
from tests.tiny_models import tiny

PRELUDE = """
import array, collections, contextvars, dataclasses, functools, itertools, logging, operator, os, random, sys
import threading, time, types
import numpy as np
class Box: pass
box = Box()
"""
CLASS = "class C:\n k = 2\n {}\nc = C()\n"

# A program that defines f, and then a change that f must follow.
CHANGES = {
    "global": ("k = 2\nf = lambda x: x * k", "k = 3"),
    "sign of zero": ("k = 0.0\nf = lambda x: x * np.copysign(1, k).item()", "k = -0.0"),
    "string": ("k = 'a'\nf = lambda x: x if k == 'a' else -x", "k = 'b'"),
    "closure": ("f = (lambda k: lambda x: x * k)(2)", "f.__closure__[0].cell_contents = 3"),
    "array": ("w = np.ones(2, 'f')\nf = lambda x: x * w", "w[1] = 3"),
    "array under NumPy": ("w = np.ones((3, 2), 'f').T\nf = lambda x: x * float(w.sum())", "w[1, 2] = 3"),
    "strided view": (
        "v = np.ones(4, 'f')\nw = v[::2]\nw.flags.writeable = False\nf = lambda x: x * w",
        "v[2] = 3",
    ),
    "row": ("w = np.ones((3, 2), 'f')\nf = lambda x: x * w[1] * w[2][0]", "w[1, 0] = 3"),
    "shape": ("w = np.ones(2)\nf = lambda x: x * w.shape[0]", "w = np.ones(3)"),
    "shared tensor": (
        "w = np.ones(2, 'f')\nt = xp.reshape(xp.asarray(w), (2,))\nf = lambda x: x * t",
        "w[1] = 3",
    ),
    "tensor in a dict": ("d = {'a': [xp.ones(2)]}\nf = lambda x: x * d['a'][0]", "d['a'][0] = xp.zeros(2)"),
    "list item": ("ks = [1, [2]]\nf = lambda x: x * ks[1][0]", "ks[1][0] = 3"),
    "list length": ("ks = [1, 2]\nf = lambda x: x * ks[-1]", "ks.append(3)"),
    "nested": ("d = {'a': ([2],)}\nf = lambda x: x * sum(v[0][0] for v in d.values())", "d['a'][0][0] = 3"),
    "new key": ("d = {}\nf = lambda x: x * d.get('a', 2)", "d['a'] = 3"),
    "set": ("s = {1}\nf = lambda x: x * max(s)", "s.add(3)"),
    "deque": ("s = collections.deque([2], 1)\nf = lambda x: x * s[0]", "s.append(3)"),
    "buffer": ("s = array.array('i', [2])\nf = lambda x: x * s[0]", "s[0] = 3"),
    "either": ("a, b, on = [2], [4], True\nf = lambda x: x * (a if on else b)[0]", "a[0] = 3"),
    "attribute": ("box.n = types.SimpleNamespace(k=2)\nf = lambda x: x * box.n.k", "box.n.k = 3"),
    "slot": ("class S: __slots__ = 'k'\ns = S()\ns.k = 2\nf = lambda x: x * s.k", "s.k = 3"),
    "getattr": ("f = lambda x: x * getattr(box, 'k', 2)", "box.k = 3"),
    "hasattr": ("f = lambda x: -x if hasattr(box, 'k') else x", "box.k = 3"),
    "globals": ("k = 2\nf = lambda x: x * globals()['k']", "k = 3"),
    "astuple": (
        "d = dataclasses.make_dataclass('D', 'k')(2)\nf = lambda x: x * dataclasses.astuple(d)[0]",
        "d.k = 3",
    ),
    "module": ("m = types.ModuleType('m')\nm.k = 2\nf = lambda x: x * m.k", "m.k = 3"),
    "import inside": ("k = 2\ndef f(x):\n from program import k as j\n return x * j", "k = 3"),
    "environment": (
        "f = lambda x: x * int(os.getenv('KERNLET_TEST_K'))",
        "os.environ['KERNLET_TEST_K'] = '3'",
    ),
    "context": ("v = contextvars.ContextVar('v', default=2)\nf = lambda x: x * v.get()", "v.set(3)"),
    "thread's own": ("v = threading.local()\nv.k = 2\nf = lambda x: x * v.k", "v.k = 3"),
    "default": ("def f(x, ks=[2]): return x * ks[0]", "f.__defaults__[0][0] = 3"),
    "new default": ("def f(x, k=2): return x * k", "f.__defaults__ = (3,)"),
    "keyword default": ("def f(x, *, k=2): return x * k", "f.__kwdefaults__['k'] = 3"),
    "helper": ("k = 2\ng = lambda x: x * k\nh = {'g': g}\nf = lambda x: [h[n](x) for n in h][0]", "k = 3"),
    "new helper": ("g = lambda x: x\nf = lambda x: g(x)", "g = lambda x: -x"),
    "jitted helper": ("k = 2\ng = jit(lambda x: x * k)\nf = lambda x: g(x)", "k = 3"),
    "helper's argument": ("box.k = 2\ng = lambda x, o: x * o.k\nf = lambda x: g(x, box)", "box.k = 3"),
    "decorated": (
        "k = 2\ng = functools.singledispatch(lambda n: n * k)\nf = lambda x: x * g(1)",
        "k = 3",
    ),
    "partial": ("ks = [2]\nf = functools.partial(lambda x, ks: x * ks[0], ks=ks)", "ks[0] = 3"),
    "callable": (CLASS.format("def __call__(self, x): return x * self.k") + "f = c", "c.k = 3"),
    "class attribute": (CLASS.format("def m(self, x): return x * self.k") + "f = c.m", "C.k = 3"),
    "new method": (CLASS.format("def m(self): return 2") + "f = lambda x: x * c.m()", "C.m = lambda _: 3"),
    "property": (CLASS.format("p = property(lambda self: self.k)") + "f = lambda x: x * c.p", "c.k = 3"),
    "operator": (CLASS.format("def __neg__(self): return self.k") + "f = lambda x: x * -c", "c.k = 3"),
    "fallback": (CLASS.format("def __getattr__(s, _): return s.k") + "f = lambda x: x * c.j", "c.k = 3"),
    "super": (
        CLASS.format("def m(self): return self.k")
        + "class D(C):\n def m(self): return super().m()\nd = D()\nf = lambda x: x * d.m()",
        "d.k = 3",
    ),
    "layers": (
        CLASS.format("def m(self, x): return x * self.k") + "cs = [c]\nf = lambda x: [c.m(x) for c in cs][0]",
        "c.k = 3",
    ),
    "new object": ("k = 2\nclass C:\n def __init__(s): s.j = k\nf = lambda x: x * C().j", "k = 3"),
    "a method called update": (
        "k = 2\nclass C:\n def update(s, out): out[0] = k\nc = C()\n"
        "def f(x):\n out = [0]\n c.update(out)\n return x * out[0]",
        "k = 3",
    ),
    "memo": (
        "memo = {}\ndef f(x):\n if 'k' not in memo: memo['k'] = 2\n return x * memo['k']",
        "memo['k'] = 3",
    ),
    "attribute made on first use": (
        "def f(x):\n if not hasattr(box, 'k'): box.k = 2\n return x * box.k",
        "box.k = 3",
    ),
    "cached property": (
        CLASS.format("p = functools.cached_property(lambda self: self.k)") + "f = lambda x: x * c.p",
        "c.p = 3",
    ),
    "seed": ("def f(x):\n random.seed(k)\n return x * random.randrange(99)\nk = 2", "k = 3"),
}

# A program, and a line of its f that keeps a record.
RECORDS = {
    "global counter": ("n = 0", "global n; n += 1"),
    "counter that is printed": ("n = 0", "global n; n = n + 1; print(f'trace {n}', file=sys.stderr)"),
    "attribute": ("box.n, box.k = 0, 1", "box.n += 1; x = x * box.k"),
    "item": ("d = {'n': 0, 'k': 1}", "d['n'] += 1; x = x * d['k']"),
    "item by get": ("d = {}", "d['n'] = d.get('n', 0) + 1"),
    "its own length": ("log = []", "log.append(len(log))"),
    "in an expression": ("log = []", "x = log.append(1 if x.ndim else 0) or x"),
    "by a helper": ("log = []\ndef note(n, to): to.append(n)", "note(1, log)"),
    "alias": ("box.log = []", "log = box.log; log.append(x.shape)"),
    "method": (CLASS.format("def count(self): self.k += 1") + "cs = [c]", "[c.count() for c in cs]"),
    "iterator": ("numbers = itertools.count()", "next(numbers)"),
    "logger and clock": ("log = logging.getLogger()", "t = time.time(); log.debug('%f', time.time() - t)"),
    "seeded generator": ("", "np.random.default_rng(0).normal()"),
}
X = np.float32([1, 2])


@pytest.fixture(autouse=True)
def reference_backend(monkeypatch):
    monkeypatch.setattr("kernlet.engine.context.SETTINGS.backend", "reference")


@pytest.fixture
def program(monkeypatch):
    def run(source, xp=kl):
        monkeypatch.setenv("KERNLET_TEST_K", "2")
        monkeypatch.setitem(sys.modules, "program", module := ModuleType("program"))
        module.xp, module.jit = xp, kl.jit if xp is kl else lambda function: function
        exec(PRELUDE + source, vars(module))
        return module

    return run


@pytest.fixture
def compilations(monkeypatch):
    backend, graphs = resolve_device(None), []
    compile = backend.compile
    monkeypatch.setitem(vars(backend), "compile", lambda *given: graphs.append(given) or compile(*given))
    return graphs


@pytest.mark.parametrize(("source", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_followed(program, compilations, source, change):
    def results(xp):
        module = program(source, xp)
        function = module.jit(module.f)
        before = [function(X) for _ in range(5)]
        exec(change, vars(module))
        return np.array([*before, *(function(X) for _ in range(5))])

    expected = results(np)
    assert (expected[0] != expected[-1]).any()
    assert_array_equal(results(kl), expected)
    assert len(compilations) <= 4


@pytest.mark.parametrize(("source", "line"), RECORDS.values(), ids=RECORDS)
def test_a_function_s_own_records_do_not_trace_it_again(program, compilations, source, line):
    function = kl.jit(program(f"{source}\ndef f(x):\n {line}\n return 2 * x").f)
    assert [function(X).tolist() for _ in range(5)] == [[2, 4]] * 5
    assert len(compilations) == 1


@pytest.mark.parametrize(
    ("source", "body", "name"),
    [
        ("n = 0", "global n; n += 1; return x * n", "n"),
        ("log = []", "log.append(1); return x * len(log)", "log"),
        (
            "n = 0\ndef put(to, k): to[0] = k",
            "global n; n += 1; out = [0]; put(out, n); return x * out[0]",
            "n",
        ),
        ("numbers = itertools.count(1)", "return x * next(numbers)", "numbers"),
        ("", "return x + np.random.normal()", "normal"),
        ("rng = np.random.default_rng(0)", "return x + rng.normal()", "rng"),
        ("", "return x + np.random.default_rng().normal()", "default_rng"),
        ("start = time.perf_counter()", "return x * (time.perf_counter() - start)", "perf_counter"),
    ],
)
def test_a_result_that_differs_every_time_is_never_repeated(program, source, body, name):
    function = kl.jit(program(f"{source}\ndef f(x):\n {body}").f)
    assert len({function(X)[0].item() for _ in range(checks.MOST_UNSETTLED)}) == checks.MOST_UNSETTLED
    with pytest.raises(kl.InputError, match=f"depends on '{name}'.*pass it in"):
        function(X)


def test_a_counter_that_decides_late(program):
    function = kl.jit(program("n = 0\ndef f(x):\n global n\n n += 1\n return x if n < 6 else -x").f)
    assert [function(X)[0].item() for _ in range(7)] == [1] * 5 + [-1] * 2


def test_what_is_not_read_may_change_and_a_flag_may_come_back(program, compilations):
    module = program(CLASS.format("def m(self, x): return x * self.k * d['a']") + "d = {'a': 1}")
    function = kl.jit(module.c.m)
    for step in range(6):
        module.c.k, module.c.step, module.d["step"] = 1000.0 + step % 2, step, step
        assert function(X)[0].item() == 1000 + step % 2
    assert len(compilations) == 2


def test_arguments_that_are_objects(program):
    module = program(
        "box.ks = [2]\nFrozen = dataclasses.make_dataclass('F', 'k', frozen=True)\n"
        "f = lambda x, boxes, frozen: x * boxes['a'].ks[0] * frozen.k"
    )
    function, x = kl.jit(module.f), np.int32([1])
    assert function(x, {"a": module.box}, module.Frozen(1)).item() == 2
    module.box.ks[0] = 3
    assert function(x, {"a": module.box}, frozen=module.Frozen(1)).item() == 3
    assert function(x, {"a": module.box}, module.Frozen(1)).item() == 3
    assert function(x, {"a": module.box}, module.Frozen(1.0)).dtype == kl.float32


def test_a_tensor_with_memory_of_its_own_is_never_compared(monkeypatch):
    monkeypatch.setattr(checks, "LARGEST_ARRAY", 4)
    array = np.ones(2, np.float32)
    for own in kl.asarray(array, copy=True), kl.asarray(array * 1), kl.asarray(array) * 1:
        assert kl.jit(lambda x, own=own: x * own)(X).tolist() == [1, 2]
    with pytest.raises(kl.InputError, match=r"'array'.*limit is 4\. Pass it as an argument"):
        kl.jit(lambda x: x * array)(X)


def test_too_many_objects(monkeypatch):
    monkeypatch.setattr(search, "MOST_OBJECTS", 100)
    rows = [[1] for _ in range(101)]
    with pytest.raises(kl.InputError, match="more than 100 objects"):
        kl.jit(lambda x: x * len(rows))(X)


def test_a_model_that_is_bound_anew():
    def adding(number):
        return kl.load(tiny("lambda_then_double"), custom={"mine": lambda x: x + number})

    models, x = [adding(1)], kl.zeros((1, 3))
    function = kl.jit(lambda x: models[0](x))
    assert function(x).tolist() == [[2] * 3]
    models[0] = adding(2)
    assert function(x).tolist() == [[4] * 3]


@pytest.mark.parametrize("way", ["predict", "jit", "dask"])
def test_a_custom_function_s_captures(way):
    def lazily(x):
        from dask.array import from_array

        sent = cloudpickle.dumps(model.predict(from_array(x)))
        on_worker.append(cloudpickle.loads(sent))  # which keeps its copy of the model
        return on_worker[-1].compute(scheduler="synchronous")

    shift, x, on_worker = np.zeros(3, np.float32), np.zeros((1, 3), np.float32), []
    model = kl.load(tiny("lambda_then_double"), custom={"mine": lambda x: x + shift})
    run = {"predict": model.predict, "jit": kl.jit(model), "dask": lazily}[way]
    for number in 1, 1, 2, 2:
        shift[:] = number
        assert run(x).tolist() == [[2 * number] * 3]


def test_a_custom_function_that_comes_to_mix_its_samples():
    options, x = {"centre": False}, np.arange(3 * 2**20, dtype=np.float32).reshape(-1, 3)
    model = kl.load(
        tiny("lambda_then_double"), custom={"mine": lambda x: x - kl.max(x) if options["centre"] else x}
    )
    assert_array_equal(model.predict(x), 2 * x)
    options["centre"] = True
    assert_array_equal(model.predict(x), 2 * (x - x.max()))


def test_a_counter_that_is_added_into_an_argument(program):
    function, x = kl.jit(program("n = 0\ndef f(x):\n global n\n n += 1\n x += n").f), kl.zeros(1)
    for _ in range(3):
        function(x)
    assert x.item() == 6


def test_a_class_without_a_module():
    exec("k = 2\nclass C:\n def __call__(self, x, parts): return x[parts[0]] * k", names := {})
    function = kl.jit(names["C"]())
    assert function(X, [slice(1)]).item() == 2
    names["k"] = 3
    assert function(X, [slice(1)]).item() == 3


def test_a_function_may_read_an_open_npz_file(tmp_path):
    np.savez(tmp_path / "saved.npz", offset=np.float32([1, 2]))
    with np.load(tmp_path / "saved.npz") as saved:
        assert kl.jit(lambda x: x + saved["offset"])(kl.ones(2)).tolist() == [2, 3]
