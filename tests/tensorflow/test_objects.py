"""Which function of a SavedModel without a signature runs."""

import numpy as np
import pytest

import kernlet as kl
from tests.tensorflow.cases.files import X
from tests.tensorflow.recording import unpack
from tests.tensorflow.test_files import edit


def test_another_function_by_its_name(tmp_path):
    folder, _ = unpack("objects/defaults", tmp_path)
    assert np.array_equal(kl.load(folder, signature="double", backend="reference").predict(X), 2 * X)
    with pytest.raises(kl.InputError, match=r"It has \['__call__', 'double'\]"):
        kl.load(folder, signature="half")


def test_traces_for_several_kinds_of_input(tmp_path):
    folder, _ = unpack("objects/overloaded", tmp_path)
    assert np.array_equal(kl.load(folder, signature="default", backend="reference").predict(X), abs(X))

    def swap(graph):
        for child in graph.object_graph_def.nodes[0].children:
            child.local_name = {"ranked": "__call__", "__call__": "f"}.get(child.local_name, child.local_name)

    edit(folder, swap)
    with pytest.raises(
        kl.UnsupportedError, match=r"\['__call__:0', '__call__:1', 'default', 'f'\]. Choose one"
    ):
        kl.load(folder)
    models = [kl.load(folder, signature=f"__call__:{place}", backend="reference") for place in range(2)]
    for model in models:
        rank = len(model.inputs[0].shape)
        assert np.array_equal(model.predict(x := X[0] if rank == 1 else X), rank * x)


def test_a_function_that_was_traced_only_for_training_is_refused(tmp_path):
    folder, _ = unpack("objects/keras_2", tmp_path)

    def set_training(graph):
        for trace in graph.object_graph_def.concrete_functions.values():
            for value in trace.canonicalized_input_signature.tuple_value.values[0].tuple_value.values:
                if value.HasField("bool_value"):
                    value.bool_value = True
        graph.object_graph_def.nodes[0].user_object.identifier = ""

    edit(folder, set_training)
    with pytest.raises(kl.UnsupportedError, match="no function that takes and gives plain tensors"):
        kl.load(folder)
