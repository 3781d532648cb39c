"""A SavedModel: saved_model.pb, with variables/ and assets/ beside it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from kernlet.formats.files import File
from kernlet.formats.network import LayerInfo, Network, Signature
from kernlet.formats.options import Options
from kernlet.formats.signatures import Container, container
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.files.checkpoint import Checkpoint
from kernlet.formats.tensorflow.files.graphs import Graph
from kernlet.formats.tensorflow.files.messages import messages, parse
from kernlet.formats.tensorflow.files.objects import (
    CALL,
    Writer,
    is_callable,
    keras_kind,
    signature_of,
    traced_functions,
)
from kernlet.formats.tensorflow.files.setup import setup_nodes
from kernlet.formats.tensorflow.files.signatures import (
    choose_among,
    chosen_signature,
    serving_graph,
    signatures_of,
    tensors_of,
)
from kernlet.formats.tensorflow.network import GraphFile, to_network
from kernlet.support.text import printable

KerasReader: TypeAlias = Callable[[Callable[[str], File], Options], Network]  # for a model with no graph


def read(
    file: File, options: Options, read_keras: KerasReader, file_named: Callable[[str], File] | None = None
) -> Network:
    """`file_named` finds the other files, if they do not lie beside it."""
    is_text = container(file.start()) is Container.SAVED_MODEL_TEXT
    meta_graph = serving_graph(parse("SavedModel", file.read(), is_text=is_text))
    version = meta_graph.meta_info_def.tensorflow_version or "of unknown version"
    description, signatures = printable(f"SavedModel, from TensorFlow {version}"), signatures_of(meta_graph)
    file_named, traces = file_named or file.sibling, {}
    if not signatures or options.signature not in (None, *signatures):
        traces = {name: x for name, x in traced_functions(meta_graph).items() if name not in signatures}
    is_plain_call = not signatures and options.signature is None
    if is_plain_call and _lacks_graph(meta_graph, traces):
        return read_keras(file_named, options)
    signatures |= {name: signature_of(trace) for name, trace in traces.items()}
    listed = {
        name: Signature(*(tuple(spec for spec, _ in tensors_of(side)) for side in (x.inputs, x.outputs)))
        for name, x in signatures.items()
    }
    chosen = chosen_signature(list(signatures), options.signature)
    if is_plain_call and traces and is_callable(meta_graph):  # no other function stands in for it
        chosen = CALL if CALL in traces else choose_among(list(traces))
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


def _lacks_graph(meta_graph: Any, traces: Collection[str]) -> bool:
    """Whether it is a Keras model that is not traced. A subclass may be there for its other functions."""
    is_traced = bool(traces) if keras_kind(meta_graph) == "model" else any(x.startswith(CALL) for x in traces)
    return keras_kind(meta_graph) in ("sequential", "network", "model") and not is_traced
