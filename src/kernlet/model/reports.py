"""A model's summary and profile, as plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernlet.formats.network import LayerInfo, Network
from kernlet.graph.core import STRING, UNKNOWN
from kernlet.runtime.executable import Step
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.text import printable


@dataclass(frozen=True, repr=False)
class Profile:
    """The steps of one run, in order."""

    steps: tuple[Step, ...]

    @property
    def host_steps(self) -> tuple[Step, ...]:
        """The steps that NumPy ran, in place of a generated kernel."""
        return tuple(step for step in self.steps if step.on_host)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def __repr__(self) -> str:
        total = self.seconds
        rows = [
            (
                f"{step.seconds * 1e3:.3f}",
                f"{step.seconds / (total or 1):.1%}",
                str(step.calls),
                *(
                    f"{count / step.seconds / 1e9:.1f}" if count and step.seconds else ""
                    for count in (step.flops, step.bytes)
                ),
                f"{step.name} (host)" if step.on_host else step.name,
                ", ".join(step.layers) if len(step.layers) < 4 else f"{step.layers[0]} ... {step.layers[-1]}",
            )
            for step in self.steps
        ]
        steps = table([("ms", "Share", "Calls", "GFLOP/s", "GB/s", "Step", "Layers"), *rows], ">>>>><<")
        return (
            f"{steps}\nTotal: {total * 1e3:.3f} ms. Steps: {len(rows)}, on the host: {len(self.host_steps)}."
        )


def summarize(network: Network, outputs: Sequence[TensorSpec], *, nested: bool = False) -> str:
    """`nested` also lists the layers inside nested models."""
    root = network.root
    ends = _spec_rows(Input=network.inputs, Output=outputs, State=network.state)
    signatures = [
        (name, *row)
        for name, x in network.signatures.items()
        for row in _spec_rows(Input=x.inputs, Output=x.outputs)
    ]
    formulas = list(_formula_rows(root))
    return "\n\n".join(
        [
            printable(f'Model: "{root.name}" ({root.kind}, {network.format})'),
            table([("Layer", "Type", "Parameters"), *_layer_rows(root, nested)], "<<>"),
            *([table([("Lambda", "Formula"), *formulas], "<<")] if formulas else []),
            *([table([("Signature", "", "", "", ""), *signatures], "<<<<<")] if signatures else []),
            *([table(ends, "<<<<")] if ends else []),
            f"Total parameters: {root.parameters:,}",
        ]
    )


def _spec_rows(**roles: Sequence[TensorSpec]) -> list[tuple[str, str, str, str]]:
    return [
        (role, spec.name, "any shape" if spec.shape is None else str(spec.shape), dtype_name(spec))
        for role, specs in roles.items()
        for spec in specs
    ]


def dtype_name(spec: TensorSpec) -> str:
    return {UNKNOWN: "unknown", STRING: "string"}.get(spec.dtype, str(spec.dtype))


def _layer_rows(model: LayerInfo, nested: bool, indent: str = "") -> Iterator[tuple[str, str, str]]:
    for layer in model.layers:
        yield indent + layer.name, layer.kind, f"{layer.parameters:,}"
        if nested:
            yield from _layer_rows(layer, nested, indent + "  ")


def _formula_rows(model: LayerInfo, prefix: str = "") -> Iterator[tuple[str, str]]:
    for layer in model.layers:
        if layer.formula:
            yield prefix + layer.name, layer.formula
        yield from _formula_rows(layer, f"{prefix}{layer.name}/")


def table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Columns of text that is safe to print, each aligned by its `<` or `>`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)
