"""The list of passes, and the printer and the verifier that watch it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.compiler import passes
from kernlet.compiler.passes.gelu import claim_gelu
from kernlet.engine.control import scan
from kernlet.engine.tracing import on_host, parameter
from kernlet.graph.core import FLOAT32, Graph, Input
from kernlet.graph.elementwise import Apply
from kernlet.graph.evaluator import evaluate
from kernlet.graph.nested import Composite
from kernlet.graph.parameters import Variable, assign
from kernlet.graph.printer import format_graph
from kernlet.graph.verifier import InvalidGraphError, verify
from kernlet.ops.math import erfc
from tests.compiler.harness import backend, elementwise, graph_of, run

X = np.float32([[1, -2, 3], [0.5, 0, -1]])


def names(graph):
    return [node.op.name for node in graph.nodes if node.inputs]


def test_what_is_written_twice_is_computed_once():
    graph = passes.optimize(graph_of(lambda x: kl.exp(x * 2) / (1 + kl.exp(x * 2)), X))
    assert names(graph) == ["multiply", "exp", "add", "divide"]
    assert_allclose(evaluate(graph, [X])[0], 1 / (1 + np.exp(-2 * X)), rtol=1e-6)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_only_what_its_steps_need(reverse):
    steps, kernel = np.float32([X, -X, 2 * X]), np.float32(np.arange(9).reshape(3, 3) / 9)

    def recur(xs, w):
        def step(carries, items):
            h, count = carries
            h = kl.tanh(kl.abs(items[0]) @ w + w[0] + h @ w)
            return [h, count + 1], [items[1], h]

        return scan(step, [xs[0], xs[1]], [xs, -xs], reverse=reverse)[1][1]

    graph = passes.optimize(graph_of(recur, steps, kernel))
    (loop,) = (node.op for node in graph.nodes if node.op.bodies)
    assert (loop.carries, loop.sequences, names(loop.body)) == (1, 1, ["matmul", "add", "tanh"])
    h, expected = X, np.empty_like(steps)
    for at in range(3)[:: -1 if reverse else 1]:
        h = expected[at] = np.tanh(abs(steps[at]) @ kernel + kernel[0] + h @ kernel)
    assert_allclose(evaluate(graph, [steps, kernel])[0], expected, 1e-6)


@pytest.mark.parametrize(
    ("shape", "is_folded"), [((2, 2), True), ((2, 1), True), ((2,), True), ((2, 1, 1), False)]
)
def test_a_scale_after_a_split_into_heads(shape, is_folded):
    kernel = np.float32(np.arange(12).reshape(3, 4))
    scale = np.float32(np.arange(2, 2 + np.prod(shape)).reshape(shape))
    graph = passes.optimize(graph_of(lambda x: kl.reshape(x @ kernel, (2, 2, 2)) * scale, X))
    assert ("multiply" not in names(graph)) == is_folded
    assert_allclose(evaluate(graph, [X])[0], (X @ kernel).reshape(2, 2, 2) * scale, 1e-6)


def test_only_the_erfc_of_a_gelu_loses_its_tail():
    x = np.float32([-6, -1, 0.5, 3])
    tails = np.array([math.erfc(-item / 2**0.5) for item in x])
    gelu = claim_gelu(graph_of(lambda x: 0.5 * x * erfc(-x * 0.5**0.5), x))
    assert "erfc" not in names(gelu)
    assert_allclose(evaluate(gelu, [x])[0], 0.5 * x * tails, atol=3e-7)
    (found,) = run("avx2", lambda x: kl.exp(x) * erfc(-x * 0.5**0.5), x)
    assert_allclose(found, np.exp(x) * tails, 1e-5)


@pytest.mark.parametrize(
    ("formula", "is_gelu"),
    [
        (lambda x, erf: x * (0.5 * (1 + erf(x / 2**0.5))), True),
        (lambda x, erf: (erf(x * 0.5**0.5) + 1) * x * 3, True),
        (lambda x, erf: x * (1 + erf(x * 0.7)), False),
        (lambda x, erf: x * (1 + erf(-x / 2**0.5)), False),
        (lambda x, erf: (x + 1) * (1 + erf(x / 2**0.5)), False),
        (lambda x, erf: x * 0 * (1 + erf(x / 2**0.5)) + x / 0.0, False),
    ],
)
def test_gelu_is_found_by_its_meaning(formula, is_gelu):
    x = np.float32([-2, -1, 0.5, 3])
    graph = claim_gelu(graph_of(lambda x: formula(x, lambda y: elementwise("erf", y)), x))
    assert ("gelu" in names(graph)) == is_gelu
    with np.errstate(all="ignore"):
        assert_allclose(evaluate(graph, [x])[0], formula(x, np.vectorize(math.erf)), atol=2e-6)


def test_a_weight_inside_a_gelu_is_followed():
    x, gain = np.float32([-1, 2]), Variable("gain", np.float32(0.5))
    graph = graph_of(lambda x: x * parameter(gain) * (1 + kl.erf(x * 0.5**0.5)), x)
    executable = backend("avx2").compile(graph)
    assign({gain: np.array(2, np.float32)})
    assert_allclose(executable.run([x])[0], [2 * item * math.erfc(-item / 2**0.5) for item in (-1, 2)], 1e-5)


def test_zeros_of_either_sign_are_kept_apart():
    (result,) = run("avx2", lambda x: kl.stack([x / 0.0, x / -0.0]), X[0])
    assert result.tolist() == [[np.inf, -np.inf, np.inf], [-np.inf, np.inf, -np.inf]]


def test_two_random_draws_stay_two():
    def draw(x):
        return on_host("draw", np.random.default_rng(0).random, [], [((), FLOAT32)], random=True)[0]

    assert names(passes.optimize(graph_of(lambda x: draw(x) - draw(x), X))).count("result") == 2


def test_a_graph_is_printed_with_its_loops():
    graph = graph_of(lambda x: scan(lambda held, row: ([held[0] + row[0] * 2], []), [x[0]], [x])[0], X)
    assert format_graph(passes.optimize(graph)).splitlines() == [
        "  %0: float32[2, 3] = input",
        "  %1: float32[1, 3] = slice(%0, ranges=(range(0, 1), range(0, 3)))",
        "  %2: float32[3] = reshape(%1)",
        "  %3: float32[] = constant(2.0)",
        "  %4: bool[] = scan(%2, %0, %3, carries=1, sequences=1, steps=2, reverse=False)",
        "    %0: float32[3] = input",
        "    %1: float32[3] = input",
        "    %2: float32[] = input",
        "    %3: float32[3] = multiply(%1, %2)",
        "    %4: float32[3] = add(%0, %3)",
        "    return %4",
        "  %5: float32[3] = result(%4, index=0)",
        "  return %5",
    ]


def test_debugging_shows_each_pass_that_changes_the_graph(monkeypatch, capsys):
    monkeypatch.setenv("KERNLET_DEBUG", "passes")
    run("avx2", lambda x: kl.exp(x) + kl.exp(x), X)
    headings = [line for line in capsys.readouterr().err.splitlines() if not line.startswith(" ")]
    assert headings == ["graph before the passes:", "graph after merge_common_subexpressions:"]


def test_a_pass_that_changes_an_output_s_type_is_caught(monkeypatch):
    monkeypatch.setattr(passes, "PASSES", [lambda graph: Graph(graph.inputs, graph.inputs)])
    with pytest.raises(InvalidGraphError, match="the outputs were"):
        passes.optimize(graph_of(kl.sum, X))


def test_a_stray_input_and_a_wrong_shape_are_caught():
    x, stray = Input((3,), FLOAT32)(), Input((3,), FLOAT32)()
    with pytest.raises(InvalidGraphError, match="does not declare"):
        verify(Graph((x,), (Apply("add")(x, stray),)))
    with pytest.raises(InvalidGraphError, match="its shape rule gives"):
        verify(Graph((x,), (replace(Apply("exp")(x), shape=(4,)),)))


def test_a_pass_can_claim_a_composite(monkeypatch):
    def claim_softmax(graph):
        def rule(node, original):
            is_claimed = isinstance(node.op, Composite) and node.op.name == "softmax"
            return Apply("negative")(*node.inputs) if is_claimed and node.op.attributes["axis"] == 0 else node

        return graph.rewrite(rule)

    monkeypatch.setattr(passes, "PASSES", [claim_softmax, *passes.PASSES])
    claimed, expanded = run("avx2", lambda x: [kl.nn.softmax(x, axis=0), kl.nn.softmax(x, axis=1)], X)
    assert claimed.tolist() == (-X).tolist()
    assert_allclose(expanded, np.exp(X) / np.exp(X).sum(1, keepdims=True), rtol=1e-6)
