"""Which graph and which signature of a SavedModel to run."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.files.arrays import dtype_of, shape_of
from kernlet.formats.tensorflow.graphdef import Port, parse_port
from kernlet.graph.core import INT64
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError, UnsupportedError

INIT_OP = "__saved_model_init_op"
DEFAULTS = ("serving_default", "default")  # the second is TF Hub's


def serving_graph(saved_model: Any) -> Any:
    """Of those for serving, the one that is for no special device. A module of TF Hub has no tag on it."""
    if not saved_model.meta_graphs:
        raise damaged("it holds no graph")
    return min(
        saved_model.meta_graphs, key=lambda x: ("serve" not in (tags := x.meta_info_def.tags), len(tags))
    )


def signatures_of(meta_graph: Any) -> dict[str, Any]:
    found = meta_graph.signature_def
    return {name: found[name] for name in sorted(found) if not name.startswith("__saved_model_")}


def chosen_signature(names: list[str], asked: str | None) -> str | UnsupportedError:
    """Or why there is none, which still lets the model be described."""
    if asked is not None:
        if asked not in names:
            raise InputError(f"the model has no signature {asked!r}. It has {names}.")
        return asked
    if found := [name for name in DEFAULTS if name in names] or names * (len(names) == 1):
        return found[0]
    if names:
        return choose_among(names)
    return UnsupportedError(
        "the model was saved without a signature, and with no function that takes and gives plain tensors "
        "when training=False. Save it with signatures=, or name its nodes with inputs= and outputs=."
    )


def choose_among(names: list[str]) -> UnsupportedError:
    return UnsupportedError(
        f"the model has the signatures {names}. Choose one, as in signature={names[0]!r}."
    )


def tensors_of(infos: Mapping[str, Any]) -> Iterator[tuple[TensorSpec, Port]]:
    """By their keys, with numbers in order. A sparse or ragged tensor is one for each of its parts."""
    for key in sorted(infos, key=lambda key: re.sub(r"\d+", lambda number: number[0].zfill(9), key)):
        info = infos[key]
        dtype, shape = (
            dtype_of(info.dtype),
            shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None,
        )
        if info.HasField("coo_sparse"):
            sparse, rank = info.coo_sparse, shape and len(shape)
            yield (
                TensorSpec(f"{key}/indices", (None, rank or None), INT64),
                parse_port(sparse.indices_tensor_name),
            )
            yield TensorSpec(f"{key}/values", (None,), dtype), parse_port(sparse.values_tensor_name)
            yield (
                TensorSpec(f"{key}/dense_shape", (rank or None,), INT64),
                parse_port(sparse.dense_shape_tensor_name),
            )
        elif info.HasField("composite_tensor"):
            yield from tensors_of(
                {f"{key}/{place}": x for place, x in enumerate(info.composite_tensor.components)}
            )
        else:
            yield TensorSpec(key, shape, dtype), parse_port(info.name)
