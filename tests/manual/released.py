"""Runs the manual's samples that need a released model.

python -m tests.manual.released SHARED    # a folder with models/ and pictures/
"""

import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from tests.manual.listed import RELEASED
from tests.manual.pages import SAMPLES
from tests.manual.running import run_sample


def passes(sample, shared):
    with tempfile.TemporaryDirectory() as folder:
        for name in sample.released:
            source = shared / RELEASED[name]
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, Path(folder, name))
        try:
            run_sample(sample, Path(folder))
        except Exception:
            traceback.print_exc()
            return False
    return True


def main(shared):
    failures = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNLET_CACHE"] = cache
        for sample in SAMPLES:
            if sample.released:
                passed = passes(sample, shared)
                print(f"{'ok  ' if passed else 'FAIL'} {sample}", flush=True)
                failures += not passed
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
