"""After the ops that only the host can run, a graph is compiled again."""

import pickle

import kernlet as kl
from kernlet.formats.tensorflow import interpreter
from tests.tensorflow.recording import unpack
from tests.tensorflow.test_recordings import check


def test_what_follows_the_tokens_is_compiled(tmp_path, monkeypatch):
    folder, calls = unpack("strings/recurrent", tmp_path)
    check(model := kl.load(folder), calls)
    check(pickle.loads(pickle.dumps(model)), calls[:1])
    interpreted, compute = set(), interpreter.Interpreter._compute

    def noting(self, node, inputs):
        interpreted.add(node.op)
        return compute(self, node, inputs)

    monkeypatch.setattr(interpreter.Interpreter, "_compute", noting)
    check(model, calls)
    assert "StringSplitV2" in interpreted and "MatMul" not in interpreted

    model.set_weights({"y/bias": model.weights["y/bias"] + 1})
    check(model, [(inputs, {key: y + 1 for key, y in outputs.items()}) for inputs, outputs in calls])
