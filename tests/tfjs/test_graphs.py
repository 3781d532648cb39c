"""Graph models as a whole: their inputs and outputs, and graphs that are faulty or hostile."""

import base64
import time

import numpy as np
import pytest

import kernlet as kl
from tests.tfjs.writing import node, placeholder, write_model

X = np.array([[1, -2, 3]], np.float32)


def text(value):
    return {"s": base64.b64encode(value.encode()).decode()}


@pytest.fixture
def save(tmp_path):
    def save(*nodes, weights=None, functions=(), **extra):
        constants = [node(name, "Const") for name in weights or {}]
        topology = {
            "node": [placeholder("x", [None, 3]), *constants, *nodes],
            "library": {"function": functions},
        }
        return write_model(tmp_path, topology, weights or {"unused": 0.0}, **extra)

    return save


def three_outputs(save, **extra):
    return save(
        node("first", "Neg", ["x"]), node("second", "Abs", ["x"]), node("third", "Square", ["x"]), **extra
    )


SIGNATURE = {
    "inputs": {"given": {"name": "x:0"}},
    "outputs": {"z": {"name": "third:0"}, "a": {"name": "first:0"}, "m": {"name": "second:0"}},
}


@pytest.mark.parametrize(
    "place", [{"signature": SIGNATURE}, {"userDefinedMetadata": {"signature": SIGNATURE}}]
)
def test_a_signature_gives_the_names_and_the_order(save, place):
    model = kl.load(three_outputs(save, **place))
    assert [spec.name for spec in (*model.inputs, *model.outputs)] == ["given", "z", "a", "m"]
    for name in ("given", "x", "x:0"):
        result = model.predict({name: X})
        assert np.concatenate(result).tolist() == [[1, 4, 9], [-1, 2, -3], [1, 2, 3]]
        assert result["a"] is result["first"] is result["first:0"] is result[1]


def test_without_a_signature_the_outputs_are_the_nodes_that_nothing_reads(save):
    assert [spec.name for spec in kl.load(three_outputs(save)).outputs] == ["first", "second", "third"]


def test_outputs_cuts_a_graph_before_what_cannot_run(save):
    path = save(node("size", "Abs", ["x"]), node("words", "AsString", ["size"]))
    assert kl.load(path, outputs="size").predict(X).tolist() == [[1, 2, 3]]
    with pytest.raises(kl.InputError, match=r"no output or node named 'sise'.*'size'"):
        kl.load(path, outputs="sise")


def test_one_error_lists_all_that_is_unknown(save):
    path = save(
        node("one", "Frobnicate", ["x"]),
        node("two", "Twiddle", ["one"]),
        node("three", "Abs", ["two"], sharpness={"i": "3"}),
    )
    with pytest.raises(
        kl.UnsupportedError, match=r"(?s)Frobnicate.*'one'.*Twiddle.*'two'.*sharpness=3.*'three'"
    ):
        kl.load(path)


def test_custom_supplies_an_op_with_its_attributes(save):
    path = save(node("one", "Scale", ["x"], factor={"f": 3}), node("two", "Twiddle", ["one"]))
    custom = {"Scale": lambda x, *, layer: x * layer.config["factor"], "two": lambda x: x + 1}
    assert kl.load(path, custom=custom).predict(X).tolist() == [[4, -5, 10]]


def calls(name, callee):
    body = [node("inner", "PartitionedCall", ["given"], f={"func": {"name": callee}})]
    signature = {"name": name, "inputArg": [{"name": "given"}], "outputArg": [{"name": "result"}]}
    return {"signature": signature, "nodeDef": body, "ret": {"result": "inner:output:0"}}


