import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import kernlet as kl
from kernlet.formats.keras.writing.archive import saved_layer, saved_sequential
from kernlet.model.saving import write_keras
from kernlet.pictures.notes import FORMAT
from kernlet.pictures.scaling import Scaling, scale
from kernlet.tasks.teaching.results import Results
from kernlet.tasks.teaching.splitting import Likeness, split
from tests.tasks import stand_ins
from tests.tiny_models import tiny

COLOURS = {"Green": (0, 1, 0), "blue\x1b[0m": (0, 0, 1), "red": (1, 0, 0)}  # in the order of Keras
LABELS = list(COLOURS)


def tinted(random, colour, size=(12, 20)):
    return Image.fromarray(np.uint8(random.integers(100, size=(*size, 3)) + np.multiply(colour, 150)))


@pytest.fixture
def folder(tmp_path):
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (inner := tmp_path / "pictures" / name / "inner").mkdir(parents=True)
        for number in range(10):
            tinted(random, colour).save((inner if number % 2 else inner.parent) / f"{number}.png")
    return Path("pictures")


@pytest.fixture
def train(kernlet, folder):
    def command(model, *options, status=0):
        return kernlet("train", model, folder, "-o", "new.keras", "--epochs", 20, *options, status=status)

    return command


@pytest.fixture
def convolutional(tmp_path):
    """With a batch norm, and a classifier of two dense layers."""
    random = np.random.default_rng(0)
    window = {"strides": [1, 1], "dilation_rate": [1, 1], "padding": "valid", "data_format": "channels_last"}
    kernel = [random.normal(size=(1, 1, 3, 4)), np.zeros(4)]
    layers = [
        saved_layer("Conv2D", "conv", kernel, filters=4, kernel_size=[1, 1], activation="tanh", **window),
        saved_layer("BatchNormalization", "norm", np.ones((4, 4)), axis=-1, epsilon=1e-3, momentum=0.9),
        saved_layer("Flatten", "flat"),
        saved_layer("Dense", "hidden", [np.ones((16, 2)), np.ones(2)], units=2, activation="relu"),
        saved_layer("Dense", "scores", [np.ones((2, 5)), np.ones(5)], units=5, activation="softmax"),
    ]
    write_keras(saved_sequential("old", (None, 2, 2, 3), layers), tmp_path / "old.keras")
    return "old.keras"


def test_the_new_model_needs_no_flags_and_no_other_file(kernlet, train, folder):
    Path("labels.txt").write_text("of\nanother\nmodel\n")
    done = train(tiny("teachable"), "--scale", "-1..1", "--resize", "crop", "--interpolation", "area")
    assert "Pictures: 21 to train, 3 to choose the epoch, 6 held out" in done.out
    assert "Held-out accuracy: 100.0% (95% interval 61% to 100%)" in done.out
    assert "\x1b" not in done.out + done.err
    with Image.open("new.training.png") as plot:
        assert {(0, 114, 178), (213, 94, 0)} <= {x for _, x in plot.getcolors(2**24)}  # the two curves
    assert Path("labels.txt").read_text() == "of\nanother\nmodel\n"

    random = np.random.default_rng(1)
    for source in "new.keras", Path("new.keras").read_bytes():
        classifier = kl.tasks.ImageClassifier(source)
        assert [classifier(tinted(random, x))[0].label for x in COLOURS.values()] == LABELS
    shown = kernlet("run", "new.keras", folder / "red/0.png", "--top", 1).out
    assert all(words in shown for words in ("centre crop", "area", "0..255", "red"))


@pytest.mark.parametrize("scaling", ["-1..1", "caffe", "torch"])
def test_the_new_model_scales_pixels_itself(train, scaling):
    train(tiny("mean_colour"), "--scale", scaling, "--epochs", 1)
    pixels = np.random.default_rng(0).uniform(0, 255, (1, *kl.load("new.keras").inputs[0].shape[1:]))
    found = kl.load("new.keras", outputs="base").predict(pixels)
    assert_allclose(found, scale(pixels, Scaling(scaling), -1).mean((1, 2)), atol=1e-4)


def test_what_cannot_be_used_is_reported_and_copies_are_counted(train, folder):
    (folder / "red/cut.png").write_bytes((folder / "red/0.png").read_bytes()[:80])
    (folder / "red/notes.txt").write_text("taken in May")
    (folder / "red/.hidden.png").write_text("")
    (folder / "empty").mkdir()
    for name in "stray.png", "red/copy.png":
        shutil.copy(folder / "red/0.png", folder / name)
    shutil.copy(folder / "red/2.png", folder / "Green/both.png")
    done = train(tiny("teachable"), "--scale", "0..1", "--json")
    report = json.loads(done.out)
    skipped = {"red/cut.png", "red/notes.txt", "empty", "stray.png", "red/2.png", "Green/both.png"}
    assert {Path(x["file"]).relative_to(folder).as_posix() for x in report["skipped"]} == skipped
    assert done.err.count("Skipped") == len(skipped)
    assert (report["labels"], report["pictures"].pop("copies")) == (LABELS, 1)
    assert sum(report["pictures"].values()) == 30


