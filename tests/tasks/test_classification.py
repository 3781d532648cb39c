import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from kernlet import InputError, UnsupportedError, tasks
from tests.tasks import stand_ins
from tests.tasks.stand_ins import BLUE, GREEN, RED, Writer, painted, plain, sigmoid
from tests.tiny_models import tiny

COLOUR = np.array([0.2, 1, 0.6])
PLAIN = plain((51, 255, 153))
STRIPES = painted(8, 8, (0, 0, 4, 8, RED), (4, 0, 6, 8, GREEN), (6, 0, 8, 4, BLUE))
LOGITS = 4 * COLOUR - 2


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def opened(source, **options):
    return tasks.ImageClassifier(source, **{"scale": "0..1"} | options)


def scores(classifier, picture=PLAIN):
    return [x.score for x in sorted(classifier(picture), key=lambda x: x.index)]


def ending_in(folder, ending):
    return opened(
        stand_ins.classifier(folder, lambda graph, x: ending(graph, graph.dense(x, 4 * np.eye(3), -2)))
    )


def test_the_likeliest_come_first(models):
    found = opened(models["classifier"], labels=["r", "g", "b"], top=2, scale="-1..1")(PLAIN)
    assert [(x.label, x.index) for x in found] == [("g", 1), ("b", 2)]
    assert_allclose([x.score for x in found], softmax(LOGITS)[1:], atol=1e-5)


