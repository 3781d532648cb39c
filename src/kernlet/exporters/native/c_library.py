"""The object file and the header. The object has the linked code, and a *plan* that the header follows."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from string import Template
from typing import Any

from kernlet.codegen.assembler import Assembler
from kernlet.exporters.native.platforms import Platform
from kernlet.exporters.native.variants import Variant
from kernlet.formats.network import Network
from kernlet.runtime.artifact import Artifact, Port
from kernlet.runtime.cpu.pool import SPINS
from kernlet.runtime.cpu.table import LEAD_WORDS, Base, Table
from kernlet.runtime.formulas import OPERATIONS, Formulas, Slot
from kernlet.runtime.model.inputs import held_dtype
from kernlet.runtime.model.interface import TensorSpec
from kernlet.runtime.native import FORMAT
from kernlet.runtime.words import LINE_WORDS, Board
from kernlet.support.errors import UnsupportedError

PAGE_BYTES = 4096
MOST_AXES = 8
LEVELS = {"sse": 0, "avx2": 1, "avx512": 2, "neon": 0}  # as the header ranks them
_KINDS = {"weight": 1, "packed": 2}


def c_files(
    name: str,
    platform: Platform,
    network: Network,
    outputs: Sequence[TensorSpec],
    built: Mapping[str, tuple[bytes, Sequence[Variant]]],
    spans: Sequence[tuple[int, int]],
    weights: bytes,
) -> dict[str, bytes]:
    """`built` is by instruction set, the best first."""
    code, plan = bytearray(), [len(weights), zlib.crc32(weights), sum(len(x) for _, x in built.values())]
    for isa, (image, variants) in built.items():
        for variant in variants:
            plan += LEVELS[isa], len(code), *_variant(variant, spans)
        code += image + bytes(-len(image) % PAGE_BYTES)
    source = f'''target triple = "{platform.triple}"
@{name}_kernlet_code = constant {_array(code)}, section "{platform.text}", align {PAGE_BYTES}
@{name}_kernlet_plan = constant {_array(b"".join(map(_encoded, [len(plan), *plan])))}
'''
    inputs = [TensorSpec(spec.name, spec.shape, held_dtype(spec)) for spec in network.inputs]
    lines = [*_described("input", inputs, network), *_described("output", outputs, network)]
    words = {f"board_{word.name.lower()}": word.value for word in Board}
    header = Template(
        resources.files(__package__).joinpath("model.h").read_text(encoding="utf-8")
    ).substitute(
        words,
        name=name,
        NAME=name.upper(),
        format=FORMAT,
        tensors="\n".join(lines),
        inputs=len(inputs) + len(network.state),
        outputs=len(outputs) + len(network.state),
        most_axes=MOST_AXES,
        line_words=LINE_WORDS,
        lead_words=LEAD_WORDS,
        spins=SPINS,
        bases=", ".join(f"KERNLET_{base.name}" for base in Base),
        operations=", ".join(f"KERNLET_{operation.upper()}" for operation in OPERATIONS),
    )
    ending = "obj" if platform.system == "windows" else "o"
    content = Assembler(platform.triple, "", is_movable=True).object_code(source)
    state = {f"state_{number}.bin": x.tobytes() for number, x in enumerate(network.first_state)}
    return {f"{name}.{ending}": content, f"{name}.h": header.encode(), **state}


def _described(role: str, specs: Sequence[TensorSpec], network: Network) -> Iterator[str]:
    """Lines of a comment, which no name can end."""
    for number, spec in enumerate((*specs, *network.state)):
        shape = ", ".join(str(extent or "any") for extent in spec.shape or ())
        first = f"state_{number - len(specs)}.bin" if network.first_state else "zeros"
        note = "" if number < len(specs) else f" (state: {first} at first, and then the last call's)"
        name = re.sub(r"[^A-Za-z0-9_.:-]", "_", spec.name)
        yield f" *   {role}s[{number}]: {name}, {spec.dtype} ({shape}){note}"


def _variant(variant: Variant, spans: Sequence[tuple[int, int]]) -> Iterator[int]:
    """In the order in which the header reads it."""
    signature, artifact, _ = variant
    yield from _formulas(signature.formulas)
    yield from _listed([x] for x in signature.conditions)
    yield from _listed([signature.values[name]] for name in artifact.formulas.names)
    yield from _formulas(artifact.formulas)
    yield from _listed(
        (
            _KINDS.get(x.kind, 0),
            spans[x.place][0] if x.kind == "weight" else x.size if x.kind == "packed" else 0,
        )
        for x in artifact.buffers
    )
    for ports in artifact.inputs, artifact.outputs, filter(None, [artifact.error]):
        yield from _listed(_port(artifact, port) for port in ports)
    yield from _number(artifact.arena_bytes)
    yield from _listed(dict.fromkeys(_number(x.scratch_bytes) for x in artifact.launches))
    packing, jump = list(artifact.packing.values()), artifact.jump.buffer if artifact.jump else None
    for table in (
        Table(artifact.buffers, packing, [[(0, len(packing), 0, 1)]]),
        Table(artifact.buffers, artifact.launches, [[span] for span in artifact.spans()], jump),
    ):
        yield table.sections
        yield from _listed(
            zip(
                *(x.tolist() for x in (table.bases, table.constants, table.firsts, table.seconds)),
                strict=True,
            )
        )


def _port(artifact: Artifact, port: Port) -> list[int]:
    if len(port.shape) > MOST_AXES:
        raise UnsupportedError(f"the inputs and outputs of a native export have at most {MOST_AXES} axes.")
    buffer = artifact.buffers[port.buffer]
    base = Base.ARENA if buffer.kind == "arena" else len(Base) + port.buffer
    extents = [
        part for extent in (*port.shape, *[0] * (MOST_AXES - len(port.shape))) for part in _number(extent)
    ]
    return [base, *_number(buffer.place), *_number(buffer.size), len(port.shape), *extents]


def _number(x: Any) -> tuple[int, int]:
    """A constant, and the place of a number to add to it."""
    return (0, x.place) if type(x) is Slot else (x, -1)


def _formulas(formulas: Formulas) -> Iterator[int]:
    codes = {name: code for code, name in enumerate(OPERATIONS)}
    yield from _listed((codes[operation], left, right) for operation, left, right in formulas.steps)
    yield from _listed([x] for x in formulas.constants)


def _listed(items: Iterable[Sequence[int]]) -> list[int]:
    """Their count, then their numbers."""
    listed = list(items)
    return [len(listed), *(number for item in listed for number in item)]


def _encoded(number: int) -> bytes:
    """The sign goes in the lowest bit. Then seven bits to a byte, the lowest first."""
    rest, encoded = 2 * number if number >= 0 else -2 * number - 1, bytearray()
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _array(content: bytes | bytearray) -> str:
    escaped = "\\" + content.hex("\\")
    return f'[{len(content)} x i8] c"{escaped}"'
