"""Writes graph models as the TF.js converter does, and runs them with TF.js."""

import json
import subprocess
from pathlib import Path

import numpy as np

HELD = {"f": "float32", "i": "int32", "u": "int32", "b": "bool", "c": "complex64"}
TYPE_NAMES = {"f": "DT_FLOAT", "i": "DT_INT32", "b": "DT_BOOL", "c": "DT_COMPLEX64", "O": "DT_STRING"}


def held(array):
    """In the dtype that TF.js uses for it."""
    array = np.asarray(array)
    if array.dtype.kind in "OS":
        return array.astype(bytes)  # which is saved without a pickle
    if array.dtype.kind == "i":
        array = array.clip(-(2**31), 2**31 - 1)
    return np.asarray(array, HELD[array.dtype.kind])


def node(name, op, inputs=(), **attributes):
    return {"name": name, "op": op, "input": list(inputs), "attr": attributes}


def placeholder(name, shape, kind="f"):
    dimensions = [{"size": str(-1 if extent is None else extent)} for extent in shape]
    return node(name, "Placeholder", dtype={"type": TYPE_NAMES[kind]}, shape={"shape": {"dim": dimensions}})


def write_model(folder, topology, weights, **extra):
    entries, content = [], b""
    for name, array in weights.items():
        array = np.asarray(array)
        if array.dtype.kind in "OS":
            dtype, data = "string", b"".join(len(text).to_bytes(4, "little") + text for text in array.flat)
        else:
            dtype, data = HELD[array.dtype.kind], held(array).tobytes()
        entries.append({"name": name, "shape": array.shape, "dtype": dtype})
        content += data
    manifest = [{"paths": ["weights.bin"], "weights": entries}]
    document = {"format": "graph-model", "modelTopology": topology, "weightsManifest": manifest, **extra}
    (folder / "weights.bin").write_bytes(content)
    (folder / "model.json").write_text(json.dumps(document), encoding="utf-8")
    return folder / "model.json"


def run_tfjs(folder, inputs):
    """Needs Node, with @tensorflow/tfjs on NODE_PATH."""
    plain = [{"data": x.ravel().tolist(), "shape": x.shape, "dtype": str(x.dtype)} for x in map(held, inputs)]
    (folder / "inputs.json").write_text(json.dumps(plain), encoding="utf-8")
    subprocess.run(["node", Path(__file__).with_name("run_tfjs.cjs"), folder], check=True)
    outputs = json.loads((folder / "outputs.json").read_text(encoding="utf-8"))
    for name in ("inputs.json", "outputs.json"):
        (folder / name).unlink()
    return [np.array(x["data"], np.float64).astype(x["dtype"]).reshape(x["shape"]) for x in outputs]
