"""Runs a script in each version of Python whose bytecode Kernlet reads.

They are expected as FOLDER/2.7/bin/python and so on, which this makes for each version:

    micromamba create -y -p FOLDER/2.7 -c conda-forge python=2.7
"""

import json
import subprocess
from pathlib import Path

VERSIONS = ["2.7", *(f"3.{minor}" for minor in range(5, 15))]


def ask(folder, version, script, question=None):
    """The script reads JSON and prints JSON."""
    command = [Path(folder, version, "bin", "python"), "-c", script]
    return json.loads(subprocess.check_output(command, input=json.dumps(question), text=True))
