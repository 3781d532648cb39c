"""What the numeric ops refuse, where they could not give TensorFlow's answer."""

import numpy as np
import pytest

import kernlet as kl


def graph_of(folder, dtype, op, attributes):
    (path := folder / "graph.pbtxt").write_text(
        f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: {dtype} }} }} }}
        node {{ name: "y" op: "{op}" input: "x" attr {{ key: "T" value {{ type: {dtype} }} }} {attributes} }}
        """,
        "utf-8",
    )
    return path


def test_the_bits_of_a_half_are_refused_as_a_float32_holds_it(tmp_path):
    path = graph_of(tmp_path, "DT_HALF", "Bitcast", 'attr { key: "type" value { type: DT_INT16 } }')
    with pytest.raises(kl.UnsupportedError, match="Bitcast with half_precision"):
        kl.load(path).predict(np.float32([1]))


@pytest.mark.parametrize("op", ["MatrixInverse", "Cholesky"])
def test_a_singular_matrix_is_an_input_error(tmp_path, op):
    with pytest.raises(kl.InputError, match="fails on this matrix"):
        kl.load(graph_of(tmp_path, "DT_FLOAT", op, "")).predict(np.ones((2, 2), np.float32))
