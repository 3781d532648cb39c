"""The manual against the code."""

import re

import pytest

import kernlet as kl
from benchmarks import chart
from tests.tables import DOCS, PAGES


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "run python -m tests.tables"


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_chart_shows_the_table():
    drawn = chart.draw(chart.PAGE.read_text(encoding="utf-8"))
    assert chart.CHART.read_text(encoding="utf-8") == drawn, "run python -m benchmarks.chart"


def test_every_function_of_nn_is_in_the_manual():
    text = (DOCS / "tensors.md").read_text(encoding="utf-8")
    assert [name for name in kl.nn.__all__ if f"`{re.sub('[13]d', '2d', name)}" not in text] == []


def test_the_counterparts_of_tfjs_kernels_exist():
    wanted = []
    for line in (DOCS / "tfjs-kernels.md").read_text(encoding="utf-8").splitlines():
        if match := re.fullmatch(r"\| (.*) \| (.*) \|", line):
            names, ours = match[1].split(", "), match[2]
            if ours.startswith("The same name"):
                names = [
                    re.sub(r"\B([A-Z])", r"_\1", name) if "underscores" in ours else name for name in names
                ]
                wanted += ["nn." * ("`nn`" in ours) + name.lower() for name in names]
            wanted += re.findall(r"`([\w.]+)`", ours)
    assert len(wanted) > 130
    assert set(wanted) - {*kl.__all__, *(f"nn.{name}" for name in kl.nn.__all__)} == set()


@pytest.mark.parametrize(("page", "printed"), [("tensors.md", "[19.,  0.]"), ("blas.md", "[23. 36.]")])
def test_a_first_example_runs(page, printed, capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1], {})
    assert printed in capsys.readouterr().out
