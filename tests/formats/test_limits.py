"""Each limit in docs/security.md refuses within a second, with its value and the way on."""

import base64
import io
import itertools
import re
import tarfile
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import kernlet as kl
from kernlet.formats import limits
from kernlet.support.limits import FILE_BYTES, STEPS, Limit
from tests.formats.samples import WHOLE
from tests.formats.test_damage import nest, whole
from tests.formats.writing import layer
from tests.keras.files import members, recorded, zipped
from tests.tensorflow.writing import constant, frozen, text_node
from tests.tfjs.writing import node, placeholder, write_model

X = np.ones((1, 1), np.float32)
RATE = 1 + 2**-9
FIXED = "is fixed"
WEIGHTS = {"zero": 0, "one": 1, "unit": 1.0, "true": True, "axes": [0, 1]}


def graph(folder, nodes, functions=(), **weights):
    weights = WEIGHTS | weights
    nodes = [placeholder("x", [None, 1]), *(node(name, "Const") for name in weights), *nodes]
    topology = {"node": nodes, "library": {"function": list(functions)}}
    return write_model(folder, topology, weights, signature={"outputs": {"y": {"name": "y:0"}}})


def function(name, parameters, nodes, results):
    signature = {
        "name": name,
        "inputArg": [{"name": parameter} for parameter in parameters],
        "outputArg": [{"name": f"result{place}"} for place in range(len(results))],
    }
    returned = {f"result{place}": result for place, result in enumerate(results)}
    return {"signature": signature, "nodeDef": nodes, "ret": returned}


def named(name):
    return {"func": {"name": name}}


def frame(name):
    return {"frame_name": {"s": base64.b64encode(name.encode()).decode()}}


def cycle(start, step, stop, update="Add", test="Less"):
    """`while y < stop: y += step`, as TensorFlow 1 spells it."""
    return [
        *(node(role, "Enter", [x], **frame("loop")) for role, x in [("a", start), ("b", step), ("c", stop)]),
        node("merge", "Merge", ["a", "next"]),
        node("test", test, ["merge", "c"]),
        node("condition", "LoopCond", ["test"]),
        node("switch", "Switch", ["merge", "condition"]),
        node("update", update, ["switch:1", "b"]),
        node("next", "NextIteration", ["update"]),
        node("y", "Exit", ["switch"]),
    ]


def counted(folder, stop, depth=1):
    """`depth` Whiles, one inside the other, each of `stop` turns. The innermost adds 1 to x."""

    def loop(name, level):
        inputs = ["zero", "x", "stop", "zero", "one", "unit"]
        return node(name, "While", inputs, cond=named("test"), body=named(f"body{level}"))

    variables = ["i", "x", "stop", "zero", "one", "unit"]
    functions = [function("test", variables, [node("less", "Less", ["i", "stop"])], ["less:z:0"])]
    for level in range(depth):
        work = loop("work", level - 1) if level else node("work", "Add", ["x", "unit"])
        results = ["next:z:0", "work:output:1" if level else "work:z:0", *variables[2:]]
        functions += [function(f"body{level}", variables, [node("next", "Add", ["i", "one"]), work], results)]
    return graph(folder, [loop("loop", depth - 1), node("y", "Identity", ["loop:1"])], functions, stop=stop)


def calls(folder, depth, times):
    """Each function calls the one below it that many times."""
    functions = [function("f0", ["v0"], [], ["v0"])]
    for level in range(1, depth):
        body = [
            node(f"v{i + 1}", "PartitionedCall", [f"v{i}"], f=named(f"f{level - 1}")) for i in range(times)
        ]
        functions.append(function(f"f{level}", ["v0"], body, [f"v{times}"]))
    return graph(folder, [node("y", "PartitionedCall", ["x"], f=named(f"f{depth - 1}"))], functions)


def nested_frames(folder, depth):
    names = ["x", *(f"enter{level}" for level in range(depth - 1)), "y"]
    return graph(folder, [node(name, "Enter", [x], **frame(name)) for x, name in itertools.pairwise(names)])


def sparse(folder, start, size):
    with (folder / "model").open("wb") as file:
        file.write(start)
        file.seek(size - 1)  # on Windows, `truncate` would write all the zeros
        file.write(b" ")
    return folder / "model"


