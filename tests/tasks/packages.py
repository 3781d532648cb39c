"""The npm packages that the tasks replace, in a Node process, on the same models."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build" / "tasks"
PACKAGES = [
    *("@tensorflow/tfjs@4.22.0", "@tensorflow/tfjs-backend-wasm@4.22.0"),
    *(f"@tensorflow-models/{name}" for name in ("blazeface@0.1.0", "body-pix@2.2.1", "coco-ssd@2.2.3")),
    *(f"@tensorflow-models/{name}" for name in ("face-landmarks-detection@0.0.3", "handpose@0.1.0")),
]


def model_files(shared):
    """By the word for each in its published address."""
    files = {
        "blazeface": "blazeface/model.json",
        "facemesh": "facemesh/model.json",
        "handdetector": "handpose_detector/handdetect.json",
        "handskeleton": "handpose_skeleton/handskeleton.json",
        "bodypix16": "bodypix_050_uint8_s16/model-stride16.json",
        "bodypix8": "bodypix_050_uint16_s8/model-stride8.json",
    }
    return {name: shared / "models" / file for name, file in files.items()}


@contextmanager
def packages(backend, models):
    """Gives a function that runs one of packages.cjs's tasks. With `calls`, it gives their times instead."""
    flags = ["--silent", "--ignore-scripts", "--legacy-peer-deps", "--prefix", FOLDER]
    subprocess.run(["npm", "install", *flags, *PACKAGES], check=True)
    command = ["node", Path(__file__).with_suffix(".cjs"), backend, json.dumps(models, default=str)]
    settings = {"env": os.environ | {"NODE_PATH": str(FOLDER / "node_modules")}, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **settings) as node,
    ):

        def ask(task, pixels, calls=0, **options):
            pixels.tofile(file := f"{folder}/picture")
            request = {"task": task, "options": options, "file": file, "shape": pixels.shape, "calls": calls}
            print(json.dumps(request), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask
