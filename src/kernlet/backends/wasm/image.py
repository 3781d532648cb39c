"""A Program laid out in a WebAssembly memory: what goes where, for wasmtime and for JavaScript alike.

In order, the memory holds the runner's board, the tables, constants, packed weights, the arena, and each
thread's scratch. Weights that are read only to be packed start out where the arena will be.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from kernlet.backends.wasm.module import DIALECT, MOST_PAGES, PAGE_BYTES, Module
from kernlet.compiler.launch import FLOAT_BYTES
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.views import Buffer, View
from kernlet.runtime.artifact import ALIGNMENT, aligned
from kernlet.runtime.words import Board, LaunchWord, SpanWord, board_words
from kernlet.support.errors import UnsupportedError

WORD_BYTES = 4
MOST_THREADS = 16
BOARD = DIALECT.lowest_address
WAKE = BOARD + aligned(board_words(MOST_THREADS) * WORD_BYTES)  # helpers sleep while this word is 0
HELP = WAKE + ALIGNMENT  # their arguments
NO_JUMP = HELP + ALIGNMENT  # the jump word of a Program that has none
TABLES = NO_JUMP + ALIGNMENT
SPINS = 200_000  # about 0.2 ms, as WebAssembly has no pause
LEAD_WORDS = 10  # the leader's arguments
THREADS_WORD = 8  # among those


class Image:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.launches = [*program.launches(), *program.packing.values()]
        self.module = Module(launch.kernel for launch in self.launches)
        self.spans = program.spans()

        # The tables: the leader's arguments to run and to pack, their spans, the entries, their arguments.
        self.run, self.pack = TABLES, TABLES + LEAD_WORDS * WORD_BYTES
        self.run_spans = self.pack + LEAD_WORDS * WORD_BYTES
        self.pack_span = pack_span = self.run_spans + len(self.spans) * len(SpanWord) * WORD_BYTES
        entries = pack_span + len(SpanWord) * WORD_BYTES
        starts = [entries + len(self.launches) * len(LaunchWord) * WORD_BYTES]
        for launch in self.launches:
            starts.append(starts[-1] + (2 * len(launch.views) + len(launch.extents)) * WORD_BYTES)
        self._place_buffers(aligned(starts[-1]))

        self.jump = self.address(program.jump) if program.jump else NO_JUMP
        words = [
            word
            for spans, jump in ((self.run_spans, self.jump), (pack_span, NO_JUMP))
            for word in (BOARD, 0, spans, 0, entries, 0, jump, 0, 1, self.scratch)
        ]
        words += [
            word
            for span in (*self.spans, (len(self.launches) - len(program.packing), len(self.launches), 0, 1))
            for word in span
        ]
        for launch, start in zip(self.launches, starts, strict=False):
            words += self.module.numbers[launch.kernel], start, launch.units, launch.parallel
        words += [word for launch in self.launches for word in launch.arguments(self._addresses)]
        helpers_scratch = [self.scratch + self.scratch_bytes, self.scratch_bytes]
        self.tables = [
            (TABLES, words),
            (HELP, [BOARD, 0, SPINS]),
            (BOARD + Board.SCRATCH * WORD_BYTES, helpers_scratch),
        ]

    def _place_buffers(self, start: int) -> None:
        program = self.program
        self._addresses: dict[Buffer, int] = {}
        lasting = _constants(program.launches())
        passing = [buffer for buffer in _constants(program.packing.values()) if buffer not in lasting]
        self.constants = [*lasting, *passing]
        self.arena = arena = self._place([*lasting, *program.packing], start)
        self._addresses |= {buffer: arena + offset for buffer, offset in program.offsets.items()}
        self.scratch = max(self._place(passing, arena), arena + program.arena_bytes)
        self.scratch_bytes = aligned(
            max((x.kernel.scratch_floats for x in self.launches), default=0) * FLOAT_BYTES
        )
        if (size := self.scratch + MOST_THREADS * self.scratch_bytes) > MOST_PAGES * PAGE_BYTES:
            raise UnsupportedError(
                f"this needs {size / 2**30:.1f} GiB of memory, and WebAssembly can address only 4 GiB. "
                "Use a smaller input or batch, or backend 'cpu'."
            )

    def _place(self, buffers: Sequence[Buffer], start: int) -> int:
        for buffer in buffers:
            self._addresses[buffer] = start
            start += aligned(buffer.size)
        return start

    def address(self, place: View | Buffer) -> int:
        return self._addresses[place if isinstance(place, Buffer) else place.buffer]

    def describe(self) -> dict[str, Any]:
        """For a bundle's manifest: addresses, and the words that go at some of them."""
        program = self.program
        return {
            "tables": self.tables,
            "constants": list(map(self.address, self.constants)),
            "inputs": list(map(self.address, program.inputs)),
            "outputs": list(map(self.address, program.outputs)),
            "error": program.error and self.address(program.error),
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


def _constants(launches: Iterable[Launch]) -> dict[Buffer, None]:
    return dict.fromkeys(
        view.buffer for launch in launches for view in launch.views if view.buffer.data is not None
    )
