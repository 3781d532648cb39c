"""A training script or a notebook serves as the user's source. Only what the model needs of it runs."""

import json

import numpy as np
import pytest

import kernlet as kl
from tests.keras.files import load
from tests.lambdas.test_layer import X, dumped, model

CALLS_SCALE = model(dumped("scale(x)"))
SCALE = "def scale(x: pd.DataFrame):\n    return x * GAIN\n"
TRAINING = """
import numpy as np, no_such_package as pd
from no_such_package import *
data = pd.read_csv("missing.csv")
raise SystemExit("it trained")
"""


def gain(tmp_path, text, name="train.py"):
    (path := tmp_path / name).write_text(text, "utf-8")
    return (load(CALLS_SCALE, custom=path).predict(X) / X).flat[-1]


@pytest.mark.parametrize(
    "text",
    [
        "GAIN = 2",
        "a = 1\nGAIN = a + 1\na = 7",
        "a = 1\nclass Config:\n    gain = a + 1\na = 7\nGAIN = Config.gain",
        "GAIN = 1\nfor i in range(3):\n    GAIN += i\nif GAIN > 9:\n    GAIN = 0",
        "sizes = [1]\nn = len(sizes)\nsizes.append(5)\nGAIN = sizes[-1] + n",
        "table = {}\ntable['gain'] = 3\ntable.update(more=1)\nGAIN = sum(table.values())",
        "GAIN = 1\ndef setup():\n    global GAIN\n    GAIN = 4\nsetup()",
        "def fill(items):\n    items.append(5)\nitems = [1]\n_ = fill(items)\nGAIN = items[-1]",
        "table = np.zeros((2, 2))\nnp.fill_diagonal(table, 3)\nGAIN = float(table.sum())",
        "rng = np.random.default_rng(0)\nfirst = rng.random()\nGAIN = rng.random()",
        "class C:\n    gain = 1\n    @classmethod\n    def f(c):\n        c.gain = 4\nC.f()\nGAIN = C.gain",
        "class C:\n    gains = [1]\nC.gains.append(2)\nsetattr(C, 'more', 3)\nGAIN = C.gains[-1] + C.more",
        "counter = iter(range(1, 9))\nnext(counter)\nGAIN = next(counter)",
        "GAIN = 2\nif __name__ == '__main__':\n    GAIN = 3",
        "try:\n    from no_such_package import GAIN\nexcept ImportError:\n    GAIN = 5",
        "from math import *\nmax = 3\nGAIN = max * floor(pi)",
        "from dataclasses import dataclass\n@dataclass\nclass C:\n    gain: int = 2\nGAIN = C().gain",
    ],
)
def test_a_name_has_the_value_that_python_gives_it(tmp_path, text):
    exec(text, names := {"np": np, "__name__": "builtins"})
    assert gain(tmp_path, f"{TRAINING}{SCALE}{text}\n") == pytest.approx(names["GAIN"])


def test_shared_random_numbers_are_drawn_in_turn(tmp_path):
    text = "import numpy as np\nnp.random.seed(1)\nfirst = np.random.rand()\nGAIN = np.random.rand()\n"
    assert gain(tmp_path, SCALE + text) == pytest.approx(np.random.RandomState(1).rand(2)[1])


def test_a_notebook(tmp_path):
    cells = ["!pip install pandas\n%matplotlib inline\nGAIN = 3", "not Python", TRAINING, SCALE]
    listed = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in cells]
    notebook = {"cells": [*listed, {"cell_type": "markdown", "source": "GAIN = 4"}]}
    assert gain(tmp_path, json.dumps(notebook), "train.ipynb") == pytest.approx(3)
    assert gain(tmp_path, f"{cells[0]}\n{SCALE}", "exported.py") == pytest.approx(3)


@pytest.mark.parametrize(
    "line",
    [
        "from parts.sizes import GAIN",
        "from parts.sizes import *",
        "from parts import sizes\nGAIN = sizes.GAIN",
        "from parts import base\nbase.LIST.append(6)\nGAIN = base.LIST[-1]",
    ],
)
def test_files_beside_it(tmp_path, line):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/sizes.py").write_text(f"{TRAINING}from .base import ONE\nGAIN = ONE + 5", "utf-8")
    (tmp_path / "parts/base.py").write_text("ONE = 1\nLIST = [1]", "utf-8")
    assert gain(tmp_path, f"{line}\n{SCALE}") == pytest.approx(6)


@pytest.mark.parametrize(
    "cell",
    [
        "! pip install it \\\n  --quiet\nGAIN = 3",
        "files = !ls\npip install it\nGAIN = 3",
        "%time GAIN = 3",
        "!echo it's\nn = 4\nGAIN = (7\n%n)",
    ],
)
def test_a_cell_with_commands_counts(tmp_path, cell):
    notebook = {"cells": [{"cell_type": "code", "source": text} for text in ("GAIN = 1", cell, SCALE)]}
    assert gain(tmp_path, json.dumps(notebook), "train.ipynb") == pytest.approx(3)


def test_a_module_of_keras_whose_name_is_used_again(tmp_path):
    text = "from keras import ops\ndef scale(x):\n    return ops.add(x, x)\nops = [read()]"
    assert gain(tmp_path, text) == pytest.approx(2)


def test_custom_objects_for_keras_do_not_make_the_file_run(tmp_path):
    text = "GAIN = 2\ncustom = {'scale': scale}\nmodel = load_model('a.h5', custom_objects=custom)"
    assert gain(tmp_path, TRAINING + SCALE + text) == pytest.approx(2)


def test_a_constant_tensor(tmp_path):
    assert gain(
        tmp_path, f"import tensorflow as tf\nGAIN = tf.constant([3.0]) / 2\n{SCALE}"
    ) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GAIN = len(data)", r"train\.py, line 2: ModuleNotFoundError: No module named 'no_such_package'"),
        ("", "NameError: name 'GAIN' is not defined"),
        ("def scale(x):\n    return x", r"defines 'scale' in two ways \(line 6 and line 8\)"),
        (
            "GAIN = 1\nfrom keras import backend\nbackend.set_epsilon(0.1)",
            "line 10: set_epsilon is implemented only",
        ),
        ("GAIN = (", "cannot read .*SyntaxError"),
    ],
)
def test_what_cannot_be_known_is_named(tmp_path, text, message):
    with pytest.raises(kl.KernletError, match=message):
        gain(tmp_path, f"{TRAINING}{SCALE}{text}\n")
