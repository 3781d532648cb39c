"""The loops that run a Program's launches and share their units among threads, as kernel IR.

The calling thread *leads*: it walks the table of launches, and posts each parallel one on a *board* that
other threads watch. Every thread has its own share of the units, so that it tends to meet the data that it
wrote, and then takes from the others' shares. A launch ends when its units are done, not when every thread
has arrived, so a thread that is asleep or has lost its core delays nobody.

Each share that a thread looks at costs a trip between cores. So a launch has no more shares than units, and
only the leader looks at them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.nodes import CONDITION, INDEX, Index, Kernel, Memory, Type, Value
from kernlet.runtime.words import LINE_WORDS, Board, LaunchWord, SpanWord

SPINS_PER_OFFER = 256  # some microseconds, against a fraction of one for offering the core
NEIGHBOURS = 4  # shares that a helper looks at, with its own


class _Runner(KernelBuilder):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.board = self.add_memory(Memory("index", "shared"))

    def get(self, word: Index) -> Value:
        return self.emit("atomic_load", INDEX, self.board, self.value(word))

    def set(self, word: Index, value: Index) -> None:
        self.perform("atomic_store", self.board, self.value(word), self.value(value))

    def add(self, word: Index, value: Index) -> Value:
        return self.emit("atomic_add", INDEX, self.board, self.value(word), self.value(value))

    def wait(self, spins: Value) -> None:
        """One spin. Where cores are short, the thread that this one waits for may be waiting for its core."""
        self.perform("pause")
        with self.when(spins % SPINS_PER_OFFER < 1), self.when((function := self.get(Board.GIVE_WAY)) > 0):
            self.perform("call", function, *[self.value(0)] * 4)

    @contextmanager
    def claims(self, owner: Value) -> Iterator[Value]:
        """Runs the body for each unit claimed from a share, with how many were left before it.

        A claim keeps its launch on the board, so only then is the rest of the board safe to read.
        """
        word = Board.SHARES + owner * LINE_WORDS
        more = self.variable(self.get(word) > 0)
        with self.as_long_as(more):
            left = self.add(word, -1)
            with self.when(left > 0):
                yield left
            self.assign(more, left > 1)

    def work(self, thread: Value, threads: Value, own_scratch: Value | None) -> None:
        with self.loop(self.minimum(threads, NEIGHBOURS) if own_scratch is None else threads) as turn:
            done = self.variable(self.value(0))
            owner = self.select(thread + turn < threads, thread + turn, thread + turn - threads)
            with self.claims(owner) as left:
                unit = self.get(Board.UNITS) * (owner + 1) // self.get(Board.THREADS) - left
                scratch = own_scratch
                if scratch is None:
                    scratch = self.get(Board.SCRATCH) + (thread - 1) * self.get(Board.SCRATCH_BYTES)
                self.perform(
                    "call",
                    self.get(Board.KERNEL),
                    self.get(Board.ARGUMENTS),
                    unit,
                    self.get(Board.STEP),
                    scratch,
                )
                self.assign(done, self.read(done) + 1)
            with self.when(self.read(done) > 0):
                self.add(Board.DONE, self.read(done))


def _launches(
    k: KernelBuilder, spans: Memory, entries: Memory, section: Value
) -> Iterator[tuple[Value, list[Value]]]:
    """Loops over a section: the step, and the words of the launch."""
    first, last, first_step, last_step = (k.load(spans, section * len(SpanWord) + word) for word in SpanWord)
    with k.loop(last_step, start=first_step) as step, k.loop(last, start=first) as launch:
        yield step, [k.load(entries, launch * len(LaunchWord) + word) for word in LaunchWord]


def single_file() -> Kernel:
    """Runs all of section `unit` on this thread. Arguments: the sections, the launches."""
    k = KernelBuilder("single_file")
    spans, entries = (k.add_memory(Memory("index", "read")) for _ in range(2))
    for step, (kernel, arguments, units, _) in _launches(k, spans, entries, k.unit):
        with k.loop(units) as unit:
            k.perform("call", kernel, arguments, unit, step, k.kernel.scratch)
    return k.finish()


def _sections(k: KernelBuilder, jump: Memory) -> Iterator[Value]:
    """Loops over their numbers. Each says in the jump word how many to skip after it."""
    number, more = k.variable(k.value(0)), k.variable(k.unit > 0)
    with k.as_long_as(more):
        k.store(jump, 0, k.value(0, Type("i32")))
        yield k.read(number)
        k.assign(number, k.read(number) + k.convert(k.load(jump, 0), "index") + 1)
        k.assign(more, k.read(number) < k.unit)


def leader() -> Kernel:
    """Runs `unit` sections.

    Arguments: the board, the sections, the launches, the jump word; threads, and the scratch's address.
    """
    k = _Runner("lead")
    spans, entries = (k.add_memory(Memory("index", "read")) for _ in range(2))
    jump, threads, scratch = k.add_memory(Memory("i32", "shared")), k.add_extent(), k.add_extent()
    for section in _sections(k, jump):
        for step, (kernel, arguments, units, parallel) in _launches(k, spans, entries, section):
            shares = k.minimum(threads, units)
            helpers = (shares - 1) * parallel
            with k.when(helpers <= 0), k.loop(units) as unit:
                k.perform("call", kernel, arguments, unit, step, scratch)
            with k.when(helpers > 0):
                posted = {
                    Board.KERNEL: kernel,
                    Board.ARGUMENTS: arguments,
                    Board.UNITS: units,
                    Board.STEP: step,
                }
                for word, value in {**posted, Board.THREADS: shares, Board.DONE: k.value(0)}.items():
                    k.set(word, value)
                with k.loop(shares) as owner:
                    k.set(
                        Board.SHARES + owner * LINE_WORDS,
                        units * (owner + 1) // shares - units * owner // shares,
                    )
                k.work(k.value(0), shares, scratch)
                waiting = k.variable(k.get(Board.DONE) < units)
                spins = k.variable(k.value(0))
                with k.as_long_as(waiting):
                    k.assign(spins, k.read(spins) + 1)
                    k.wait(k.read(spins))
                    k.assign(waiting, k.get(Board.DONE) < units)
    return k.finish()


def helper() -> Kernel:
    """Works as thread `unit`, and returns after some spins with no work. Arguments: the board; the spins."""
    k = _Runner("help")
    patience = k.add_extent()
    spins, awake = k.variable(patience), k.variable(k.value(True, CONDITION))
    with k.as_long_as(awake):
        k.assign(spins, k.read(spins) - 1)
        k.wait(patience - k.read(spins))
        with k.when(k.get(Board.SHARES + k.unit * LINE_WORDS) > 0):
            k.work(k.unit, k.get(Board.THREADS), None)
            k.assign(spins, patience)
        k.assign(awake, k.read(spins) > 0)
    return k.finish()
