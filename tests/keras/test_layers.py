"""Every layer and way of wiring, against what real Keras predicted."""

import re
from collections import Counter
from pathlib import Path

import pytest

import kernlet
from kernlet.formats.keras.layers import keras1
from kernlet.formats.keras.registry import REFUSED, all_definitions, is_operation
from tests.keras.files import ARCHIVES, Altered, assert_predicts, members, names, recorded, recorded_arrays

LAYERS = all_definitions()
READ_AS_MODELS = ("InputLayer", "Pipeline")
MODELS = [
    (version, case, suffix)
    for version in ARCHIVES
    for case, _, suffix in (name.partition(".") for name in names(version))
    if suffix in ("keras", "h5") and f"{case}.npz" in names(version)
]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("version", "case", "suffix"), [item for item in MODELS if "custom_" not in item[1]])
def test_matches_keras(version, case, suffix, backend):
    assert_predicts(kernlet.load(recorded(version, f"{case}.{suffix}"), backend=backend), version, case)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("case", ["named", "ordered", "sequential"])
@pytest.mark.parametrize("version", ARCHIVES)
def test_inputs_and_outputs_have_the_names_and_order_of_keras(version, case, suffix):
    model = kernlet.load(recorded(version, case + suffix), backend="reference")
    keys = recorded_arrays(version, case)
    assert [spec.name for spec in (*model.inputs, *model.outputs)] == [key.split(":")[-1] for key in keys]


def test_outputs_of_one_layer_get_distinct_names():
    model = kernlet.load(recorded("2", "recurrent.h5"), backend="reference")
    keys = recorded_arrays("2", "recurrent")
    assert len({spec.name for spec in model.outputs}) == sum(key.startswith("out:") for key in keys)


@pytest.mark.parametrize("version", ARCHIVES)
def test_no_case_hides_another_of_its_name(version):
    archives = (Path(__file__).parent / "recordings" / version).glob("*.zip")
    counts = Counter(name for path in archives for name in members(path.read_bytes()))
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_layer_is_recorded():
    """Keras 1's own layers are compared with their formulas. Operations are left out."""
    configs = [
        members(recorded(version, f"{case}.keras"))["config.json"].decode()
        for version, case, suffix in MODELS
        if suffix == "keras"
    ]
    with Altered("cudnn").file() as file:
        configs.append(file.attrs["model_config"])
    found = re.findall(r'(?:"module": "([\w.]+)", )?"class_name": "(\w+)"', "".join(configs))
    recorded_layers = {kind for module, kind in found if ".ops." not in module}
    missing = {kind for kind in LAYERS if not is_operation(kind)} - recorded_layers
    assert {kind for kind in missing if LAYERS[kind].function.__module__ != keras1.__name__} == set()


@pytest.mark.parametrize("version", ARCHIVES)
def test_every_class_of_keras_runs_or_has_a_reason_not_to(version):
    classes = set(recorded(version, "classes.txt").decode().split())
    assert len(classes) > 100
    assert classes - {*LAYERS, *REFUSED, *READ_AS_MODELS} == set()
    assert not REFUSED.keys() & LAYERS.keys()


def refused_corners(version):
    config = members(recorded(version, "refused_corners.keras"))["config.json"].decode()
    return [(version, name) for name in dict.fromkeys(re.findall(r'"(bad_\w+)"', config))]


@pytest.mark.parametrize(("version", "output"), [*refused_corners("2"), *refused_corners("3")])
def test_what_keras_computes_in_another_way_is_refused(version, output):
    with pytest.raises(kernlet.UnsupportedError, match=r"integers|complex|dtype=|attention_axes"):
        kernlet.load(recorded(version, "refused_corners.keras"), outputs=output, backend="reference")
