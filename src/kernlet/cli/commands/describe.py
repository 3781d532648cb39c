"""`kernlet info`, `kernlet backends` and `kernlet cache`."""

from typing import Annotated

import typer

from kernlet import BackendUnavailableError, InputError, UnsupportedError, get_backend
from kernlet.backends.registry import list_backends, start_backend
from kernlet.cli import options
from kernlet.cli.io.terminal import say, say_json, with_flags
from kernlet.formats.network import LayerInfo
from kernlet.model.probing import Probe
from kernlet.model.reports import dtype_name, summarize, table
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.cache import MIB, cache_folder, cache_size, shrink, size_limit

UNTRIED = "This backend has not run on hardware: try `kernlet check`."


def info(
    source: options.ModelSource,
    weights: options.Weights = None,
    trained_with: options.TrainedWith = None,
    signature: options.SignatureName = None,
    custom: options.CustomFile = None,
    starts: options.InputNames = None,
    outputs: options.OutputNames = None,
    nested: Annotated[bool, typer.Option("--nested", help="List the layers inside nested models.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Describe a model: its format, layers, inputs and outputs, and anything in it that cannot run."""
    network = options.opened(source, weights, trained_with, signature, custom, starts, outputs).network
    probe = Probe(network)
    try:
        probe.check()
        refusal = None
    except UnsupportedError as problem:
        refusal = str(problem)
    if as_json:
        ends = {"inputs": network.inputs, "outputs": probe.outputs, "state": network.state}
        specs: dict[str, object] = {side: list(map(_spec_json, specs)) for side, specs in ends.items()}
        signatures = {
            name: {side: list(map(_spec_json, listed)) for side, listed in signature._asdict().items()}
            for name, signature in network.signatures.items()
        }
        specs |= {"signatures": signatures} if signatures else {}
        say_json({"format": network.format, **specs, "unsupported": refusal, **_layer_json(network.root)})
        return
    say(summarize(network, probe.outputs, nested=nested))
    if refusal is not None:
        say(f"\nUnsupported: {with_flags(refusal)}")


def backends() -> None:
    """List the backends, and what each runs on here."""
    rows = [
        (f"{name} (default)" if name == get_backend() else name, _device(name)) for name in list_backends()
    ]
    say(table(rows, "<<"))


def cache(clear: Annotated[bool, typer.Option("--clear", help="Empty it first.")] = False) -> None:
    """Show the folder of compiled kernels and downloads, with its size and limit."""
    if clear:
        shrink(0)
    size = cache_size()
    say(f"{cache_folder()}: {size / MIB:,.1f} MiB of {size_limit() // MIB:,}")
    if clear and size:
        raise InputError("some of the cache is left. Check its permissions, and that nothing is filling it.")


def _device(name: str) -> str:
    try:
        text = start_backend(name).describe()
    except BackendUnavailableError as problem:
        text = f"unavailable: {problem}"
    return f"{text.rstrip('.')}. {UNTRIED}" if name in ("cuda", "webgpu") else text


def _spec_json(spec: TensorSpec) -> dict[str, object]:
    return {"name": spec.name, "shape": spec.shape, "dtype": dtype_name(spec)}


def _layer_json(layer: LayerInfo) -> dict[str, object]:
    inner = list(map(_layer_json, layer.layers))
    described = {"name": layer.name, "type": layer.kind, "parameters": layer.parameters, "layers": inner}
    return described | ({"formula": layer.formula} if layer.formula else {})