CALL = node("y", "PartitionedCall", ["x"], f={"func": {"name": "f"}})
FAULTS = {
    "cycle": ([node("a", "Add", ["x", "b"]), node("b", "Abs", ["a"]), node("y", "Abs", ["b"])], []),
    "'ghost', which is missing": ([node("y", "Add", ["x", "ghost"])], []),
    "no result 3": ([node("a", "Abs", ["x"]), node("y", "Abs", ["a:3"])], []),
    "no weights for node 'c'": ([node("c", "Const"), node("y", "Add", ["x", "c"])], []),
    "a name of their own": ([node("y", "Abs", ["x"]), node("y", "Neg", ["x"])], []),
    "function 'f', which is missing": ([CALL], []),
    "functions form a cycle": ([CALL], [calls("f", "g"), calls("g", "f")]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_graph_is_an_error_within_a_second(save, message):
    nodes, functions = FAULTS[message]
    path = save(*nodes, functions=functions)
    start = time.process_time()
    with pytest.raises(kl.ModelFormatError, match=message):
        kl.load(path).predict(X)
    assert time.process_time() - start < 1


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("last", [[], [node("z", "Sum", ["y", "axes"])]])
def test_a_tiny_graph_cannot_ask_for_a_huge_array(save, backend, last):
    weights = {"shape": [10**6, 10**6, 3], "one": 1.0, "axes": [0]}
    path = save(
        node("ones", "Fill", ["shape", "one"]), node("y", "Add", ["x", "ones"]), *last, weights=weights
    )
    with pytest.raises(kl.KernletError, match="too large"):
        kl.load(path, backend=backend).predict(X)


def test_a_failed_check_of_shapes_gives_the_models_own_message(save):
    path = save(
        node("size", "Size", ["x"]),
        node("fits", "Less", ["size", "limit"]),
        node("check", "Assert", ["fits", "message"]),
        node("y", "Identity", ["x", "^check"]),
        weights={"limit": 10, "message": np.array(b"too many rows", object)},
    )
    model = kl.load(path)
    assert model.predict(X).tolist() == X.tolist()
    with pytest.raises(kl.InputError, match="too many rows"):
        model.predict(np.ones((4, 3)))


def test_strings_are_looked_up_and_compared_on_the_host(save):
    path = save(
        node("best", "ArgMax", ["x", "one"]),
        node("name", "GatherV2", ["names", "best", "zero"]),
        node("is_cat", "Equal", ["name", "cat"]),
        node("either", "SelectV2", ["is_cat", "name", "other"]),
        weights={"one": 1, "zero": 0, "names": [b"ant", b"\xff", b"cat"], "cat": b"cat", "other": b"?"},
    )
    model, x = kl.load(path, outputs=["name", "is_cat", "either"]), np.eye(3)[[2, 1]]
    assert [y.tolist() for y in model.predict(x)] == [["cat", b"\xff"], [True, False], ["cat", "?"]]
    assert not model.profile(x).steps[0].on_host


def test_a_long_chain_of_tensorflow_1_branches_stays_within_the_limit_of_steps(save):
    """Each level gives its input if that is negative, and otherwise passes it on less one."""
    nodes, depth = [node("axes_sum", "Sum", ["x", "axes"]), node("value0", "Identity", ["axes_sum"])], 150
    for i in range(depth):
        nodes += [
            node(f"test{i}", "Less", [f"value{i}", "zero"]),
            node(f"switch{i}", "Switch", [f"value{i}", f"test{i}"]),
            node(f"value{i + 1}", "Sub", [f"switch{i}:0", "one"]),
            node(f"merge{i}", "Merge", [f"switch{i}:1", f"merge{i + 1}"]),
        ]
    nodes += [node(f"merge{depth}", "Identity", [f"value{depth}"])]
    model = kl.load(save(*nodes, weights={"axes": [0, 1], "zero": 0.0, "one": 1.0}))
    assert [model.predict(X * scale).tolist() for scale in (1.25, 100)] == [-0.5, 200 - depth]


def test_a_slice_s_end_wraps_as_int32_does(save):
    """With 2 positive values, the end is past int32, and so is far below zero."""
    path = save(
        node("is_positive", "Greater", ["x", "nothing"]),
        node("ones", "Cast", ["is_positive"], DstT={"type": "DT_INT32"}),
        node("count", "Sum", ["ones", "axes"]),
        node("end", "Add", ["count", "largest"]),
        node("y", "StridedSlice", ["x", "zeros", "end", "steps"]),
        weights={"nothing": 0.0, "axes": [0, 1], "largest": [2**31 - 1], "zeros": [0], "steps": [1]},
    )
    model = kl.load(path)
    assert (model.predict(X).shape, model.predict(-abs(X)).shape) == ((0, 3), (1, 3))
