"""An Artifact laid out in a WebAssembly memory: what goes where, for wasmtime and for JavaScript alike.

In order, the memory holds the runner's board, the tables, constants, packed weights, the arena, and each
thread's scratch. Weights that are read only to be packed start out where the arena will be.
"""

from collections.abc import Sequence
from typing import Any

from kernlet.runtime.artifact import ALIGNMENT, Artifact, Port, aligned, buffers_of
from kernlet.runtime.words import Board, LaunchWord, SpanWord, board_words
from kernlet.support.errors import UnsupportedError

PAGE_BYTES = 2**16
MOST_PAGES = 2**16
WORD_BYTES = 4
MOST_THREADS = 16
BOARD = PAGE_BYTES  # kernels count on nothing lying in the first page
WAKE = BOARD + aligned(board_words(MOST_THREADS) * WORD_BYTES)  # helpers sleep while this word is 0
HELP = WAKE + ALIGNMENT  # their arguments
NO_JUMP = HELP + ALIGNMENT  # the jump word of an Artifact that has none
TABLES = NO_JUMP + ALIGNMENT
SPINS = 200_000  # about 0.2 ms, as WebAssembly has no pause
LEAD_WORDS = 10  # the leader's arguments
THREADS_WORD = 8  # among those


class Image:
    def __init__(self, artifact: Artifact) -> None:
        self.artifact, self.spans = artifact, artifact.spans()
        self.launches = [*artifact.launches, *artifact.packing.values()]

        # The tables: the leader's arguments to run and to pack, their spans, the entries, their arguments.
        self.run, self.pack = TABLES, TABLES + LEAD_WORDS * WORD_BYTES
        self.run_spans = self.pack + LEAD_WORDS * WORD_BYTES
        self.pack_span = pack_span = self.run_spans + len(self.spans) * len(SpanWord) * WORD_BYTES
        entries = pack_span + len(SpanWord) * WORD_BYTES
        starts = [entries + len(self.launches) * len(LaunchWord) * WORD_BYTES]
        for launch in self.launches:
            starts.append(starts[-1] + (2 * len(launch.arguments) + len(launch.extents)) * WORD_BYTES)
        self._place_buffers(aligned(starts[-1]))

        self.jump = self.address(artifact.jump) if artifact.jump else NO_JUMP
        words = [
            word
            for spans, jump in ((self.run_spans, self.jump), (pack_span, NO_JUMP))
            for word in (BOARD, 0, spans, 0, entries, 0, jump, 0, 1, self.scratch)
        ]
        words += [
            word
            for span in (*self.spans, (len(artifact.launches), len(self.launches), 0, 1))
            for word in span
        ]
        for launch, start in zip(self.launches, starts, strict=False):
            words += int(launch.symbol), start, launch.units, launch.parallel
        words += [word for launch in self.launches for word in launch.words(self.addresses)]
        helpers_scratch = [self.scratch + self.scratch_bytes, self.scratch_bytes]
        self.tables = [
            (TABLES, words),
            (HELP, [BOARD, 0, SPINS]),
            (BOARD + Board.SCRATCH * WORD_BYTES, helpers_scratch),
        ]

    def _place_buffers(self, start: int) -> None:
        artifact = self.artifact
        self.addresses: dict[int, int] = {}  # by buffer
        lasting, everything = (
            [x for x in buffers_of(launches) if artifact.buffers[x].kind in ("constant", "weight")]
            for launches in (artifact.launches, self.launches)
        )
        self.constants = everything  # the buffers to fill before packing
        self.arena = arena = self._place([*lasting, *artifact.packing], start)
        self.addresses |= {
            number: arena + x.place for number, x in enumerate(artifact.buffers) if x.kind == "arena"
        }
        self.scratch = max(self._place(everything[len(lasting) :], arena), arena + artifact.arena_bytes)
        self.scratch_bytes = aligned(max((x.scratch_bytes for x in self.launches), default=0))
        if (size := self.scratch + MOST_THREADS * self.scratch_bytes) > MOST_PAGES * PAGE_BYTES:
            raise UnsupportedError(
                f"this needs {size / 2**30:.1f} GiB of memory, and WebAssembly can address only 4 GiB. "
                "Use a smaller input or batch, or backend 'cpu'."
            )

    def _place(self, buffers: Sequence[int], start: int) -> int:
        for buffer in buffers:
            self.addresses[buffer] = start
            start += aligned(self.artifact.buffers[buffer].size)
        return start

    def address(self, port: Port) -> int:
        return self.addresses[port.buffer]

    @property
    def pages(self) -> int:
        """For one thread."""
        return (self.scratch + self.scratch_bytes) // PAGE_BYTES + 1

    def describe(self) -> dict[str, Any]:
        """For a bundle's manifest: addresses, and the words that go at some of them."""
        artifact = self.artifact
        return {
            "tables": self.tables,
            "constants": [self.addresses[buffer] for buffer in self.constants],
            "inputs": list(map(self.address, artifact.inputs)),
            "outputs": list(map(self.address, artifact.outputs)),
            "error": artifact.error and self.address(artifact.error),
            "pack": self.pack,
            "run": self.run,
            "sections": len(self.spans),
            "threads": self.run + THREADS_WORD * WORD_BYTES,
            "mostThreads": MOST_THREADS,
            "wake": WAKE,
            "help": HELP,
            "scratch": self.scratch,
            "scratchBytes": self.scratch_bytes,
        }
