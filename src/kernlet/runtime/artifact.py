"""An Artifact: compiled code with all that running it takes, as plain data, and its one file format."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kernlet.runtime.formulas import Formulas, Slot, Values, filled

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Span: TypeAlias = tuple[int, int, int, int]  # a range of launches, and a range of steps

ALIGNMENT = 64  # a cache line, and the widest vector
HEADER_SIZE_BYTES = 8
NO_FORMULAS = Formulas()


def aligned(size: int) -> int:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def content_key(array: Array) -> str:
    """Equal for arrays that have the same elements."""
    import hashlib  # which a native export does without

    return f"{array.dtype} {array.shape} {hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()}"


class Source(NamedTuple):
    """What fills a buffer when an Artifact is loaded. It is asked only if memory has no copy of it yet."""

    key: Callable[[], str]  # equal for equal contents
    array: Callable[[], Array]  # contiguous
    is_transient: bool = False  # a program has set it, so the next process will not want it
    is_saved: bool = False  # it comes from a model's file


class Buffer(NamedTuple):
    """Others name it by its place in the Artifact's list."""

    kind: Literal["arena", "constant", "weight", "packed", "caller"]
    dtype: str
    size: int
    place: int = 0  # its offset in the arena, or its number among the weights
    layout: str = ""  # equal weights that are packed to the same one are the same

    @property
    def elements(self) -> int:
        return self.size // np.dtype(self.dtype).itemsize


class Argument(NamedTuple):
    buffer: int
    offset: int  # in bytes
    stride: int  # bytes that it moves with each step of a loop


class Binding(NamedTuple):
    """WebGPU reaches memory through these, and not by address."""

    buffer: int
    page: int
    is_written: bool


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
    parallel: int  # 1 if other threads should help
    scratch_bytes: int  # for each thread
    summary: Summary
    threads: int = 1  # in each of a GPU's workgroups
    bindings: Sequence[Binding] = ()

    def words(self, addresses: Mapping[int, int]) -> list[int]:
        """What its kernel reads on a CPU. A buffer that has no address yet is at 0."""
        pairs = ((addresses.get(buffer, 0) + offset, stride) for buffer, offset, stride in self.arguments)
        return [*(word for pair in pairs for word in pair), *self.extents]


class Port(NamedTuple):
    """An input, an output or the error word. It fills its buffer, in C order."""

    buffer: int
    dtype: str
    shape: Sequence[int]


class Artifact(NamedTuple):
    """It does not hold its weights. They are given when it is loaded, so other values need no compiler."""

    code: Mapping[str, bytes]  # object files, PTX or WGSL by symbol, or WebAssembly modules by variant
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
    formulas: Formulas = NO_FORMULAS  # with free extents, any size, offset or count above may be a Slot
    conditions: Sequence[int] = ()  # the places of the formulas' numbers that must not be negative

    def at(self, values: Values) -> "Artifact":
        """For one shape."""
        shaped: Artifact = filled(self._replace(formulas=NO_FORMULAS), self.formulas.at(values))
        return shaped

    def sources(self, weights: Sequence[Source]) -> dict[int, Source]:
        """By buffer, for the constants and the weights."""
        given = {number: weights[x.place] for number, x in enumerate(self.buffers) if x.kind == "weight"}
        return given | {number: source_of(array) for number, array in self.constants.items()}

    def spans(self) -> list[Span]:
        return [span for section in self.sections for span in section]

    def order(self) -> Iterator[tuple[int, int]]:
        """Each launch's number with its step, as they run where nothing jumps."""
        for first, last, _, steps in self.spans():
            launches = [launch for launch in range(first, last) if self.launches[launch].units]
            yield from ((launch, step) for step in range(steps) for launch in launches)

    def users_of_ports(self) -> dict[int, list[int]]:
        """The launches that touch the buffer of each input and output."""
        users: dict[int, list[int]] = {port.buffer: [] for port in (*self.inputs, *self.outputs)}
        for number, launch in enumerate(self.launches):
            for buffer in users.keys() & buffers_of([launch]):
                users[buffer].append(number)
        return users

    def block_sizes(self, item_bytes: Callable[[DType], int]) -> dict[int, int]:
        """The bytes wanted at each offset of an arena whose buffers share whole blocks, as on a GPU."""
        sizes: dict[int, int] = {}
        for x in self.buffers:
            if x.kind == "arena":
                sizes[x.place] = max(sizes.get(x.place, 0), x.elements * item_bytes(np.dtype(x.dtype)))
        return sizes


def source_of(array: Array) -> Source:
    return Source(lambda: content_key(array), lambda: array)


def buffers_of(launches: Iterable[Launch]) -> list[int]:
    """In the order of their first use."""
    return list(dict.fromkeys(argument.buffer for launch in launches for argument in launch.arguments))


def to_bytes(artifact: Artifact) -> bytes:
    """The length of a JSON header, the header, then the blobs."""
    blobs: list[bytes] = []

    def blob(content: bytes) -> int:
        blobs.append(content)
        return len(blobs) - 1

    header = artifact._asdict() | {
        "code": {symbol: blob(content) for symbol, content in artifact.code.items()},
        "constants": {
            number: (blob(x.tobytes()), x.dtype.str, x.shape) for number, x in artifact.constants.items()
        },
    }
    text = json.dumps(header | {"blobs": list(map(len, blobs))}, separators=(",", ":"), default=vars).encode()
    return b"".join([len(text).to_bytes(HEADER_SIZE_BYTES, "little"), text, *blobs])


def from_bytes(content: bytes) -> Artifact:
    end = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES], "little")
    header = json.loads(
        content[HEADER_SIZE_BYTES:end], object_hook=lambda x: Slot(**x) if "place" in x else x
    )
    blobs = [content[end : (end := end + size)] for size in header["blobs"]]

    def constant(number: int, dtype: str, shape: list[int]) -> Array:
        return np.frombuffer(blobs[number], dtype).reshape(shape).copy()  # which is aligned

    return Artifact(
        {symbol: blobs[number] for symbol, number in header["code"].items()},
        [Buffer(*fields) for fields in header["buffers"]],
        {int(number): constant(*fields) for number, fields in header["constants"].items()},
        {int(number): _launch(Launch(*fields)) for number, fields in header["packing"].items()},
        [_launch(Launch(*fields)) for fields in header["launches"]],
        [list(map(tuple, spans)) for spans in header["sections"]],
        [Port(*fields) for fields in header["inputs"]],
        [Port(*fields) for fields in header["outputs"]],
        header["error"] and Port(*header["error"]),
        header["jump"] and Port(*header["jump"]),
        header["arena_bytes"],
        Formulas(*header["formulas"]),
        header["conditions"],
    )


def _launch(listed: Launch) -> Launch:
    """JSON has made lists of its tuples."""
    name, layers, flops, size = listed.summary
    return listed._replace(
        arguments=list(map(Argument._make, listed.arguments)),
        summary=Summary(name, tuple(layers), flops, size),
        bindings=list(map(Binding._make, listed.bindings)),
    )
