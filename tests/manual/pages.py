"""Finds the manual's samples. A sample is the code blocks under one heading."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.manual.listed import NOT_RUN, RELEASED

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
_PART = re.compile(
    r"^#+ (?P<heading>[^\n]+)|^(?P<fence> *(?:```+|~~~+))(?P<language>[^\n]*)\n(?P<code>.*?)^(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    page: str
    heading: str
    line: int
    language: str
    code: str
    output: str | None = None  # a `text` block after it

    def is_listed_as(self, page, words):
        return page == self.page and words in self.code


@dataclass
class Sample:
    blocks: list[Block]

    def __str__(self):
        return f"{self.blocks[0].page}: {self.blocks[0].heading}"

    @property
    def code(self):
        return "".join(block.code for block in self.blocks)

    @property
    def released(self):
        """The released files that it names."""
        return [name for name in RELEASED if re.search(rf"(?<![\w/]){re.escape(name)}", self.code)]

    @property
    def markers(self):
        is_javascript = any(
            block.language in ("js", "html") or "$ node " in block.code for block in self.blocks
        )
        needs = {"javascript": is_javascript, "webgpu": '="webgpu"' in self.code, "c": "$ cc " in self.code}
        return [marker for marker, is_needed in needs.items() if is_needed]


def blocks_in(text, page):
    blocks, heading = [], ""
    for part in _PART.finditer(text):
        last = blocks[-1] if blocks and blocks[-1].heading == heading else None
        if part["heading"]:
            heading = part["heading"]
        elif part["language"] == "text" and last and last.output is None:
            last.output = part["code"]
        else:
            line = text.count("\n", 0, part.start()) + 1
            blocks.append(Block(page, heading, line, part["language"], part["code"]))
    return blocks


def samples_of(blocks):
    sections = defaultdict(list)
    for block in blocks:
        if not any(block.is_listed_as(*entry) for entry in NOT_RUN):
            sections[block.page, block.heading].append(block)
    return list(map(Sample, sections.values()))


BLOCKS = [
    block for page in PAGES for block in blocks_in(page.read_text("utf-8"), page.relative_to(ROOT).as_posix())
]
SAMPLES = samples_of(BLOCKS)