def test_the_classifier_is_cut_off_and_only_fine_tuning_changes_the_rest(train, convolutional):
    old = kl.load(convolutional).weights

    def trained(*options):
        """Also whether each old layer is as it was."""
        done = train(convolutional, "--scale", "-1..1", "--json", "--epochs", 2, *options)
        new = kl.load("new.keras").weights
        kept = {name: new[f"base/{name}"] for name in old if f"base/{name}" in new}
        changed = {name.split("/")[0] for name, x in kept.items() if not np.array_equal(x, old[name])}
        return json.loads(done.out), {name.split("/")[0] for name in kept}, changed

    report, kept, changed = trained()
    assert (report["layer"], kept, changed) == ("flat", {"conv", "norm"}, set())
    tuned, _, changed = trained("--fine-tune", 3)
    assert (tuned["epochs"][:2], changed) == (report["epochs"], {"conv"})
    assert tuned["kept_epoch"] == 1 + np.argmin([x["val_loss"] for x in tuned["epochs"]]) > 2
    spoilt, _, changed = trained("--fine-tune", 1, "--learning-rate", 1000)
    assert (spoilt["kept_epoch"], changed) == (2, set())
    assert trained("--layer", "conv")[1] == {"conv"}


def test_copies_stay_on_one_side():
    random = np.random.default_rng(0)
    originals = [tinted(random, (0, 0, 0), (4, 4)).resize((96, 96)) for _ in range(40)]
    copies = []
    for image in originals:
        image.resize((64, 64)).save(stream := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        copies.append(Image.open(stream))
    likenesses = list(map(Likeness.of, originals + copies + originals))
    classes = np.tile(np.repeat([0, 1], [30, 10]), 3)
    parts = split(likenesses, classes, "ab", 0.2, seed=3)[:3]
    assert [np.bincount(classes[x]).tolist() for x in parts] == [[60, 21], [12, 3], [18, 6]]
    assert sorted(original for x in parts for original in set(x % 40)) == list(range(40))
    reordered = split(likenesses[::-1], classes[::-1], "ab", 0.2, seed=3).held_out
    assert set(119 - reordered) == set(parts[2]) != set(split(likenesses, classes, "ab", 0.2, 4).held_out)


def test_pictures_that_all_look_alike_are_split_with_a_warning():
    likenesses = [Likeness.of(Image.new("L", (4, 4), level)) for level in range(5)]
    with pytest.warns(UserWarning, match="nearly the same"):
        assert list(map(len, split(likenesses, np.zeros(5), "a", 0.2, 0)[:3])) == [3, 1, 1]


def test_the_interval_is_wilsons():
    low, high = Results("ab", np.array([[40, 10], [9, 41]]), 100, [], [], 0, 0).interval
    for bound in low, high:  # from which 0.81 lies 1.96 deviations away
        assert abs(0.81 - bound) / np.sqrt(bound * (1 - bound) / 100) == pytest.approx(1.96)
    assert low < 0.81 < high


def test_refusals_write_nothing(kernlet, train, folder, tmp_path):
    def refusal(model, *options):
        return train(model, "--scale", "0..1", *options, status=1).err

    model = shutil.copy(tiny("teachable"), "old.keras")
    assert "Name it with --scale" in train(model, status=1).err
    assert "overwrite" in refusal(model, "-o", model)
    assert "overwrite" in refusal(model, "--plot", folder / "red/0.png")
    assert "writes a .keras file" in refusal(model, "-o", "new.h5")
    assert "no layer 'pol'" in refusal(model, "--layer", "pol")
    assert "--size" in refusal(tiny("halve_any_size"))
    assert "takes one picture" in refusal(tiny("pair"))
    assert "is a graph" in refusal(stand_ins.classifier(tmp_path / "graph", lambda graph, x: x))
    assert "for each class" in kernlet("train", model, folder / "red", "-o", "new.keras", status=1).err
    shutil.copytree(folder, "data/train")
    assert "not classes" in kernlet("train", model, "data", "-o", "new.keras", status=1).err
    (folder / "rare").mkdir()
    Image.new("RGB", (4, 4)).save(folder / "rare/only.png")
    assert "'rare' has 1 different" in refusal(model)
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize(
    ("notes", "words"), [('{"labels": ', "cannot be read"), ('{"format": 2}', "Upgrade")]
)
def test_damaged_or_later_notes_are_an_error(kernlet, folder, notes, words):
    with zipfile.ZipFile(shutil.copy(tiny("teachable"), "new.keras"), "a") as archive:
        archive.writestr("kernlet.json", notes)
    assert words in kernlet("classify", "new.keras", folder / "red", status=1).err


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_notes_of_every_format_are_read_and_carried_over(kernlet, folder, number):
    stored = Path(__file__).parents[1] / f"tasks/formats/{number}.keras"  # which is never written again
    kl.load(stored).save("saved.keras")
    kernlet("convert", stored, "converted.keras")
    for model in stored, "saved.keras", "converted.keras":
        shown = kernlet("run", model, folder / "red/0.png", "--top", 1).out
        assert all(words in shown for words in ("black bars", "nearest", "0..255", "%  red"))
