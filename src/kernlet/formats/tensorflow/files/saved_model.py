"""A SavedModel: saved_model.pb, with variables/ and assets/ beside it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.formats.files import File
from kernlet.formats.keras.files import metadata
from kernlet.formats.network import LayerInfo, Network, Signature
from kernlet.formats.options import Options
from kernlet.formats.signatures import Container, container
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.files.checkpoint import Checkpoint
from kernlet.formats.tensorflow.files.graphs import Graph
from kernlet.formats.tensorflow.files.messages import messages, parse
from kernlet.formats.tensorflow.files.objects import Writer, signature_of, traced_functions
from kernlet.formats.tensorflow.files.setup import setup_nodes
from kernlet.formats.tensorflow.files.signatures import (
    chosen_signature,
    serving_graph,
    signatures_of,
    tensors_of,
)
from kernlet.formats.tensorflow.network import GraphFile, to_network
from kernlet.support.text import printable


def read(file: File, options: Options, file_named: Callable[[str], File] | None = None) -> Network:
    """`file_named` finds the other files, if they do not lie beside it."""
    is_text = container(file.start()) is Container.SAVED_MODEL_TEXT
    meta_graph = serving_graph(parse("SavedModel", file.read(), is_text=is_text))
    version = meta_graph.meta_info_def.tensorflow_version or "of unknown version"
    description, signatures = printable(f"SavedModel, from TensorFlow {version}"), signatures_of(meta_graph)
    file_named, traces = file_named or file.sibling, {}
    if not signatures or options.signature not in (None, *signatures):
        traces = {name: x for name, x in traced_functions(meta_graph).items() if name not in signatures}
    if not signatures and not traces and (described := _keras_model(meta_graph, file_named)):
        return metadata.read(described, file_named, options)
    signatures |= {name: signature_of(trace) for name, trace in traces.items()}
    listed = {
        name: Signature(*(tuple(spec for spec, _ in tensors_of(side)) for side in (x.inputs, x.outputs)))
        for name, x in signatures.items()
    }
    chosen = chosen_signature(list(signatures), options.signature)
    if not isinstance(chosen, str) and not (options.inputs and options.outputs):
        return Network(
            description, LayerInfo("graph", "GraphModel", 0), (), (), list, signatures=listed, refusal=chosen
        )

    if chosen in traces:
        Writer(meta_graph, lambda: Checkpoint(file_named, "variables/variables").objects()).write(
            traces[chosen]
        )
    signature = signatures[chosen] if isinstance(chosen, str) else messages().Signature()
    inputs, outputs, graph = (
        dict(tensors_of(signature.inputs)),
        dict(tensors_of(signature.outputs)),
        Graph(meta_graph.graph_def),
    )
    whole = GraphFile(
        description,
        TENSORFLOW,
        graph.nodes,
        graph.function,
        {spec.name: port for spec, port in inputs.items()},
        {spec.name: port for spec, port in outputs.items()},
        {spec.name: spec for spec in inputs},
        {spec.name: spec for spec in outputs},
        setup=partial(setup_nodes, meta_graph, graph.nodes, file_named),
    )
    network = to_network(whole, options)
    name = chosen if isinstance(chosen, str) else network.root.name
    return replace(network, root=replace(network.root, name=name), signatures=listed)


def _keras_model(meta_graph: Any, file_named: Callable[[str], File]) -> str | None:
    """Its JSON, if Keras 2 saved it."""
    if not any(
        x.user_object.identifier.startswith("_tf_keras") for x in meta_graph.object_graph_def.nodes[:1]
    ):
        return None
    nodes = parse("KerasObjects", file_named(metadata.NAME).read()).nodes
    return next((x.metadata for x in nodes if x.node_path == "root"), None)
