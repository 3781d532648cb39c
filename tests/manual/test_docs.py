"""The manual's tables and links against the code. tests/manual/ runs its samples."""

import re

import pytest

import kernlet as kl
from benchmarks import chart
from tests.manual import pages
from tests.tables import DOCS, PAGES


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "run python -m tests.tables"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda path: path.relative_to(pages.ROOT).as_posix())
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    table = (pages.ROOT / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    assert [
        x.name for x in DOCS.rglob("*.md") if f"({x.relative_to(DOCS.parent).as_posix()})" not in table
    ] == []


def test_the_chart_shows_the_table():
    drawn = chart.draw(chart.PAGE.read_text(encoding="utf-8"))
    assert chart.CHART.read_text(encoding="utf-8") == drawn, "run python -m benchmarks.chart"


def test_every_function_of_nn_is_in_the_manual():
    text = (DOCS / "tensors.md").read_text(encoding="utf-8")
    assert [name for name in kl.nn.__all__ if f"`{re.sub('[13]d', '2d', name)}" not in text] == []


def test_the_counterparts_of_tfjs_kernels_exist():
    wanted = []
    for line in (DOCS / "migrating" / "tfjs-kernels.md").read_text(encoding="utf-8").splitlines():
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
