"""Writes models in the formats whose own writers no longer install, following their sources."""

import io
import json
import struct

import h5py
import numpy as np


def hdf5(groups, config=None, **attributes):
    """`groups` has a dict of arrays for each layer. With a `config` the file is a whole model."""
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.attrs.update(attributes)
        if config:
            file.attrs["model_config"] = json.dumps(config).encode()
        root = file.create_group("model_weights") if config else file
        root.attrs["layer_names"] = np.array(list(groups), "S")
        for layer, arrays in groups.items():
            group = root.create_group(layer)
            group.attrs["weight_names"] = np.array(list(arrays), "S")
            for name, array in arrays.items():
                group[name] = array
    return stream.getvalue()


def parts(data):
    """Of a whole model in HDF5: its architecture, with the version as `to_json` adds it, and its groups."""
    with h5py.File(io.BytesIO(data)) as file:
        root = file["model_weights"]
        groups = {
            _text(layer): {_text(name): root[layer][name][...] for name in root[layer].attrs["weight_names"]}
            for layer in root.attrs["layer_names"]
        }
        version = _text(file.attrs["keras_version"])
        return json.loads(file.attrs["model_config"]) | {"keras_version": version}, groups


def _text(value):
    return value.decode() if isinstance(value, bytes) else value


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    """proto3 leaves out a field that is zero or empty."""
    if not value:
        return b""
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    value = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def keras_js_fields(config, groups, quantise=False):
    """Joined, they are a .bin file."""
    header = ["0-1", "model", config["keras_version"], "tensorflow", json.dumps(config)]
    fields = [_field(number, text) for number, text in enumerate(header, start=1)]
    for layer, arrays in groups.items():
        for name, array in arrays.items():
            stored = ["float32", array.astype("<f4").tobytes()]
            if quantise:
                low, high = float(array.min()), float(array.max())
                levels = np.round(255 * (array - low) / (high - low or 1))
                stored = ["uint8", levels.astype("u1").tobytes(), low, high]
            values = [layer, name, b"".join(map(_varint, array.shape)), *stored]
            fields.append(_field(6, b"".join(_field(*field) for field in enumerate(values, start=1))))
    return fields


def keras_js_files(config, groups):
    metadata, buffer = [], b""
    for layer, arrays in groups.items():
        for name, array in arrays.items():
            entry = {"layer_name": layer, "weight_name": name, "shape": array.shape, "type": "float32"}
            metadata.append(entry | {"offset": len(buffer), "length": array.size})
            buffer += array.astype("<f4").tobytes()
    return {
        "net.json": json.dumps(config).encode(),
        "net_metadata.json": json.dumps(metadata).encode(),
        "net_weights.buf": buffer,
    }


def tfjs_files(config, arrays, shard_size=1024, quantisations=None):
    """A layers model. An array that `quantisations` names is given as it is stored."""
    entries, content = [], b""
    for name, array in arrays.items():
        dtype = "float32" if array.dtype.kind == "f" or name in (quantisations or {}) else "int32"
        entries.append({"name": name.removesuffix(":0"), "shape": array.shape, "dtype": dtype})
        if name in (quantisations or {}):
            entries[-1]["quantization"] = {"dtype": array.dtype.name, **quantisations[name]}
            dtype = array.dtype
        content += array.astype(dtype).tobytes()
    shards = {
        f"shard{start // shard_size}.bin": content[start : start + shard_size]
        for start in range(0, len(content), shard_size)
    }
    document = {
        "modelTopology": {"keras_version": config["keras_version"], "model_config": config},
        "weightsManifest": [{"paths": list(shards), "weights": entries}],
    }
    return {"model.json": json.dumps(document).encode(), **shards}


def joined(groups):
    return {name: array for arrays in groups.values() for name, array in arrays.items()}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def layer(class_name, name, **settings):
    return {"class_name": class_name, "config": {"name": name, **settings}}


def functional(shapes, calls, outputs, name="model"):
    """`shapes` is by input, without the batch. A call is a layer and the names of those that it reads."""
    inputs = [
        (layer("InputLayer", key, batch_input_shape=[None, *shape]), []) for key, shape in shapes.items()
    ]
    layers = [
        entry
        | {
            "name": entry["config"]["name"],
            "inbound_nodes": [[[source, 0, 0] for source in sources]][: len(sources)],
        }
        for entry, sources in [*inputs, *calls]
    ]
    ends = {"input_layers": shapes, "output_layers": outputs}
    return layer("Model", name, layers=layers, **{key: [[end, 0, 0] for end in ends[key]] for key in ends})
