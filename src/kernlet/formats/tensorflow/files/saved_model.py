"""A SavedModel: saved_model.pb, with variables/ and assets/ beside it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kernlet.formats.files import File
from kernlet.formats.network import LayerInfo, Network, Signature
from kernlet.formats.options import Options
from kernlet.formats.signatures import Container, container
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.files.graphs import Graph
from kernlet.formats.tensorflow.files.messages import messages, parse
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
    listed = {
        name: Signature(*(tuple(spec for spec, _ in tensors_of(side)) for side in (x.inputs, x.outputs)))
        for name, x in signatures.items()
    }
    chosen = chosen_signature(list(signatures), options.signature)
    if not isinstance(chosen, str) and not (options.inputs and options.outputs):
        return Network(
            description, LayerInfo("graph", "GraphModel", 0), (), (), list, signatures=listed, refusal=chosen
        )

    signature = signatures[chosen] if isinstance(chosen, str) else messages().Signature()
    inputs, outputs, graph = (
        dict(tensors_of(signature.inputs)),
        dict(tensors_of(signature.outputs)),
        Graph(meta_graph.graph_def),
    )
    described = GraphFile(
        description,
        TENSORFLOW,
        graph.nodes,
        graph.function,
        {spec.name: port for spec, port in inputs.items()},
        {spec.name: port for spec, port in outputs.items()},
        {spec.name: spec for spec in inputs},
        {spec.name: spec for spec in outputs},
        setup=partial(setup_nodes, meta_graph, graph.nodes, file_named or file.sibling),
    )
    network = to_network(described, options)
    name = chosen if isinstance(chosen, str) else network.root.name
    return replace(network, root=replace(network.root, name=name), signatures=listed)
