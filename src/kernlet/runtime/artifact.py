"""An Artifact: compiled code with all that running it takes, as plain data, and its one file format."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Span: TypeAlias = tuple[int, int, int, int]  # a range of launches, and a range of steps

ALIGNMENT = 64  # a cache line, and the widest vector
HEADER_SIZE_BYTES = 8


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Buffer(NamedTuple):
    """Others name it by its place in the Artifact's list."""

    kind: Literal["arena", "constant", "packed", "caller"]
    size: int
    offset: int = 0  # in the arena
    key: str = ""  # packed weights with the same key are the same


class Argument(NamedTuple):
    buffer: int
    offset: int  # in bytes
    stride: int  # bytes that it moves with each step of a loop


class Summary(NamedTuple):
    """A launch, for a profile."""

    name: str
    layers: tuple[str, ...]
    flops: int
    bytes: int  # the least that it must read and write


class Launch(NamedTuple):
    symbol: str
    arguments: Sequence[Argument]
    extents: Sequence[int]
    units: int
    parallel: bool
    scratch_bytes: int  # for each thread
    summary: Summary


class Port(NamedTuple):
    """An input, an output or the error word. It fills its buffer, in C order."""

    buffer: int
    dtype: str
    shape: Sequence[int]


@dataclass(frozen=True)
class Artifact:
    code: Mapping[str, bytes]  # an object file for each symbol
    buffers: Sequence[Buffer]
    constants: Mapping[int, Array]  # by buffer
    packing: Mapping[int, Launch]  # what fills each buffer of packed weights, once
    launches: Sequence[Launch]
    sections: Sequence[Sequence[Span]]  # in order. The spans of one may run side by side
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    error: Port | None  # an int32 in which a kernel reports a Failure
    jump: Port | None  # an int32 that a section may set, to skip that many sections after it, or go back
    arena_bytes: int

    def memory_bytes(self) -> int:
        """What a run takes beside its inputs and constants."""
        made = (*self.packing, *(port.buffer for port in self.outputs))
        return self.arena_bytes + sum(self.buffers[number].size for number in made)

    def after_packing(self) -> "Artifact":
        """Without the code, and the weights that were only there to be packed."""
        read = {argument.buffer for launch in self.launches for argument in launch.arguments}
        constants = {number: array for number, array in self.constants.items() if number in read}
        return replace(self, code={}, packing={}, constants=constants)


def to_bytes(artifact: Artifact, name_of: Callable[[Array], str | None] = lambda array: None) -> bytes:
    """The length of a JSON header, the header, then the blobs. A constant that has a name is left out."""
    blobs: list[bytes] = []

    def blob(content: bytes) -> int:
        blobs.append(content)
        return len(blobs) - 1

    header = vars(artifact) | {
        "code": {symbol: blob(content) for symbol, content in artifact.code.items()},
        "constants": {
            number: name_of(array) or (blob(array.tobytes()), array.dtype.str, array.shape)
            for number, array in artifact.constants.items()
        },
    }
    text = json.dumps(header | {"blobs": list(map(len, blobs))}, separators=(",", ":")).encode()
    return b"".join([len(text).to_bytes(HEADER_SIZE_BYTES, "little"), text, *blobs])


def from_bytes(content: bytes, named: Mapping[str, Array]) -> Artifact:
    """`named` has the constants that were left out."""
    end = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES], "little")
    header = json.loads(content[HEADER_SIZE_BYTES:end])
    blobs = [content[end : (end := end + size)] for size in header["blobs"]]

    def constant(stored: Any) -> Array:
        if isinstance(stored, str):
            return named[stored]
        number, dtype, shape = stored
        return np.frombuffer(blobs[number], dtype).reshape(shape).copy()  # which is aligned

    return Artifact(
        {symbol: blobs[number] for symbol, number in header["code"].items()},
        [Buffer(*fields) for fields in header["buffers"]],
        {int(number): constant(stored) for number, stored in header["constants"].items()},
        {int(number): _launch(*fields) for number, fields in header["packing"].items()},
        [_launch(*fields) for fields in header["launches"]],
        [list(map(tuple, spans)) for spans in header["sections"]],
        [Port(*fields) for fields in header["inputs"]],
        [Port(*fields) for fields in header["outputs"]],
        header["error"] and Port(*header["error"]),
        header["jump"] and Port(*header["jump"]),
        header["arena_bytes"],
    )


def _launch(symbol: str, arguments: list[Any], *rest: Any) -> Launch:
    extents, units, parallel, scratch_bytes, (name, layers, flops, size) = rest
    places, summary = [Argument(*fields) for fields in arguments], Summary(name, tuple(layers), flops, size)
    return Launch(symbol, places, extents, units, parallel, scratch_bytes, summary)
