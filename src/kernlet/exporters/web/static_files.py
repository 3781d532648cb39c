"""The loader and the demo page, each joined into one file: one request, and no cache can mix two exports."""

import re
from importlib import resources

from kernlet.exporters.web.folder import PAGE

STATIC = resources.files("kernlet.exporters.web") / "static"

_SCRIPT = '<script type="module" src="page/main.mjs"></script>'
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(?!kernlet\.)(\w+\.mjs)";\n+', re.MULTILINE)
_HEADER_OR_EXPORT = re.compile(r"\A(//.*\n)+\n|^export ", re.MULTILINE)


def static_files() -> dict[str, bytes]:
    """The files that are the same in every bundle."""
    script = f'<script type="module">\n{_joined("page", "main.mjs")}</script>'
    return {
        "kernlet.mjs": _joined("loader", "kernlet.mjs").encode(),
        "kernlet.d.mts": (STATIC / "loader" / "kernlet.d.mts").read_bytes(),
        PAGE: (STATIC / "index.html").read_text("utf-8").replace(_SCRIPT, script).encode(),
    }


def _joined(folder: str, entry: str) -> str:
    """Only the entry's exports stay. The modules come to share one scope, so their names must differ."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = (STATIC / folder / name).read_text("utf-8")
        for imported in _IMPORT.findall(source):
            add(imported)
        modules[name] = _IMPORT.sub("", source if name == entry else _HEADER_OR_EXPORT.sub("", source))

    add(entry)
    return "\n".join(modules.values())
