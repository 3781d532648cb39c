"""The `custom` and `outputs` options of `load`, on Keras models."""

import numpy as np
import pytest

import kernlet
from tests.keras.files import ARCHIVES, Altered, assert_predicts, recorded, recorded_arrays
from tests.tiny_models import tiny

FILES = [(version, suffix) for version in ARCHIVES for suffix in (".keras", ".h5")]


def affine(x, *, layer):
    is_filed = "inner" in layer.weights
    slope, kernel, bias = (layer.weights["0"], *layer.weights["inner"]) if is_filed else layer.weights
    return ((x * slope) @ kernel + bias) * layer.config["gain"] + layer.arguments.get("offset", 0)


def first_step(x, *, layer):
    return kernlet.where(layer.masks[0][:, :1], x[:, 0], 0), x[:, 1]


CUSTOM = {
    "shift": lambda x, *, layer: x + layer.arguments["by"],
    "difference": lambda left, right: left - right,
    "Affine": affine,
    "FirstStep": first_step,
    "cube": lambda x: x**3,
}


def load(name, version="3", **options):
    return kernlet.load(recorded(version, name), backend="reference", **options)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("version", "suffix"), FILES)
def test_functions_stand_for_lambdas_classes_and_activations(version, suffix, backend):
    model = kernlet.load(recorded(version, "custom_code" + suffix), custom=CUSTOM, backend=backend)
    assert_predicts(model, version, "custom_code")


@pytest.mark.parametrize(("version", "suffix"), FILES)
def test_all_that_is_missing_is_in_one_error(version, suffix):
    with pytest.raises(kernlet.UnsupportedError) as caught:
        load("custom_code" + suffix, version, custom={"shift": CUSTOM["shift"]})
    for part in ("'affine'", "'nested_affine'", "FirstStep", "cube", "custom={"):
        assert part in str(caught.value)
    assert "'shift'" not in str(caught.value)


def test_a_function_may_write_to_an_array_between_its_uses():
    def shifted(x):
        step = np.ones(x.shape[1:], np.float32)
        x = x + step
        step[:] = 10
        return x + step

    model = kernlet.load(tiny("lambda_then_double"), custom={"Lambda": shifted})
    x = np.zeros((1, *model.inputs[0].shape[1:]))
    np.testing.assert_array_equal(model.predict(x), x + 22)


def test_a_name_comes_before_a_class():
    model = load("custom_code.keras", custom=CUSTOM | {"affine": lambda x: -x}, outputs="affine")
    x = np.arange(12, dtype="float32").reshape(1, 4, 3)
    np.testing.assert_array_equal(model.predict(x), -x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: 3, "must return a tensor"),
        (lambda x: x @ x, "shift"),
    ],
)
def test_a_faulty_function_is_blamed(function, message):
    with pytest.raises(kernlet.InputError, match=f"your function for.*{message}"):
        load("custom_code.keras", custom=CUSTOM | {"shift": function})


@pytest.mark.parametrize(("version", "suffix"), FILES)
def test_outputs_cut_the_model_before_what_cannot_run(version, suffix):
    expected = recorded_arrays(version, "custom_cut")
    names = ["left_second", "x", "hidden", "lstm:2", "lstm", "left/first"]
    results = load("custom_cut" + suffix, version, outputs=names).predict(expected["x"])
    for name, result in zip(names, results, strict=True):
        np.testing.assert_allclose(result, expected[name], atol=1e-6, err_msg=name, strict=True)
        assert results[name] is result


def test_a_nested_model_can_be_an_output():
    expected = recorded_arrays("3", "custom_cut")
    with pytest.raises(kernlet.UnsupportedError, match=r"layer 'right_cube'\n"):
        load("custom_cut.keras", outputs="right")
    model = load("custom_cut.keras", outputs="right", custom={"right_cube": CUSTOM["cube"]})
    np.testing.assert_allclose(model.predict(expected["x"]), expected["right"], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "message"),
    [("hiden", r"no layer 'hiden'.*'hidden'"), ("first", r"several.*'left/first'"), ("?", "last layers")],
)
def test_an_unclear_output_name_gets_suggestions(name, message):
    with pytest.raises(kernlet.InputError, match=message):
        load("custom_cut.keras", outputs=name)


