"""A bundle's files: the WebAssembly, the shaders, their weights, a manifest, the loader and a demo page."""

import json
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import numpy as np

from kernlet.backends.wasm.module import VARIANTS, wasm_artifact
from kernlet.exporters.web.demo import demo_settings
from kernlet.exporters.web.folder import FORMAT, MANIFEST, fingerprint, hashed_name
from kernlet.exporters.web.static_files import static_files
from kernlet.exporters.web.tracing import Traced
from kernlet.exporters.web.webgpu import describe_webgpu
from kernlet.exporters.web.weights import WeightsDtype, encode_weights
from kernlet.graph.core import INT32, DType, Node
from kernlet.graph.parameters import snapshot, weights_in
from kernlet.pictures.labels import Labels
from kernlet.pictures.recipe import PictureOptions
from kernlet.runtime.wasm.image import Image
from kernlet.support.errors import InputError, UnsupportedError

FORMAT_VERSION = 1


def bundle_files(
    traced: Traced, weights_dtype: WeightsDtype, labels: Labels, picture_options: PictureOptions
) -> dict[str, bytes]:
    if weights_dtype not in get_args(WeightsDtype):
        raise InputError(f"weights_dtype must be one of {get_args(WeightsDtype)}, got {weights_dtype!r}.")
    network, graph, optimized, free_batch = traced
    image = Image(artifact := wasm_artifact(optimized, VARIANTS))
    files: dict[str, bytes] = {}

    def added(name: str, content: bytes) -> str:
        files[name := hashed_name(name, content)] = content
        return name

    variants = {name: added(f"model-{name}.wasm", module) for name, module in artifact.code.items()}
    given = [weight.source(snapshot(weight.variables)[1]) for weight in weights_in(optimized)]
    sources = artifact.sources(given)
    constants = [sources[buffer] for buffer in image.constants]
    try:
        webgpu = {"file": added("webgpu.json", _json(describe_webgpu(optimized, given, constants)))}
    except UnsupportedError as refusal:
        warnings.warn(f"this bundle runs only on WebAssembly: {refusal}", stacklevel=3)
        webgpu = {"refusal": str(refusal)}
    content, arrays = encode_weights(image, constants, weights_dtype)
    weights = {"file": added("weights.bin", content), "arrays": arrays}
    files |= static_files()

    def described(names: Iterable[str], nodes: Sequence[Node]) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "shape": [None, *node.shape[1:]] if free_batch else node.shape,
                "dtype": node.dtype.name,
            }
            for name, node in zip(names, nodes, strict=False)
        ]

    inputs = described((spec.name for spec in network.inputs), graph.inputs)
    state = described((spec.name for spec in network.state), graph.inputs[len(network.inputs) :])
    for entry, first in zip(state, network.first_state, strict=False):
        entry["first"] = [
            json.dumps(x) for x in first.astype(float).ravel().tolist()
        ]  # as text, for infinity
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "name": network.root.name,
        "inputs": [entry | _range(spec.dtype) for entry, spec in zip(inputs, network.inputs, strict=True)],
        "outputs": described(network.output_names, optimized.outputs),
        "state": state,
        "aliases": dict(network.aliases),
        "files": {name: fingerprint(content) for name, content in files.items()},
        "weights": weights,
        "wasm": {"variants": variants, **image.describe()},
        "webgpu": webgpu,
        "demo": demo_settings(network, graph, labels, picture_options),
    }
    return files | {MANIFEST: _json(manifest)}


def _range(dtype: DType) -> dict[str, list[int]]:
    """A bundle holds every integer as int32, and the model's own type may hold less."""
    if dtype.kind not in "iu" or np.can_cast(INT32, dtype):
        return {}
    return {"range": [np.iinfo(dtype).min, min(np.iinfo(dtype).max, np.iinfo(INT32).max)]}


def _json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
