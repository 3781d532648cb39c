"""A program written against a release keeps working: in Python, in a shell and in JavaScript."""

import re

import pytest

import kernlet as kl
from tests.manual.pages import PAGES
from tests.promises import pins
from tests.tiny_models import tiny
from tests.web.runtimes import in_node

FOR_CONTRIBUTORS = "architecture.md", "contributing.md"
STANDARD = r"kernlet\.(__array_namespace_info__|[fi]info|unique_)"


@pytest.mark.parametrize("name", pins.SOURCES)
def test_the_api_is_as_pinned(name):
    if complaint := pins.complaint(pins.compare(pins.pinned(name), pins.current(name))):
        pytest.fail(complaint, pytrace=False)


def test_a_pinned_member_is_one_that_the_manual_shows():
    """The Array API standard, which the manual refers to, has the rest."""
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name not in FOR_CONTRIBUTORS)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", manual, re.DOTALL))))
    lines = [line for line in pins.pinned("python_api") if not re.match(STANDARD, line)]
    members = {match[1] for line in lines if (match := re.match(r"kernlet\.[^(]+\.([A-Za-z]\w*)", line))}
    assert {name for name in members - shown if re.sub("[13]d", "2d", name) not in shown} == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a)", "g(a)"),
        ("f(a)", "f"),
        ("f(a)", "f(b)"),
        ("f(a, b)", "f(b, a)"),
        ("f(a, b=1)", "f(a)"),
        ("f(a, b=1)", "f(a, b)"),
        ("f(a, b=1)", "f(a, b=2)"),
        ("f(a, b=1)", "f(a, c=0, b=1)"),
        ("f(a, b=1)", "f(a, *, b=1)"),
        ("f(a)", "f(a, /)"),
        ("f(a)", "f(a, b)"),
        ("f(a)", "f(a, *, b)"),
        ("f(a, b, /)", "f(b, a, /)"),
        ("f(*rest)", "f()"),
        ("f(*rest)", "f(a=1, *rest)"),
        ("f(**options)", "f()"),
        ("Box unpacks as left, top", "Box unpacks as left, top, right"),
        ("done may be (a: number) => void", "done may be (a: string) => void"),
    ],
)
def test_a_change_that_breaks_a_call_is_not_offered_for_recording(old, new):
    complaint = pins.complaint(pins.compare([old], [new]))
    assert complaint.startswith(pins.BROKEN) and f"- {old}" in complaint and "record" not in complaint


@pytest.mark.parametrize(
    "new",
    [
        ["f(a, /, b, *, c=1, d=2)", "g()"],
        ["f(a, /, b, e=0, *, c=1, d=2)"],
        ["f(a, /, b, *, e=0, d=2, c=1)"],
        ["f(a, /, b=0, *, c=1, d=2)"],
        ["f(a, b, c=1, d=2, **options)"],
    ],
)
def test_an_addition_only_needs_recording(new):
    changes = pins.compare(["f(a, /, b, *, c=1, d=2)"], new)
    assert pins.complaint(changes) == f"{pins.ADDED}\n+ {new[-1]}"


@pytest.mark.javascript
def test_the_running_loader_has_what_is_pinned_and_declared(tmp_path):
    kl.export(kl.load(tiny("mean_colour")), tmp_path)
    script = """const model = await kernlet.load({ threads: 1 });
    const [output] = await model.predict([new Float32Array(48)]);
    const members = (item) => [item, Object.getPrototypeOf(item)].flatMap(Object.getOwnPropertyNames);
    const bases = Object.entries(kernlet).map(([name, item]) => [name, Object.getPrototypeOf(item).name]);
    const interfaces = { Model: members(model), Spec: members(model.inputs[0]), Output: members(output) };
    return [Object.fromEntries(bases), interfaces];"""
    exports, members = in_node(tmp_path, script)
    pin = "\n".join(pins.pinned("javascript_api"))
    for file in "kernlet.mjs", "kernlet.d.mts":
        classes = re.findall(rf"{file} class (\w+) extends (\w+)", pin)
        assert exports == {**dict(classes), "load": ""}
    for interface, names in members.items():
        declared = set(re.findall(rf"kernlet.d.mts {interface}\.(\w+)", pin))
        assert declared and declared <= set(names)
