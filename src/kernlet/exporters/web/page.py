"""The demo page as one file, so that no cache can mix its parts from two exports."""

import re
from importlib import resources

STATIC = resources.files("kernlet.exporters.web") / "static"

_SCRIPT = '<script type="module" src="page/main.mjs"></script>'
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(?!kernlet\.)(\w+\.mjs)";\n', re.MULTILINE)


def demo_page() -> bytes:
    """Its modules come to share one scope, so their top-level names must differ."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = (STATIC / "page" / name).read_text("utf-8")
        for imported in _IMPORT.findall(source):
            add(imported)
        modules[name] = _IMPORT.sub("", source)

    add("main.mjs")
    script = '<script type="module">\n' + "\n".join(modules.values()) + "</script>"
    return (STATIC / "index.html").read_text("utf-8").replace(_SCRIPT, script).encode()