ENDINGS = {
    "logits": (lambda graph, x: x, softmax(LOGITS)),
    "softmax": (lambda graph, x: graph("Softmax", x), softmax(LOGITS)),
    "log_softmax": (lambda graph, x: graph("LogSoftmax", x), softmax(LOGITS)),
    "sigmoid": (lambda graph, x: graph("Sigmoid", x), sigmoid(LOGITS)),
    "hard_sigmoid": (
        lambda graph, x: graph("Mul", graph("Relu6", graph("AddV2", x, 3.0)), 1 / 6),
        LOGITS / 6 + 0.5,
    ),
    "swish": (lambda graph, x: graph("Mul", x, graph("Sigmoid", x)), softmax(LOGITS * sigmoid(LOGITS))),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_only_logits_get_a_softmax(tmp_path, name):
    ending, want = ENDINGS[name]
    classifier = ending_in(tmp_path, ending)
    assert_allclose(scores(classifier), want, atol=1e-5)
    assert_allclose(classifier.activation_map(STRIPES, 1), STRIPES[..., 1] / 255, atol=1e-3)


def compiled_with(loss, **options):
    """Its outputs are the mean of each channel."""
    content = io.BytesIO()
    with zipfile.ZipFile(tiny("mean_colour")) as old, zipfile.ZipFile(content, "w") as new:
        for name in set(old.namelist()) - {"config.json"}:
            new.writestr(name, old.read(name))
        config = json.loads(old.read("config.json")) | {"compile_config": {"loss": loss}}
        new.writestr("config.json", json.dumps(config))
    return opened(content.getvalue(), **options)


def test_logits_get_the_activation_of_their_loss():
    assert_allclose(scores(compiled_with({"class_name": "BinaryCrossentropy"})), sigmoid(COLOUR), atol=1e-5)
    assert_allclose(
        scores(compiled_with({"class_name": "CategoricalCrossentropy"})), softmax(COLOUR), atol=1e-5
    )
    for loss in "mse", {"class_name": "MeanAbsoluteError"}, {"age": "mse"}:
        with pytest.raises(InputError, match="gives quantities"):
            compiled_with(loss)(PLAIN)


@pytest.mark.parametrize("loss", ["squared_hinge", {"class_name": "function", "config": "focal_loss"}])
def test_another_loss_waits_for_the_users_activation(loss):
    with pytest.raises(InputError, match="name their activation"):
        compiled_with(loss)(PLAIN)
    assert_allclose(scores(compiled_with(loss, activation="sigmoid")), sigmoid(COLOUR), atol=1e-5)
    assert_allclose(scores(compiled_with(loss, activation="softmax")), softmax(COLOUR), atol=1e-5)


def test_a_lone_number_is_not_taken_for_a_class(tmp_path):
    path = stand_ins.classifier(tmp_path, lambda graph, x: graph.dense(x, [[0], [3], [0]]))
    with pytest.raises(InputError, match="may be a quantity"):
        opened(path)(PLAIN)
    assert_allclose(scores(opened(path, activation="sigmoid")), sigmoid([-3, 3]), atol=1e-5)


def test_a_sigmoid_before_the_pooling_does_not_make_probabilities(tmp_path):
    graph = Writer(8, 8)
    maps = graph.mix("image", 4 * np.eye(3), -2)
    path = graph.save(tmp_path, graph("Mean", graph("Mul", maps, graph("Sigmoid", maps)), [1, 2]))
    assert_allclose(scores(opened(path)), ENDINGS["swish"][1], atol=1e-5)


def test_one_output_with_two_labels(tmp_path):
    path = stand_ins.classifier(tmp_path, lambda graph, x: graph.dense(x, [[1], [0], [-1]]))
    classifier = opened(path, labels=["blue", "red"])
    assert_allclose(scores(classifier), sigmoid([0.4, -0.4]), atol=1e-5)
    for label, channel in (("red", 0), ("blue", 2)):
        assert_allclose(classifier.activation_map(STRIPES, label), STRIPES[..., channel] / 255, atol=1e-3)


def test_one_output_without_labels_is_the_probability_of_class_1(tmp_path):
    path = stand_ins.classifier(tmp_path, lambda graph, x: graph("Sigmoid", graph.dense(x, [[0], [3], [0]])))
    assert [(x.label, x.score) for x in opened(path)(PLAIN)] == [
        ("1", pytest.approx(sigmoid(3))),
        ("0", pytest.approx(sigmoid(-3), abs=1e-6)),
    ]


@pytest.mark.parametrize(
    ("classes", "text", "want"),
    [
        (3, "r\n\nb\n", ("r", "1", "b")),
        (3, "r\n\ng\n\nb\n", ("r", "g", "b")),
        (1, "no\n\nyes", ("no", "yes")),
    ],
)
def test_blank_lines_among_the_labels(tmp_path, classes, text, want):
    path = stand_ins.classifier(tmp_path, lambda graph, x: graph.dense(x, np.ones((3, classes))))
    (tmp_path / "labels.txt").write_text(text)
    assert opened(path).labels == want


def test_the_embedding_is_the_average_and_the_map_is_of_the_likeliest(ready):
    assert_allclose(ready["classes"].embed(STRIPES), [1 / 2, 1 / 4, 1 / 8], atol=1e-6)
    assert_allclose(ready["classes"].activation_map(STRIPES), STRIPES[..., 0] / 255, atol=1e-3)
    with pytest.raises(InputError, match="no class 3"):
        ready["classes"].activation_map(STRIPES, 3)


def test_a_map_passes_through_hidden_layers(tmp_path):
    def head(graph, x):
        hidden = graph("Relu", graph.dense(x, np.eye(3), [0, -1, 0]))  # green's unit is off
        return graph.dense(hidden, [[1, 0], [5, 0], [4, 1]])

    got = opened(stand_ins.classifier(tmp_path, head)).activation_map(STRIPES, 0)
    assert_allclose(got, STRIPES @ [0.25, 0, 1] / 255, atol=1e-3)


def test_a_map_heeds_a_norm_after_the_last_dense_layer(tmp_path):
    def head(graph, x):
        return graph("Softmax", graph("Mul", graph.dense(x, [[1, 1], [0, 0], [-1, -1]]), [2.0, -2.0]))

    got = opened(stand_ins.classifier(tmp_path, head)).activation_map(STRIPES, 1)
    assert_allclose(got, STRIPES[..., 2] / 255, atol=1e-3)


def test_without_a_dense_layer_each_class_has_its_own_map(tmp_path):
    classifier = opened(stand_ins.classifier(tmp_path, lambda graph, x: graph("Softmax", x)))
    for index in range(3):
        assert_allclose(classifier.activation_map(STRIPES, index), STRIPES[..., index] / 255, atol=1e-3)


def test_a_map_is_put_back_where_the_model_looked(models):
    def seen(resize, picture):
        return opened(models["classifier"], resize=resize).activation_map(picture, 0)

    cropped = seen("crop", np.pad(STRIPES, [(0, 0), (4, 4), (0, 0)], "edge"))
    assert_allclose(cropped, np.pad(STRIPES[..., 0] / 255, [(0, 0), (4, 4)]), atol=1e-3)
    short = painted(4, 8, (0, 0, 3, 1, RED))
    assert_allclose(seen("pad", short), short[..., 0] / 255, atol=1e-3)


@pytest.mark.parametrize(
    ("pool", "want"),
    [
        (lambda graph: graph("Max", "image", [1, 2]), [1, 1, 1]),
        (lambda graph: graph("Reshape", graph.pool("image", 5, 5), [1, 3]), [0.8, 0.2, 0]),
    ],
)
def test_without_a_conv_or_a_global_average_there_is_an_embedding_but_no_map(tmp_path, pool, want):
    graph = Writer(8, 8)
    classifier = opened(graph.save(tmp_path, graph.dense(pool(graph), np.ones((3, 2)))))
    assert_allclose(classifier.embed(STRIPES), want, atol=1e-6)
    assert not classifier.has_activation_map
    with pytest.raises(UnsupportedError, match="2D convolution"):
        classifier.activation_map(STRIPES)


def test_a_nested_keras_model():
    assert_allclose(opened(tiny("teachable")).embed(PLAIN), COLOUR, atol=1e-6)


def test_a_free_size_and_grey(tmp_path):
    path = stand_ins.classifier(tmp_path, side=None, channels=1)
    with pytest.raises(InputError, match="Name the side with --size"):
        opened(path)
    assert_allclose(opened(path, size=5).embed(plain(RED)), [round(0.299 * 255) / 255], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"labels": ["a", "b"]},
        {"labels": "abc"},
        {"scale": "0..2"},
        {"interpolation": "soft"},
        {"top": 0},
        {"activation": "tanh"},
        {"activation": "sigmoid"},
    ],
)
def test_bad_options(models, options):
    with pytest.raises(InputError, match=next(iter(options))):
        opened(models["classifier"], **options)


def teach(folder, *arguments):
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "teach.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_example_teaches_from_folders(models, tmp_path):
    for name, colours in {"warm": [RED, (200, 90, 0)], "cold": [BLUE, (0, 90, 200)]}.items():
        (tmp_path / name).mkdir()
        for number, colour in enumerate(colours):
            Image.fromarray(plain(colour)).save(tmp_path / name / f"{number}.png")
    (tmp_path / "warm" / "notes.txt").write_text("no picture")
    Image.fromarray(plain((20, 20, 220))).save(tmp_path / "ask.png")
    options = "--ask", "ask.png", "--save", "saved.knn", "--scale=-1..1"
    done = teach(tmp_path, models["classifier"], "warm", "cold", *options)
    assert "ask.png: cold (67%)" in done.stdout, done.stderr
    assert "notes.txt" in done.stderr
    assert tasks.KNNClassifier.load(tmp_path / "saved.knn").count() == {"warm": 2, "cold": 2}


def test_the_example_does_not_merge_folders_of_one_name(models, tmp_path):
    assert "must all differ" in teach(tmp_path, models["classifier"], "cats/train", "dogs/train").stderr
