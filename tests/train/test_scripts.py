"""Training through `from kernlet import keras`."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet import keras
from kernlet.keras import layers, ops
from tests.train import scripts
from tests.train.cases import noise
from tests.train.test_training import ARCHIVE, RECORDED

X, Y = noise(0, 8, 5), noise(1, 8, 1)


@pytest.fixture(autouse=True)
def without_compiling(request):
    """Most of these are about what is computed. The others run in kernels."""
    before = kl.get_backend()
    if not any(word in request.node.name for word in ("texts", "stateful", "vae")):
        kl.set_backend("reference")
    yield
    kl.set_backend(before)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(path := tmp_path_factory.mktemp("models"))
    return path


@pytest.mark.parametrize("script", scripts.SCRIPTS)
def test_a_script_gives_what_it_gave_on_keras(script, folder):
    found, expected = script(keras, folder), RECORDED["scripts"][script.__name__]
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-4 * np.abs(values).max(), err_msg=name)


def test_first_weights_are_spread_as_in_keras():
    """Each random one has over 6,000 values, so a mean or a deviation is known to about 1% of the latter."""
    keras.utils.set_random_seed(0)
    for found, expected in zip(scripts.first_weights(keras), RECORDED["first_weights"], strict=True):
        assert_allclose(found, expected, atol=0.06 * expected[1] + 1e-6)


def compiled(*members, loss="mse", optimizer="sgd", **others):
    (model := keras.Sequential(list(members))).compile(optimizer, loss, **others)
    return model


def test_a_seed_fixes_the_weights_the_order_and_the_dropout():
    def trained(seed):
        keras.utils.set_random_seed(seed)
        model = compiled(layers.Dropout(0.5), layers.Dense(1))
        model.fit(X, Y, 4, verbose=0)
        return scripts.flat(*model.get_weights())

    assert trained(1) == trained(1) != trained(2)


def test_first_weights_that_the_script_gives():
    def counting(shape, dtype=None):
        return ops.reshape(ops.arange(shape[0] * shape[1], dtype=dtype), shape)

    table = layers.Embedding(8, 5, weights=[X], trainable=False)
    model = compiled(keras.Input((2,)), table, layers.Dense(2, kernel_initializer=counting), layers.GRU(4))
    assert_array_equal(table.get_weights()[0], X)
    assert_array_equal(model.layers[1].get_weights()[0], np.arange(10).reshape(5, 2))
    recurrent = model.layers[2].get_weights()[1]
    assert_allclose(recurrent @ recurrent.T, np.eye(4), atol=1e-6)


def test_a_vae_learns_the_spread_that_its_loss_asks_for():
    """The loss is m² + s² for the sample, and (m² + s² - log s²) / 2 for the prior: least at s² = 1/3."""

    class Sampling(layers.Layer):
        def call(self, inputs):
            mean, log_variance = inputs
            self.add_loss(ops.mean(mean**2 + ops.exp(log_variance) - log_variance) / 2)
            return mean + ops.exp(log_variance / 2) * keras.random.normal(ops.shape(mean))

    keras.utils.set_random_seed(0)
    heads = [layers.Dense(1)(x := keras.Input((1,))), layers.Dense(1)(x)]
    (model := keras.Model(x, Sampling()(heads))).compile(keras.optimizers.SGD(0.2), "mse")
    model.fit(zeros := np.zeros((20000, 1)), zeros, 500, verbose=0)
    assert_allclose(np.exp(model.get_weights()[3]), 1 / 3, atol=0.02)
    assert_allclose(model.predict(zeros).var(), 1 / 3, atol=0.03)


def test_a_checkpoint_of_a_new_head_holds_the_best_epoch(folder, tmp_path):
    (base := keras.models.load_model(folder / "classifier.keras")).trainable = False
    model, path = compiled(base, layers.Dense(1, kernel_regularizer="l2")), tmp_path / "best.keras"
    stop = keras.callbacks.EarlyStopping("loss", patience=5, mode="max", restore_best_weights=True)
    keep = keras.callbacks.ModelCheckpoint(path, "loss", mode="max", save_best_only=True)
    model.fit(X, Y, epochs=3, callbacks=[stop, keep], verbose=0)
    again = keras.models.load_model(path)
    assert (stop.best_epoch, [x.trainable for x in again.layers]) == (0, [False, True])
    assert scripts.flat(*again.get_weights()) == scripts.flat(*model.get_weights())


@pytest.mark.parametrize(
    ("kind", "settings", "loops"), [("SimpleRNN", {}, 1), ("GRU", {}, 3), ("GRU", {"reset_after": False}, 3)]
)
def test_recurrent_dropout_keeps_its_mask_from_step_to_step(kind, settings, loops):
    """With these weights a step is `state = 1 + mask * state`, so the mask is 0 or 2 and gives 1 or 7."""
    gates = {"recurrent_activation": lambda x: x + 0} if loops > 1 else {}
    cell = getattr(layers, kind)(
        1, activation=None, use_bias=False, recurrent_dropout=0.5, **settings, **gates
    )
    model = keras.Sequential([keras.Input((3, 1)), cell])
    model.set_weights([[[0, 1, 1][-loops:]], [[0, 0, 1][-loops:]]])
    values, counts = np.unique(model(x := np.ones((400, 3, 1)), training=True), return_counts=True)
    assert values.tolist() == [1, 7] and counts.min() > 150
    assert_array_equal(model(x), 3)


def test_multi_head_attention_drops_its_shares_in_fit():
    """Each output is the mean of four kept ones, whose variance is (0.2 / 0.8) / 4."""
    x = keras.Input((4, 1))
    model = keras.Model(x, layers.MultiHeadAttention(1, 1, dropout=0.2, use_bias=False)(x, x))
    model.set_weights([np.ones(x.shape) for x in model.weights])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    ones = np.ones((5000, 4, 1))
    assert_allclose(model.fit(ones, ones, 5000, verbose=0, seed=0).history["loss"], 0.0625, atol=0.004)
    assert model.evaluate(ones, ones, 5000, verbose=0) < 1e-12


def test_flips_and_crops_take_every_value():
    picture, grid = keras.Input((3, 3, 1)), np.arange(9.0).reshape(1, 3, 3, 1).repeat(64, 0)
    model = keras.Model(picture, [layers.RandomFlip()(picture), layers.RandomCrop(2, 2)(picture)])
    flips, crops = zip(*(model(grid, training=True) for _ in range(80)), strict=True)
    assert {*flips[0][:, 0, 0, 0]} == {0, 2, 6, 8}
    assert {tuple(x[0].ravel() - x.min()) for x in crops} == {(0, 1, 3, 4)}
    assert {float(x.min()) for x in crops} == {0, 1, 3, 4}


class OwnLoop(keras.Sequential):
    def train_step(self, data):
        return {}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda last: compiled(last, optimizer=keras.optimizers.Ftrl()), "Ftrl"),
        (lambda last: compiled(last, optimizer=keras.optimizers.Adam(decay=0.1)), "'decay'"),
        (lambda last: compiled(last, loss=keras.losses.Dice()), "Dice"),
        (lambda last: compiled(last, metrics=[keras.metrics.F1Score()]), "F1Score"),
        (lambda last: compiled(last, metrics=[keras.metrics.AUC(multi_label=True)]), "multi_label"),
        (lambda last: compiled(last, sample_weight_mode="temporal"), "sample_weight_mode"),
        (lambda last: compiled(layers.Dense(2, kernel_regularizer="orthogonal_regularizer"), last), "orthog"),
        (lambda last: compiled(layers.Dense(2, kernel_initializer=keras.initializers.STFT()), last), "STFT"),
        (lambda last: (model := OwnLoop([last]), model.compile("sgd", "mse"))[0], "train_step"),
        (
            lambda last: (compiled(keras.Input((5,)), last), last.add_loss(last.output))[0],
            "add_loss",
        ),
    ],
)
def test_what_is_not_implemented_is_refused_by_fit_and_not_before(make, words):
    model = make(layers.Dense(1))
    with pytest.raises(kl.UnsupportedError, match=words):
        model.fit(X, Y)


def test_a_loss_that_is_added_to_a_model_as_in_keras_2():
    """The loss is (w - 1)² + w², whose slope at 1 is 2."""
    x = keras.Input((1,))
    model = keras.Model(x, y := layers.Dense(1, use_bias=False, kernel_initializer="ones")(x))
    model.add_loss(ops.mean(y**2))
    model.compile(keras.optimizers.SGD(0.25), "mse")
    ones = np.ones((2, 1))
    assert model.train_on_batch(ones, ones) == 1
    assert_allclose(model.predict(ones), 0.5)


class Tower(keras.Model):
    def __init__(self):
        super().__init__()
        self.top, self.floors = (
            layers.Dense(1),
            [layers.Dense(5), layers.BatchNormalization(), layers.Dense(5)],
        )
        self.gain = self.add_weight(shape=(5,))

    def call(self, x):
        for floor in self.floors:
            x = floor(x)
        return self.top(x * self.gain)


def test_saved_weights_come_back(folder, tmp_path):
    path, first, second = tmp_path / "x.weights.h5", Tower(), Tower()
    first(X)
    first.save_weights(path)
    second.load_weights(path)
    assert_array_equal(second.predict(X), first.predict(X))
    assert_array_equal(second.gain, first.get_weights()[0])
    loaded = keras.models.load_model(folder / "transfer.keras")
    loaded.save_weights(path)
    before = scripts.flat(*loaded.get_weights())
    scripts.start(loaded).load_weights(path)
    assert scripts.flat(*loaded.get_weights()) == before


@pytest.mark.parametrize("declared", [[keras.Input((5,))], []])
def test_a_gradient_goes_through_a_model_that_is_built_in_code(declared):
    model = compiled(*declared, layers.Dense(1))
    slopes = kl.grad(lambda x: kl.sum(model(x)))(X)
    assert_allclose(slopes, np.tile(model.get_weights()[0].T, (len(X), 1)), 1e-6)


def test_a_layer_with_lora_trains_only_while_it_is_frozen():
    model = compiled(keras.Input((5,)), adapted := layers.Dense(3, lora_rank=2), layers.Dense(1))
    with pytest.raises(kl.UnsupportedError, match="LoRA"):
        model.fit(X, Y, verbose=0)
    adapted.trainable = False
    first, second = model.fit(X, Y, epochs=2, verbose=0).history["loss"]
    assert second < first


def test_a_log_of_the_epochs_as_csv(tmp_path):
    model, path = compiled(layers.Dense(1)), tmp_path / "log.csv"
    for _ in range(2):
        callbacks = [keras.callbacks.CSVLogger(path, append=True)]
        options = {"validation_data": (X, Y), "validation_freq": 2, "callbacks": callbacks}
        history = model.fit(X, Y, epochs=2, verbose=0, **options).history
    header, _, _, third, fourth = path.read_text(encoding="utf-8").splitlines()
    assert (header, third) == ("epoch,loss,val_loss", f"0,{history['loss'][0]},NA")
    assert fourth == f"1,{history['loss'][1]},{history['val_loss'][0]}"


def test_batches_that_are_lists_as_from_a_data_loader():
    model = compiled(layers.Dense(1))
    assert model.evaluate(iter([[X, Y]]), verbose=0) == model.evaluate(X, Y, verbose=0)


@pytest.mark.parametrize(
    ("layer", "slope"),
    [
        (lambda: layers.PReLU("ones"), 0),
        (lambda: layers.LeakyReLU(0.1), 0.1),
        (lambda: layers.ReLU(negative_slope=0.2), 0.2),
        (lambda: layers.Activation("selu"), 1.050701),
    ],
)
def test_the_slope_at_zero_is_that_of_keras_on_tensorflow(layer, slope):
    """A new model meets it wherever its input is black or padded, since its biases are 0."""
    model = compiled(keras.Input((1,)), layer())
    assert_allclose(kl.grad(lambda x: kl.sum(model(x)))(np.zeros((1, 1), np.float32)), slope, 1e-6)


def test_a_model_that_is_built_in_code_is_exported_with_its_weights(tmp_path):
    (model := compiled(layers.Dense(1))).fit(X, Y, verbose=0)
    model.save(path := tmp_path / "saved.keras")
    for name, each in ("built", model), ("loaded", keras.models.load_model(path)):
        kl.export(each, tmp_path / name)
        written = b"".join(x.read_bytes() for x in (tmp_path / name).rglob("*") if x.is_file())
        assert all(x.tobytes() in written for x in model.get_weights()[0].flat)


def test_the_activity_regularizer_of_attention_is_refused():
    steps, attention = keras.Input((5, 1)), layers.MultiHeadAttention(1, 2, activity_regularizer="l2")
    (model := keras.Model(steps, attention(steps, steps))).compile("sgd", "mse")
    with pytest.raises(kl.UnsupportedError, match="activity regularizer of the attention"):
        model.fit(X, X, verbose=0)
