"""`custom="layers.py"` runs the user's own source, and gives what Keras gave with it."""

import io
import pickle
import shutil
import sys
import textwrap
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.model.core import network_of
from tests.keras.record_source import INPUTS, SOURCE, archive

FILES = [
    "pictures.keras",
    "pictures.h5",
    "text.keras",
    "text.h5",
    "whole.keras",
    "derived.keras",
    "derived.h5",
]


def member(major, name):
    with zipfile.ZipFile(archive(major)) as files:
        return files.read(name)


def check(model, major, case):
    expected = np.load(io.BytesIO(member(major, f"{case}.npz"))).values()
    for got, want in zip(model.predict(INPUTS[case]), expected, strict=True):
        assert_allclose(got, want, 1e-4, 2e-5 * abs(want).max())


@pytest.fixture
def edited(tmp_path):
    def edit(old, new):
        shutil.copy(SOURCE.with_name("blocks.py"), tmp_path)
        text = SOURCE.read_text("utf-8")
        assert old in text
        (tmp_path / "layers.py").write_text(text.replace(old, new), "utf-8")
        return tmp_path / "layers.py"

    return edit


@pytest.mark.parametrize("major", "23")
@pytest.mark.parametrize("name", FILES)
def test_it_gives_what_keras_gave(major, name):
    check(kl.load(member(major, name), custom=SOURCE, backend="reference"), major, name.partition(".")[0])
    assert not sys.modules.keys() & {"keras", "tensorflow", "blocks", "layers"}


def test_it_compiles_pickles_and_takes_new_weights():
    model = kl.load(member(3, "whole.keras"), custom=str(SOURCE))
    check(model, 3, "whole")
    check(pickle.loads(pickle.dumps(model)), 3, "whole")
    assert model.predict(np.ones((3, 9, 3)))[0].shape == (3, 8, 2)
    assert not model.profile(INPUTS["whole"]).host_steps
    model.set_weights({name: 0 * array for name, array in model.weights.items()})
    assert not model.predict(INPUTS["whole"])[0].any()


@pytest.mark.parametrize("name", ["pictures.keras", "pictures.h5"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.again(x)", "tf.random.gamma(x.shape, 1)", "'tensorflow.random.gamma' is not implemented"),
        ("self.again(x)", "x if hasattr(tf.nn, 'some') else -x", "'tensorflow.nn.some' is not implemented"),
        ("self.again(x)", "layers.Dropout(0.5)(x, training=True)", "training=True"),
        ("self.again(x)", "setattr(self.again, 'activation', None)", "setting the attribute 'activation'"),
        ("self.again(x)", "keras.backend.set_epsilon(0.1)", "set_epsilon is implemented only for 1e-07"),
        ("self.scale(self.frozen(self.again(x)))", "x", "weights, and the file has"),
        (
            "layers.Dense(4, trainable=False)",
            "tf.random.normal([4])",
            "drawn at random when the layer is made",
        ),
        ("shape=(), ", "shape=(4,), ", r"'mix' with shape \(4,\), and the file has \(\)"),
    ],
)
def test_what_cannot_be_known_is_refused(edited, name, old, new, message):
    with pytest.raises(kl.UnsupportedError, match=message):
        kl.load(member(3, name), custom=edited(old, new))


@pytest.mark.parametrize("major", "23")
def test_a_layer_that_other_code_froze(edited, major):
    """That moves it in an HDF5 file."""
    source = edited("layers.Dense(4, trainable=False)", "layers.Dense(4)")
    check(kl.load(member(major, "pictures.keras"), custom=source), major, "pictures")
    with pytest.raises(kl.UnsupportedError, match="Use the source that the model was saved with"):
        kl.load(member(major, "pictures.h5"), custom=source)


@pytest.mark.parametrize("major", "23")
def test_named_layers_in_another_order(edited, major):
    source = edited(
        'Dense(4, name="late")', 'Dense(4, name="late")\n        self.by_name["first"].trainable = False'
    )
    with pytest.raises(kl.UnsupportedError, match="where the file has 'first/kernel'"):
        kl.load(member(major, "text.h5"), custom=source)


