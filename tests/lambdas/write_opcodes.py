"""Writes the tables of opcodes from each Python's own: `python -m tests.lambdas.write_opcodes FOLDER`.

pythons.py describes the folder.
"""

import sys
import textwrap
from pathlib import Path

from tests.lambdas.pythons import VERSIONS, ask

TARGET = Path(__file__).parents[2] / "src/kernlet/formats/keras/lambdas/opcodes.py"
SCRIPT = """
import json, opcode
caches = getattr(opcode, "_inline_cache_entries", {})
entries = []
for name, number in sorted(opcode.opmap.items(), key=lambda item: item[1]):
    if number < 256 and not name.startswith("INSTRUMENTED"):
        count = caches.get(name, 0) if isinstance(caches, dict) else caches[number]
        entries.append("%d:%s" % (number, name) + (":%d" % count if count else ""))
print(json.dumps([entries, [name[3:] for name, _ in getattr(opcode, "_nb_ops", [])]]))
"""


def table(name, comment, words_by_version):
    lines = [f"# {comment}", f"{name}: dict[tuple[int, int], str] = {{"]
    for version, words in words_by_version.items():
        if words:
            text = textwrap.indent(textwrap.fill(" ".join(words), 100), " " * 8)
            lines.append(f'    ({version.replace(".", ", ")}): """\n{text}\n    """,')
    return "\n".join([*lines, "}\n"])


def main(folder):
    opcodes, operators = {}, {}
    for version in VERSIONS:
        opcodes[version], operators[version] = ask(folder, version, SCRIPT)
    parts = [
        '"""Written by tests/lambdas/write_opcodes.py from the `opcode` module of each Python."""\n',
        table("OPCODES", "Number, name, and the count of cache entries if there are any.", opcodes),
        table("BINARY_OPERATORS", "By the argument of BINARY_OP.", operators),
    ]
    TARGET.write_text("\n".join(parts))


if __name__ == "__main__":
    main(sys.argv[1])