def padded_zip(size):
    contents = members(recorded("3", "ordered.keras"))
    return zipped(contents | {"config.json": contents["config.json"] + b" " * size}, zipfile.ZIP_DEFLATED)


def compressed_array():
    with h5py.File(stream := io.BytesIO(recorded("2", "ordered.h5")), "r+") as file:
        del file[name := "model_weights/z/z/kernel:0"]
        file.create_dataset(name, (10**5, 1000), "float32", compression="gzip")[0, 0] = 1
    return stream.getvalue()


def chains(count, length):
    steps = [layer("Activation", f"step{place}", activation="relu") for place in range(length)]
    return layer("Sequential", "all", layers=[layer("Sequential", "part", layers=steps)] * count)


def long_list(folder):
    nodes = [
        node("list", "TensorListReserve", ["axes", "size"], element_dtype={"type": "DT_FLOAT"}),
        node("y", "TensorListLength", ["list"]),
    ]
    return graph(folder, nodes, size=10**6 + 1)


def filled(folder, shape, *rest):
    return graph(folder, [node("ones", "Fill", ["shape", "unit"]), *rest], shape=shape)


# By what each is: how to make the model, the limit in the message, and its variable.
CASES = {
    "a file": (lambda f: sparse(f, WHOLE[:8], 2**34 + 1), "17,179,869,184 bytes", "MAX_FILE_BYTES"),
    "JSON": (lambda f: sparse(f, b'{"', 2**27 + 1), "134,217,728 bytes", "MAX_JSON_BYTES"),
    "deep JSON": (lambda f: b'{"a":' * 201 + b"0" + b"}" * 201, "200 levels of JSON", FIXED),
    "endlessly deep JSON": (lambda f: b'{"a":' * 10**6, "200 levels of JSON", FIXED),
    "a zip": (lambda f: padded_zip(10**7), "100 times the file's size", "MAX_EXPANSION"),
    "arrays": (lambda f: compressed_array(), "100 times the file's size", "MAX_EXPANSION"),
    "layers": (lambda f: whole(layer("Sequential", "s", layers=[0] * 50_001)), "50,000 layers", "MAX_LAYERS"),
    "layers in many models": (lambda f: whole(chains(100, 501)), "50,000 layers", "MAX_LAYERS"),
    "calls of layers": (lambda f: whole(nest(30, 2)), "50,000 layers", "MAX_LAYERS"),
    "nested models": (lambda f: whole(nest(33, 1)), "32 levels of layers", FIXED),
    "nodes": (lambda f: graph(f, [{"op": "Abs"}] * 200_000), "200,000 nodes", "MAX_NODES"),
    "functions that double their calls": (lambda f: calls(f, 30, 2), "200,000 nodes", "MAX_NODES"),
    "a graph's text": (lambda f: sparse(f, b"node {", 2**26 + 1), "67,108,864 bytes", "MAX_PBTXT_BYTES"),
    "a tar": (lambda f: tarfile.TarInfo("a").tobuf() * 10_001, "10,000 files", "MAX_TAR_ENTRIES"),
    "a repeated element": (
        lambda f: frozen(constant("c", 1.0, 2**26, 3), text_node("y", "Add", "x", "c")),
        "268,435,456 bytes",
        "MAX_FILLED_BYTES",
    ),
    "nested functions": (lambda f: calls(f, 33, 1), "32 levels of functions", FIXED),
    "nested loops": (lambda f: nested_frames(f, 33), "32 levels of loops", FIXED),
    "a list": (long_list, "1,000,000 items", "MAX_LIST_ITEMS"),
    "a tensor": (
        lambda f: filled(f, [2**16, 2**15], node("y", "Add", ["x", "ones"])),
        "2,147,483,647 elements",
        "smaller input",
    ),
    "a constant": (
        lambda f: filled(
            f, [2**27 + 1], node("sum", "Sum", ["ones", "zero"]), node("y", "Range", ["sum"] * 3)
        ),
        "134,217,728 elements",
        FIXED,
    ),
} | {
    name: (make, "500,000 steps", "MAX_STEPS")
    for name, make in {
        "a loop that stands still": lambda f: graph(f, cycle("zero", "zero", "one")),
        "a loop that counts": lambda f: graph(f, cycle("zero", "one", "stop"), stop=600_000),
        "a loop that counts the wrong way": lambda f: graph(f, cycle("zero", "one", "one", update="Sub")),
        "a loop that counts from its input": lambda f: graph(f, cycle("x", "unit", "stop"), stop=1e6),
        "a loop that reaches infinity": lambda f: graph(
            f, cycle("x", "two", "zero", "Mul", "Greater"), two=2.0
        ),
        "a While": lambda f: counted(f, 10**9),
        "Whiles in a While": lambda f: counted(f, 800, depth=2),
    }.items()
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(tmp_path, case):
    make, limit, way_on = CASES[case]
    source, start = make(tmp_path), time.process_time()
    with pytest.raises(kl.UnsupportedError, match=way_on) as caught:
        kl.load(source).predict(X)
    assert time.process_time() - start < 1
    assert limit in str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: kl.nn.resize(x, (1, 2**20 + 1)), "from 1 to 1048576"),
        (lambda x: kl.nn.conv2d_transpose(x, kl.ones((65, 65, 1, 1)), strides=65), f"{FIXED}, is 4,096"),
        (lambda x: kl.arange(2**31), f"{FIXED}, is 2,147,483,647"),
        (lambda x: (y := kl.ones((2**15, 1), device="wasm")) * y.mT, "only 4 GiB. Use a smaller"),
    ],
    ids=["an axis", "a stride", "a range", "WebAssembly's memory"],
)
def test_past_a_limit_of_an_op(call, message):
    start = time.process_time()
    with pytest.raises(kl.KernletError, match=message):
        call(kl.ones((1, 1, 1, 1)))
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("make", "steps", "expected"),
    [
        (lambda f: graph(f, cycle("x", "unit", "stop"), stop=1500.0), 1550, 1500),
        (
            lambda f: graph(f, cycle("x", "rate", "stop", update="Mul"), rate=RATE, stop=20.0),
            1550,
            RATE**1536,
        ),
        (lambda f: counted(f, 1500), 1550, 1501),
        (lambda f: counted(f, 38, depth=2), 1550, 1 + 38 * 38),  # 38 outer turns count too
    ],
    ids=["counting", "growing", "a While", "Whiles in a While"],
)
def test_a_loop_runs_if_it_just_fits(tmp_path, monkeypatch, make, steps, expected):
    model = make(tmp_path)
    monkeypatch.setenv("KERNLET_MAX_STEPS", str(steps))
    np.testing.assert_allclose(kl.load(model, backend="reference").predict(X), [[expected]], rtol=1e-4)
    monkeypatch.setenv("KERNLET_MAX_STEPS", str(steps - 200))
    with pytest.raises(kl.UnsupportedError, match=f"{steps - 200:,} steps"):
        kl.load(model, backend="reference").predict(X)


def test_a_long_loop_is_the_same_program_as_a_short_one(tmp_path):
    def steps(turns):
        (folder := tmp_path / str(turns)).mkdir()
        model = kl.load(counted(folder, turns))
        assert model.predict(X).tolist() == [[1 + turns]]
        return [(step.name, step.on_host) for step in model.profile(X).steps]

    assert steps(10_000) == steps(10)


def test_a_raised_limit_lets_the_model_in(monkeypatch):
    monkeypatch.setenv("KERNLET_MAX_EXPANSION", "2000")
    assert kl.load(padded_zip(10**7), backend="reference").inputs
    monkeypatch.setenv("KERNLET_MAX_EXPANSION", "lots")
    with pytest.raises(kl.InputError, match=r"KERNLET_MAX_EXPANSION must be a whole number.*'lots'"):
        kl.load(padded_zip(0))


def test_the_manual_lists_each_variable_and_each_has_a_case():
    variables = {x.variable for x in (FILE_BYTES, STEPS, *vars(limits).values()) if isinstance(x, Limit)}
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text(encoding="utf-8")
    assert set(re.findall(r"KERNLET_MAX_\w+", page)) == variables
    assert variables <= {f"KERNLET_{way_on}" for _, _, way_on in CASES.values()}
