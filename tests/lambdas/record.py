"""Has each Python compile the corpus: `python -m tests.lambdas.record FOLDER`.

pythons.py describes the folder.
"""

import json
import lzma
import sys

from tests.lambdas.corpus import ARGUMENT, PLAIN, sources
from tests.lambdas.pythons import VERSIONS, ask
from tests.lambdas.recording import PATH

SCRIPT = """
import base64, json, marshal, sys
sources, plain, argument = json.load(sys.stdin)
found = {}
for name in sorted(sources):
    found[name] = {}
    for system, path in [("posix", "train.py"), ("windows", "C:\\\\work\\\\train.py")]:
        scope = {}
        exec(compile(sources[name] + "\\n", path, "exec"), scope)
        f = scope["f"]
        code = marshal.dumps(f.__code__)
        code = code.replace(b"\\\\", b"/") if system == "windows" else code
        closure = f.__closure__ and [cell.cell_contents for cell in f.__closure__]
        found[name][system] = [base64.b64encode(code).decode(), f.__defaults__, closure]
    if name in plain:
        found[name]["result"] = f(list(argument))
print(json.dumps(found))
"""

if __name__ == "__main__":
    found = {x: ask(sys.argv[1], x, SCRIPT, [sources(x), list(PLAIN), ARGUMENT]) for x in VERSIONS}
    PATH.write_bytes(lzma.compress(json.dumps(found, sort_keys=True).encode()))
