"""A scaling is what the model's file proves, or else the picture is refused."""

import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from kernlet import InputError, tasks
from kernlet.formats.network import LayerInfo
from kernlet.model.loading import open_model
from kernlet.pictures.labels import Labels, find_labels
from kernlet.pictures.recipe import PictureOptions, choose_recipe
from kernlet.pictures.scaling import scale
from tests.pictures.record import RECORDED
from tests.tasks import stand_ins
from tests.tasks.stand_ins import Writer, numbers, plain, text
from tests.tfjs.writing import placeholder
from tests.tiny_models import tiny

with zipfile.ZipFile(RECORDED / "preprocessing.zip") as archive:
    BEGINNINGS = {name: archive.read(name) for name in archive.namelist()}
APPLICATIONS = json.loads((RECORDED / "applications.json").read_text(encoding="utf-8"))


def recipe_of(source, root=None):
    network = open_model(source).network
    return choose_recipe(
        replace(network, root=root or network.root), network.inputs[0], Labels(), PictureOptions()
    )


@pytest.mark.parametrize("name", BEGINNINGS)
def test_what_a_models_own_preprocessing_proves(name):
    assert (recipe_of(BEGINNINGS[name]).scaling or "unknown") == name.split()[0]


@pytest.mark.parametrize(
    ("gain", "offset", "want"), [(2.0, -1.0, "0..1"), (1 / 127.5, -1.0, "0..255"), (3.0, 0.0, None)]
)
def test_a_graphs_own_preprocessing(tmp_path, gain, offset, want):
    graph = Writer(16, 16)
    scaled = graph("AddV2", graph("Mul", graph.pool("image", 16, 16), gain), offset)
    assert recipe_of(graph.save(tmp_path, graph.mix(scaled, np.eye(3)))).scaling == want


def skeleton(folder, products, head, classes=1000, side=8):
    """The products of a real network, in a row and with one channel."""
    graph = Writer(side, side)
    x, dense = graph("Mean", "image", [3], keep_dims={"b": True}), products.get("dense 1 1", 0)
    slides = [key.split() for key, count in products.items() for _ in range(count) if key != "dense 1 1"]
    for place, (kind, size, stride) in enumerate(slides, start=1):
        is_head = place == len(slides) and not dense
        weights = np.ones((int(size), int(size), 1, classes if is_head else 1))
        op = "Conv2D" if kind == "conv" else "DepthwiseConv2dNative"
        x = graph(op, x, weights, strides=numbers(1, stride, stride, 1), padding=text("SAME"))
    last, x = graph.nodes[-1], graph("Mean", x, [1, 2])
    for place in range(1, dense + 1):
        x = graph("MatMul", x, np.ones((1, classes if place == dense else 1)))
        last = graph.nodes[-1]
    path, name = graph.save(folder, x), f"model/{head}/{last['op']}"
    path.write_text(path.read_text().replace(f'"{last["name"]}"', f'"{name}"'))
    return path


@pytest.mark.parametrize("name", {repr(record): name for name, record in APPLICATIONS.items()}.values())
def test_each_application_gets_what_its_preprocess_input_gives(tmp_path, name):
    record = APPLICATIONS[name]
    recipe = recipe_of(skeleton(tmp_path, record["products"], record["head"]))
    assert recipe.reason == f"Keras's {name.split()[1]}"
    # EfficientNetV2 divides by 128.
    assert_allclose(scale(np.uint8([255, 51, 0]), recipe.scaling, -1), record["pixel"], atol=1 / 128)


@pytest.mark.parametrize(("name", "side"), [("MobileNetV3Small", 224), ("Xception", 299)])
def test_an_application_of_any_size_gets_the_one_it_was_trained_at(tmp_path, name, side):
    record = APPLICATIONS[f"keras {name}"]
    recipe = recipe_of(skeleton(tmp_path, record["products"], record["head"], side=None))
    assert recipe.size_for((640, 480)) == (side, side)


def test_a_backbone_under_a_new_head_proves_nothing(tmp_path):
    products = APPLICATIONS["keras MobileNetV2"]["products"]
    for model in [
        (products, "predictions", 5),
        (products, "dense"),
        (products | {"dense 1 1": 2}, "predictions"),
        ({"conv 3 2": 1, "dense 1 1": 1}, "predictions"),
    ]:
        assert recipe_of(skeleton(tmp_path, *model)).scaling is None
    whole = skeleton(tmp_path, products, "predictions")
    root = open_model(whole).network.root
    head = [layer for layer in root.layers if "predictions" in layer.name]
    backbone = LayerInfo("mobilenetv2", "Functional", 0, tuple(x for x in root.layers if x not in head))
    assert recipe_of(whole, replace(root, layers=(backbone, *head))).scaling is None


