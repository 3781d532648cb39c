"""A subclass of Model, which is one custom layer whose inputs are known only by the shapes that built it."""

from contextlib import suppress
from typing import Any

from kernlet.formats.keras.network import to_network, trace_at_any_size
from kernlet.formats.keras.structure import Call, Layer, Reference, Wiring
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.support.errors import KernletError, UnsupportedError


def subclass_network(
    model: Layer, built: Any, version: KerasVersion, description: str, options: Options
) -> Network:
    shapes = (built or {}).get("input_shape")
    if not shapes or not isinstance(shapes, list | dict):
        raise UnsupportedError(
            "the file does not give the shapes of the model's inputs. Call it, and save it again."
        )
    is_single = isinstance(shapes, list) and not isinstance(shapes[0], list)
    listed = [shapes] if is_single else shapes
    named = (
        listed if isinstance(listed, dict) else {f"input_{x + 1}": shape for x, shape in enumerate(listed)}
    )
    inputs = {name: Reference(name, 0, 0) for name in named}
    given = inputs if isinstance(shapes, dict) else inputs["input_1"] if is_single else list(inputs.values())

    def network(frees_inner_axes: bool, output_count: int) -> Network:
        def shape(built: Any) -> Any:
            return [None] * (len(built) - 1) + built[-1:] if frees_inner_axes else built

        declared = {name: {"batch_shape": shape(built)} for name, built in named.items()}
        outputs = {f"output_{x + 1}": Reference(model.name, 0, x) for x in range(output_count)}
        wiring = Wiring(inputs, [Call(model, (model.name, 0), [given], {})], outputs, declared)
        whole = Layer(model.name, model.kind, {}, members=[model], wiring=wiring)
        return to_network(whole, version, description, options, None)

    count = 1
    trace_at_any_size(network(False, count))
    with suppress(KernletError):
        while True:  # only its code knows how many it gives
            trace_at_any_size(network(False, count + 1))
            count += 1
    with suppress(KernletError):
        trace_at_any_size(free := network(True, count))
        return free
    return network(False, count)
