"""Strings as inputs, and what of the text layers `test_layers.py` cannot hold to Keras by itself."""

import json
import pickle
import re

import numpy as np
import pytest

import kernlet
from kernlet import InputError, ModelFormatError, UnsupportedError
from kernlet.engine import families
from kernlet.runtime.model.strings import decoded
from tests.keras.cases.text import BROKEN, HASHED, TEXTS, TOWNS, feature_columns
from tests.keras.files import Altered, assert_predicts, load, members, recorded, recorded_arrays, zipped

both_versions = pytest.mark.parametrize("version", ["2", "3"])


def expected(name, version="3"):
    return recorded_arrays(version, "text_extras")[name]


def classifier(**options):
    return kernlet.load(recorded("3", "text_classifier.keras"), **options)


def scores():
    (array,) = recorded_arrays("3", "text_classifier", "out:").values()
    return array


@pytest.mark.parametrize(
    "x",
    [
        TEXTS,
        tuple(TEXTS),
        [[text] for text in TEXTS],
        [text.encode() for text in TEXTS],
        np.array(TEXTS),
        np.array(TEXTS, object)[:, None],
        np.array([text.encode() for text in TEXTS]),
        np.array(TEXTS, np.dtypes.StringDType()),
        {"text": TEXTS},
    ],
    ids=range(9),
)
def test_strings_come_in_any_form(x):
    model = classifier()
    for batch_size in (None, None, 3):
        np.testing.assert_allclose(model.predict(x, batch_size), scores(), atol=1e-6)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("one text", r"got one string. Try \[x\]"),
        (["a", None], r"got None \(NoneType\) at \[1\].*missing"),
        (["a", float("nan")], "missing"),
        (np.ones((2, 1)), r"needs str or bytes, got 1.0 \(float\) at \[0, 0\]"),
        ([["a"], ["b", "c"]], "rows of different lengths"),
        ([["a", "b"]], r"needs shape \(batch, 1\), got \(1, 2\)"),
        (["\ud800"], "UTF-8 cannot hold"),
    ],
)
def test_what_is_no_text_is_named(x, message):
    with pytest.raises(InputError, match=message):
        classifier(backend="reference").predict(x)


def test_a_text_model_is_a_model_like_any_other():
    model = classifier()
    assert model.predict([]).shape == (0, 3)
    np.testing.assert_allclose(np.array(model(TEXTS)), scores(), atol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(TEXTS), scores(), atol=1e-6)
    on_host = {step.name for step in model.profile(TEXTS).steps if step.on_host}
    assert on_host == {"TextVectorization"}


def test_strings_come_back_as_str_on_every_call():
    model = kernlet.load(recorded("3", "looked_up.keras"), outputs="string_lookup_5")
    ids = np.array([[1], [2], [9]], np.int32)
    for _ in range(2):
        assert model.predict(ids).tolist() == [["Köln"], ["Oslo"], ["[UNK]"]]


def test_a_result_that_is_not_utf_8_stays_bytes():
    assert decoded(np.array([b"\xc3\xa4\0", b"\xc3"], object)).tolist() == ["ä\0", b"\xc3"]


@pytest.mark.parametrize("case", ["any_width", "looked_up", "adapted_text"])
def test_on_wasm(case):
    assert_predicts(kernlet.load(recorded("3", f"{case}.keras"), backend="wasm"), "3", case)


@both_versions
@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("fast_hashes", HASHED),
        ("strong_hashes", HASHED),
        ("broken_characters", BROKEN),
        ("broken_words", BROKEN),
    ],
)
def test_any_bytes_are_read_as_tensorflow_reads_them(version, name, texts):
    got = kernlet.load(recorded(version, f"{name}.keras")).predict(texts)
    np.testing.assert_array_equal(got, expected(name, version), strict=True)


@both_versions
def test_a_free_width_is_that_of_the_batch(version):
    model = kernlet.load(recorded(version, "averaged.keras"))
    np.testing.assert_allclose(model.predict(TEXTS), expected("averaged", version), atol=1e-7)
    np.testing.assert_allclose(model.predict(TEXTS, 4), expected("averaged_in_fours", version), atol=1e-7)
    longest = TEXTS[0]  # so a batch that is long enough to be split has the same width
    many = model.predict([longest] + TEXTS[1:2] * 20_000)
    np.testing.assert_allclose(many[-1], expected("averaged", version)[1], atol=1e-7)


def test_a_new_width_needs_no_new_code(monkeypatch):
    model = kernlet.load(recorded("3", "any_width.keras"))
    assert [spec.shape for spec in model.outputs] == [(None, None), (None, None), (None, 3), (None, 2)]
    model.predict([["a b c"] * 2, ["a b"] * 2])
    monkeypatch.delattr(families, "compile_traced")
    for words in range(4, 9):
        ids, other, *_ = model.predict([["a " * words] * words, ["a b c"] * words])
        assert (ids.shape, other.shape) == ((words, 2 * words - 1), (words, 5))


