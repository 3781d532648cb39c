"""A frozen graph: a GraphDef whose variables have become constants."""

from kernlet.formats.files import File
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import Container, container
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.files.graphs import Graph
from kernlet.formats.tensorflow.files.messages import parse
from kernlet.formats.tensorflow.inlining import reachable
from kernlet.formats.tensorflow.network import GraphFile, ends, placeholders, table_fillers, to_network
from kernlet.support.errors import InputError


def read(file: File, options: Options) -> Network:
    graph = Graph(parse("Graph", file.read(), is_text=container(file.start()) is Container.GRAPH_TEXT))
    nodes = graph.nodes
    outputs = {} if options.outputs else ends(nodes)
    inputs = placeholders(nodes if options.outputs else reachable(nodes, outputs))
    if not inputs and not options.inputs:
        raise InputError("the graph has no placeholder. Name the nodes that you give with inputs=.")
    described = GraphFile(
        "TensorFlow frozen graph",
        TENSORFLOW,
        nodes,
        graph.function,
        inputs,
        outputs,
        setup=lambda inliner: inliner.inlined(reachable(nodes, table_fillers(nodes)))[0],
    )
    return to_network(described, options)