def test_a_constructor_without_the_keywords_of_keras(edited):
    source = edited(
        "depth=2, **kwargs):\n        super().__init__(**kwargs)", "depth=2):\n        super().__init__()"
    )
    check(kl.load(member(2, "pictures.h5"), custom=source), 2, "pictures")


def test_a_predict_step_is_refused(edited):
    with pytest.raises(kl.UnsupportedError, match="predict_step"):
        kl.load(member(3, "whole.keras"), custom=edited("def train_step", "def predict_step"))


def test_a_function_is_not_taken_for_a_layer_of_its_name(edited):
    source = edited("class Report", "def dense(x):\n    return 0 * x\n\n\nclass Report")
    check(kl.load(member(3, "pictures.keras"), custom=source), 3, "pictures")


def test_a_fault_in_what_the_model_needs_is_named(edited):
    with pytest.raises(kl.InputError, match=r"cannot run .*layers\.py, line 3: ModuleNotFoundError"):
        kl.load(member(3, "text.keras"), custom=edited("import tensorflow as tf", "import no_flow as tf"))


def class_text(name):
    return "class " + next(x for x in SOURCE.read_text("utf-8").split("\nclass ") if x.startswith(name))


def test_a_class_may_be_defined_twice_if_both_compute_alike(edited):
    text, model = class_text("Pooled"), member(3, "text.keras")
    check(kl.load(model, custom=edited(text, text.replace("shares", "parts") + text)), 3, "text")
    with pytest.raises(kl.UnsupportedError, match="defines 'Pooled' in two ways"):
        kl.load(model, custom=edited(text, text.replace("x * shares", "x") + text))


def test_an_inner_class_that_is_defined_in_two_ways_is_refused(edited):
    source = edited("from blocks import Scale", "class Scale(object):\n    pass\n")
    source.write_text(source.read_text("utf-8") + source.with_name("blocks.py").read_text("utf-8"), "utf-8")
    with pytest.raises(kl.UnsupportedError, match="defines 'Scale' in two ways"):
        kl.load(member(3, "pictures.keras"), custom=source)


def test_a_class_inside_a_function(edited):
    text, model = class_text("Pooled"), member(3, "text.keras")
    inside = textwrap.indent("import tensorflow as flow\n" + text.replace("tf.", "flow."), "    ")
    check(kl.load(model, custom=edited(text, f"def load(path):\n{inside}")), 3, "text")
    with pytest.raises(kl.UnsupportedError, match="Pooled is a custom class"):
        kl.load(model, custom=edited(text, f"def load(flow):\n{inside}"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("super().call(x, training)", "super().call(x, True)", "training=True"),
        (
            "tf.fill([input_shape[-1]], 3.0)",
            "tf.random.normal([3])",
            "did not save a variable that starts at",
        ),
        ("tf.zeros((batch_size, size))", "tf.ones((batch_size, size))", "anything but zeros"),
        ("self.supports_masking = True", "self.use_bias = False", "setting the attribute 'use_bias'"),
        ("class Louder", "    def convolution_op(self, x, kernel): ...\nclass Louder", "'convolution_op' of"),
        ("assert isinstance(x, tf.Tensor)", "self.kernel *= 2", "setting the attribute 'kernel' of Dense"),
    ],
)
def test_what_a_subclass_cannot_do(edited, old, new, message):
    with pytest.raises(kl.UnsupportedError, match=message):
        kl.load(member(3, "derived.keras"), custom=edited(old, new))


def test_a_class_with_the_name_of_a_built_in(edited):
    """HDF5 does not say whose a class is."""
    own = """class Dense(layers.Layer):
    def build(self, shape):
        self.kernel, self.bias = self.add_weight("kernel", (shape[-1], 4)), self.add_weight("bias", (4,))

    def call(self, x):
        return bend(x @ self.kernel + self.bias) + 1


class Report"""
    file, x = member(2, "pictures.h5"), INPUTS["pictures"]
    (name,) = (y.name for y in network_of(kl.load(file, custom=SOURCE)).root.layers if y.kind == "Dense")
    plain, raised = (
        kl.load(file, custom=path, outputs=name).predict(x) for path in (SOURCE, edited("class Report", own))
    )
    assert_allclose(raised, plain + 1, 1e-5, 1e-6)