def test_widths_of_none_and_widths_that_differ():
    model = kernlet.load(recorded("3", "broken_words.keras"))
    assert model.predict(["", "?"]).shape == (2, 0)
    assert model.predict([]).shape == (0, 0)
    assert model.predict(["cat", "the cat"]).tolist() == [[3, 0], [2, 3]]
    with pytest.raises(InputError, match="cannot be joined"):
        model.predict(["cat", "the cat"], batch_size=1)


@both_versions
def test_custom_functions_are_refused_by_name_until_they_are_supplied(version):
    data = recorded(version, "own_functions.keras")
    with pytest.raises(UnsupportedError, match=r"(?s)custom=\{'without_breaks'.*custom=\{'at_commas'"):
        load(data)

    def without_breaks(text):
        return re.sub("[A-Z]", lambda letter: letter[0].lower(), text).replace("<br />", " cat ")

    model = load(data, custom={"without_breaks": without_breaks, "at_commas": lambda text: text.split(",")})
    np.testing.assert_array_equal(model.predict([*TEXTS, "THE,,cat"]), expected("own_functions", version))
    with pytest.raises(InputError, match="split function must return a list of str, got str"):
        load(data, custom={"standardize": str.lower, "split": str.lower}).predict(TEXTS)
    with pytest.raises(InputError, match="standardize function, which is given one str, raised ValueError"):
        load(data, custom={"standardize": int, "split": str.split}).predict(TEXTS)


SOURCE = """
import tensorflow as tf

def without_breaks(text):
    return tf.strings.regex_replace(tf.strings.lower(text), "<br />", " cat ")

def at_commas(text):
    return tf.strings.split(text, ",")
"""


@both_versions
def test_custom_functions_run_from_their_own_source(version, tmp_path):
    (tmp_path / "functions.py").write_text(SOURCE, encoding="utf-8")
    model = load(recorded(version, "own_functions.keras"), custom=tmp_path / "functions.py")
    np.testing.assert_array_equal(model.predict([*TEXTS, "THE,,cat"]), expected("own_functions", version))


def test_an_unknown_token_without_an_id_is_an_error():
    model = kernlet.load(recorded("3", "no_unknowns.keras"))
    np.testing.assert_array_equal(model.predict(["Oslo"]), expected("no_unknowns"))
    with pytest.raises(InputError, match="'Köln' is not in the vocabulary"):
        model.predict(TOWNS)


@both_versions
@pytest.mark.parametrize("mode", ["concat", "dict"])
def test_a_feature_space_saved_alone(version, mode):
    model = kernlet.load(recorded(version, f"space_{mode}.keras"), backend="reference")
    wanted = recorded_arrays(version, "text_extras", f"{mode}:")
    results = model.predict(feature_columns())
    assert sorted(f"{mode}:{spec.name}" for spec in model.outputs) == sorted(wanted)
    for key, want in wanted.items():
        got = results[key.partition(":")[2]] if mode == "dict" else results
        np.testing.assert_allclose(got, want, atol=1e-6, err_msg=key, strict=True)


def with_vocabularies(change):
    contents = members(recorded("3", "adapted_text.keras"))
    return zipped({name: change(x) if name.endswith(".txt") else x for name, x in contents.items()})


def test_a_vocabulary_from_windows():
    assert_predicts(load(with_vocabularies(lambda text: text.replace(b"\n", b"\r\n"))), "3", "adapted_text")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.decode().encode("cp1252", "replace"), "not in UTF-8"),
        (lambda text: text + b"\nmore", r"\d+ lines for \d+ tokens"),
    ],
)
def test_a_vocabulary_that_leaves_doubt_is_refused(change, message):
    with pytest.raises(UnsupportedError, match=message):
        load(with_vocabularies(change))


def test_tokens_that_were_given_as_bytes():
    altered = Altered("text_classifier")
    with altered.layer("text_vectorization") as layer:
        words = layer["config"]["vocabulary"]
        words[:] = [{"class_name": "__bytes__", "value": word} for word in words]
    assert_predicts(load(altered.data), "2", "text_classifier")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"vocabulary": None}, UnsupportedError, "vocabulary was adapted"),
        ({"vocabulary": "/etc/words"}, UnsupportedError, "a file of its own"),
        ({"vocabulary": ["a", "a"]}, ModelFormatError, "a token twice"),
        ({"ngrams": [0]}, ModelFormatError, "ngrams"),
        ({"ragged": True}, UnsupportedError, "ragged=True"),
    ],
)
def test_settings_that_cannot_run(settings, error, message):
    contents = members(recorded("3", "text_classifier.keras"))
    config = json.loads(contents["config.json"])
    config["config"]["layers"][1]["config"] |= settings
    with pytest.raises(error, match=message):
        load(zipped(contents | {"config.json": json.dumps(config)}))


@pytest.mark.parametrize("target", ["web", "native"])
def test_exports_refuse_text(target, tmp_path):
    with pytest.raises(UnsupportedError, match="input 'text' takes strings"):
        kernlet.export(classifier(), tmp_path / "exported", target=target)
