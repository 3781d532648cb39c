"""Show how the generated kernels and launches differ between two commits, where "." is the working tree.

Moving or renaming code must change none. The exit status is 1 if any differ.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import MODELS, ROOT, WIDER_MODELS, Case
from benchmarks.commits import WORKING_TREE, source_of

SAVED = ROOT / "build" / "kernels"
TIMING = re.compile(r"^kernlet: .* ms\n", re.MULTILINE)
# It uses only the public API, so that it runs at every commit.
COMPILE = """
import json, sys, numpy as np, kernlet
path, arrays, options = json.loads(sys.argv[1])
stored = np.load(arrays)
x = [stored] if isinstance(stored, np.ndarray) else [stored[key] for key in stored if key.startswith("in:")]
kernlet.load(path, backend=sys.argv[2], threads=1, **options).predict(x if len(x) > 1 else x[0])
"""


def models(folders: list[Path]) -> Iterator[tuple[str, list[object]]]:
    """Each name, with the model's file, that of its inputs, and the options that load it."""
    for case in map(Case, MODELS + WIDER_MODELS):
        if case.expected_file.exists():
            yield case.name, [str(case.keras_file), str(case.input_file), {}]
    for golden in (path for folder in folders for path in sorted(folder.glob("*/golden.npz"))):
        folder = golden.parent
        meta = json.loads((folder / "meta.json").read_text(encoding="utf-8"))
        weights = {"weights": str(folder / meta["weights"])} if "weights" in meta else {}
        yield folder.name, [str(folder / meta["entry"]), str(golden), weights | meta.get("options", {})]


def save(commit: str, folders: list[Path], backends: list[str]) -> Path:
    """A text file for each model and backend. Those of a commit are made once."""
    source, is_live = source_of(commit), commit == WORKING_TREE
    saved = SAVED / ("working-tree" if is_live else source.parent.name)
    saved.mkdir(parents=True, exist_ok=True)
    for name, job in models(folders):
        for backend in backends:
            if is_live or not (saved / f"{name}.{backend}.txt").exists():
                (saved / f"{name}.{backend}.txt").write_text(
                    generated(source, job, backend), encoding="utf-8"
                )
    return saved


def generated(source: Path, job: list[object], backend: str) -> str:
    with tempfile.TemporaryDirectory() as cache:  # a warm cache would skip the code
        settings = {"PYTHONPATH": str(source), "KERNLET_DEBUG": "4", "KERNLET_CACHE": cache}
        command = [sys.executable, "-c", COMPILE, json.dumps(job), backend]
        child = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if child.returncode:
        sys.exit(f"{job[0]} fails on {backend} in {source}:\n{child.stderr[-1000:]}")
    return TIMING.sub("", child.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after", nargs="?", default=WORKING_TREE)
    parser.add_argument(
        "--models",
        nargs="+",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="folders of released models, beside the benchmarks that have been built",
    )
    parser.add_argument("--backends", nargs="+", default=["cpu", "wasm"], help="default: cpu wasm")
    parser.add_argument("--patch", action="store_true", help="show the lines, and not only their count")
    arguments = parser.parse_args()

    if not (names := [name for name, _ in models(arguments.models)]):
        parser.error("there is no model: run `python -m benchmarks` first, or pass --models")
    before, after = (
        save(x, arguments.models, arguments.backends) for x in (arguments.before, arguments.after)
    )
    files = [f"{name}.{backend}.txt" for name in names for backend in arguments.backends]
    changed = [name for name in files if (before / name).read_bytes() != (after / name).read_bytes()]
    for name in changed:
        form = "--patch" if arguments.patch else "--numstat"
        subprocess.run(["git", "--no-pager", "diff", "--no-index", form, before / name, after / name])
    print(f"{len(changed)} of {len(files)} differ. The code is in {before} and {after}")
    return int(bool(changed))


if __name__ == "__main__":
    sys.exit(main())