@pytest.mark.parametrize(
    ("make", "scaling", "interpolation"),
    [
        (stand_ins.face_detector, "-1..1", "tfjs-bilinear"),
        (stand_ins.palm_detector, "-1..1", "tfjs-bilinear"),
        (stand_ins.face_mesh, "0..1", "bilinear"),
        (stand_ins.hand_skeleton, "0..1", "bilinear"),
        (stand_ins.coco_ssd, "0..255", "bilinear"),
        (stand_ins.body_pix, "-1..1", "tfjs-bilinear"),
        (lambda folder: stand_ins.body_pix(folder, resnet=True), "bodypix", "tfjs-bilinear"),
    ],
)
def test_a_tasks_model(tmp_path, make, scaling, interpolation):
    recipe = recipe_of(make(tmp_path))
    assert (recipe.scaling, recipe.resizer.interpolation) == (scaling, interpolation)


@pytest.mark.parametrize(
    ("backbone", "name", "want"),
    [(410_208, "dense_Dense", "-1..1"), (410_208, "dense_", None), (2_257_984, "dense_Dense", None)],
)
def test_teachable_machine_without_its_metadata(backbone, name, want):
    dense = LayerInfo(f"{name}1", "Dense", 128_100), LayerInfo(f"{name}2", "Dense", 200)
    parts = LayerInfo("features", "Sequential", backbone), LayerInfo("head", "Sequential", 128_300, dense)
    assert recipe_of(tiny("teachable"), LayerInfo("model", "Sequential", 0, parts)).scaling == want


def test_a_model_that_resizes_gets_the_picture_as_it_is(tmp_path):
    graph = Writer(None, None)
    small = graph("ResizeBilinear", "image", [1, 2], half_pixel_centers={"b": True})
    path = graph.save(tmp_path, graph.dense(graph("Reshape", small, [1, 6]), np.ones((6, 2))))
    row = np.uint8([[0, 200, 0, 0, 100, 0]])
    assert_allclose(tasks.ImageClassifier(path, scale="0..255").embed(row), [200] * 3 + [100] * 3)


def test_a_crop_that_cannot_be_undone_leaves_no_activation_map():
    assert tasks.ImageClassifier(BEGINNINGS["0..255 caffe.keras"]).has_activation_map
    assert not tasks.ImageClassifier(BEGINNINGS["0..255 cropped and padded.keras"]).has_activation_map


def test_an_unknown_scaling_is_refused_with_each_answer(tmp_path, kernlet):
    def head(graph, x):  # dark if red is below 0, and bright if it is above 2
        return graph("Softmax", graph.dense(x, [[-99, 0, 99], [0, 0, 0], [0, 0, 0]], [0, 0, -198]))

    model = stand_ins.classifier(tmp_path, head)
    (tmp_path / "labels.txt").write_text("dark\nmiddle\nbright\n")
    Image.fromarray(plain((64, 64, 64))).save(picture := tmp_path / "grey.png")
    classifier, messages = tasks.ImageClassifier(model), []
    assert classifier.scale is None
    for call in classifier, classifier.embed, classifier.activation_map:
        with pytest.raises(InputError) as caught:
            call(picture)
        messages.append(str(caught.value))
    for command in "run", "classify":
        done = kernlet(command, model, picture, picture, "-o", tmp_path / "out.json", status=1)
        assert (done.out, list(tmp_path.glob("out.json*"))) == ("", [])
        messages.append(done.err)
        assert "middle" in kernlet(command, model, picture, "--scale", "0..1", "--top", "1").out
    want = [("0..1", "middle"), ("-1..1", "dark"), ("0..255", "bright"), ("caffe", "dark"), ("torch", "dark")]
    for message in messages:
        assert "--scale" in message
        assert re.findall(r"\n  (\S+) +100\.0+% +(\w+)", message) == want


def test_features_beside_a_picture_are_not_scaled(tmp_path, kernlet):
    graph = Writer(8, 8)
    graph.nodes.append(placeholder("features", (1, 3)))
    model = graph.save(tmp_path, graph("AddV2", graph("Mean", "image", [1, 2]), "features"))
    Image.fromarray(plain((255, 51, 0))).save("orange.png")
    np.save("features.npy", [[10, 20, 30]])
    kernlet("run", model, "image=orange.png", "features=features.npy", "--scale=0..1", "-o", "out.npy")
    assert_allclose(np.load("out.npy"), [[11, 20.2, 30]], rtol=1e-6)


def test_an_inner_layer_of_a_known_classifier(tmp_path, kernlet):
    model = skeleton(tmp_path, APPLICATIONS["keras VGG16"]["products"], "predictions")
    Image.fromarray(plain((255, 51, 0))).save("orange.png")
    assert "caffe (Keras's VGG16)" in kernlet("run", model, "orange.png", "--outputs", "n1").out


@pytest.mark.parametrize(("labels", "want"), [("rgb", "-1..1"), ("ab", None)])
def test_metadata_must_be_of_this_model(tmp_path, labels, want):
    metadata = {"packageName": "@teachablemachine/image", "labels": list(labels)}
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    network = open_model(model := stand_ins.classifier(tmp_path)).network
    assert (
        choose_recipe(network, network.inputs[0], find_labels(str(model), network), PictureOptions()).scaling
        == want
    )
