"""The runner fails a page that is wrong."""

import pytest

from tests.manual.pages import blocks_in, samples_of
from tests.manual.running import run_sample


def page(*blocks):
    return "# Title\n" + "".join(f"\n```{language}\n{code}\n```\n" for language, code in blocks)


WRONG = {
    "an exception": (page(("python", "1 / 0")), "ZeroDivisionError"),
    "a warning": (page(("python", "import warnings; warnings.warn('careful')")), "careful"),
    "a comment": (page(("python", "print(0)\nprint(1 + 1)  # 3")), "the page shows"),
    "a text block": (page(("python", "print(1 + 1)"), ("text", "3")), "the page shows"),
    "a status": (page(("sh", "false\ntrue")), "false failed"),
    "a later command": (page(("console", "$ echo 1\n1\n$ echo 2\n3")), "the page shows"),
    "a file": (page(("python", "# two.py\nprint(2)"), ("console", "$ python two.py\n3")), "the page shows"),
    "a server that stops": (page(("sh", "false &")), "did not start"),
    "an outside address": (page(("python", "address = 'https://example.invalid/'")), "would reach"),
    "no language": (page(("", "print(1)")), "nothing runs"),
    "output of nothing": (page(("text", "3")), "nothing runs"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_page_fails(fault, tmp_path):
    text, message = WRONG[fault]
    (sample,) = samples_of(blocks_in(text, "page.md"))
    with pytest.raises(AssertionError, match=message):
        run_sample(sample, tmp_path)


@pytest.mark.javascript
@pytest.mark.parametrize(
    "text",
    [page(("js", "console.log(1 + 1); // 3")), page(("html", "<!-- two.html -->\n<p>2</p>"), ("text", "3"))],
    ids=["js", "html"],
)
def test_wrong_javascript_fails(text, tmp_path):
    (sample,) = samples_of(blocks_in(text, "page.md"))
    with pytest.raises(AssertionError, match="the page shows"):
        run_sample(sample, tmp_path)


def test_a_heading_starts_a_sample_and_a_comment_does_not():
    text = page(("python", "# Not a heading\npass"), ("sh", "true")) + "\n## Next\n\n```js\n1\n```\n"
    found = [
        (str(sample), len(sample.blocks), sample.markers) for sample in samples_of(blocks_in(text, "a.md"))
    ]
    assert found == [("a.md: Title", 2, []), ("a.md: Next", 1, ["javascript"])]