OWN_CLASSES = [(version, suffix) for version in ("2", "3") for suffix in (".keras", ".h5")]


def projections(x, *, layer):
    def dense(name, x):
        kernel, bias = layer.weights[name]
        return x @ kernel + bias

    shift = layer.weights["shift" if "shift" in layer.weights else "0"]
    return dense("value", x) + 2 * dense("query", x) * dense("key", x + shift)


def projections_in_order(x, *, layer):
    shift, *weights = layer.weights
    inputs = (x, x, x + shift)
    value, query, key = (y @ weights[2 * at] + weights[2 * at + 1] for at, y in enumerate(inputs))
    return value + 2 * query * key


@pytest.mark.parametrize(("version", "suffix"), OWN_CLASSES)
def test_weights_by_name(version, suffix):
    model = load("custom_projections" + suffix, version, custom={"Projections": projections})
    assert_predicts(model, version, "custom_projections")


@pytest.mark.parametrize("version", ["2", "3"])
def test_weights_by_position_only_where_the_file_shows_their_order(version):
    custom = {"Projections": projections_in_order}
    assert_predicts(load("custom_projections.h5", version, custom=custom), version, "custom_projections")
    with pytest.raises(kernlet.InputError, match=r"not show the order.*'key/0' \(3, 3\), 'key/1' \(3,\)"):
        load("custom_projections.keras", version, custom=custom)


def test_a_wrong_name_gets_the_right_ones():
    with pytest.raises(kernlet.InputError, match=r"no weight 'gain'.*'shift' \(3,\), 'value/kernel'"):
        load("custom_projections.h5", custom={"Projections": lambda x, *, layer: layer.weights["gain"]})


@pytest.mark.parametrize(("version", "suffix"), OWN_CLASSES)
@pytest.mark.parametrize("case", ["custom_passing", "custom_dropping"])
def test_a_function_says_what_becomes_of_a_mask(version, suffix, case):
    def double(x, *, layer):
        return layer.with_mask(2 * x, layer.masks[0] if case == "custom_passing" else None)

    assert_predicts(load(case + suffix, version, custom={"Double": double}), version, case)
    with pytest.raises(kernlet.UnsupportedError, match=r"mask that layer 'double' gives.*with_mask"):
        load(case + suffix, version, custom={"Double": lambda x: 2 * x})


def test_a_mask_that_nothing_reads_need_not_be_declared():
    ids = np.int32([[1, 2, 0, 0]])
    model = load("custom_passing.keras", custom={"Double": lambda x: 2 * x}, outputs=["embedding", "double"])
    embedded, doubled = model.predict(ids)
    np.testing.assert_array_equal(doubled, 2 * embedded)


@pytest.mark.parametrize(("version", "suffix"), OWN_CLASSES)
def test_a_function_may_make_a_mask(version, suffix):
    def words(ids, *, layer):
        return layer.weights[0][ids]

    custom = {"Words": lambda ids, *, layer: layer.with_mask(words(ids, layer=layer), ids != 0)}
    assert_predicts(load("custom_masking" + suffix, version, custom=custom), version, "custom_masking")
    with pytest.raises(kernlet.UnsupportedError, match="mask that layer 'words' gives"):
        load("custom_masking" + suffix, version, custom={"Words": words})


def test_a_function_for_a_built_in_passes_its_mask_on():
    altered = Altered("custom_passing")
    with altered.layer("double") as layer:
        layer["class_name"] = "Activation"
        layer["config"]["activation"] = "linear"
    model = kernlet.load(altered.data, custom={"double": lambda x: 2 * x}, backend="reference")
    assert_predicts(model, "2", "custom_passing")


@pytest.mark.parametrize(("version", "suffix"), OWN_CLASSES)
def test_classes_under_the_names_of_built_ins(version, suffix):
    scalings = dict.fromkeys(
        ("Attention", "Normalization", "Dense"), lambda x, *, layer: x * layer.weights[0]
    )
    with pytest.raises(kernlet.UnsupportedError) as caught:
        load("custom_namesakes" + suffix, version)
    for kind in (*scalings, "Softmax"):
        assert f"{kind} is a custom class" in str(caught.value)
    model = load("custom_namesakes" + suffix, version, custom=scalings | {"Softmax": lambda x: -x})
    assert_predicts(model, version, "custom_namesakes")
